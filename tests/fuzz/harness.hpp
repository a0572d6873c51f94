#pragma once

// What the fuzzers share. An exception that escapes one is a finding, as a broken invariant is.

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>

#include "safednn/detail/platform/file.hpp"

namespace fuzz {

/// Each fuzzer defines it.
void test_input(std::string_view bytes);

inline void expect(bool holds, const char* invariant) {
  if (holds) return;
  std::cerr << "broken invariant: " << invariant << '\n';
  std::abort();
}

/// A regular file that never reaches a disk, and so is quick and leaves nothing after a crash.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = {}) : file_(::memfd_create("fuzz", 0)) {
    ::fchmod(file_.get(), S_IRUSR | S_IWUSR);  // A plan cache must be private.
    append(bytes);
  }

  [[nodiscard]] std::filesystem::path path() const {
    return "/dev/fd/" + std::to_string(file_.get());
  }

  [[nodiscard]] std::string contents() const {
    return safednn::detail::InputFile(path()).read_text(SIZE_MAX);
  }

  void append(std::string_view bytes) const {
    ::lseek(file_.get(), 0, SEEK_END);
    file_.write(bytes);
  }

 private:
  safednn::detail::OpenFile file_;
};

}  // namespace fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers,readability-identifier-naming): a fuzzer is one file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::test_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
