#pragma once

#include <cstddef>
#include <filesystem>
#include <gsl/span>
#include <string_view>

#include "safednn/core/error.hpp"
#include "safednn/detail/platform/file.hpp"

#ifdef _WIN32
#include "safednn/detail/platform/windows/replacement.hpp"
#else
#include "safednn/detail/platform/posix/replacement.hpp"
#endif

namespace safednn::detail {

/// New contents for a path. They go to a temporary in its folder, which `commit()` renames into
/// place and the destructor otherwise removes. A device or a pipe is written directly instead. Use
/// it inside `naming_file`.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path) : replacement_(not_empty(path)) {}

  void write(gsl::span<const std::byte> bytes) {
    write_text({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  void write_text(std::string_view text) { replacement_.file().write(text); }

  void commit() { replacement_.commit(); }

 private:
  static const std::filesystem::path& not_empty(const std::filesystem::path& path) {
    require<FileError>(!path.empty(), [] { return "the path is empty. Name a file."; });
    return path;
  }

  Replacement replacement_;
};

/// Makes `contents` the file at `path`, or throws `FileError` and leaves the old file whole.
inline void replace_file(const std::filesystem::path& path, std::string_view contents) {
  naming_file("write", path, [&] {
    OutputFile file(path);
    file.write_text(contents);
    file.commit();
  });
}

}  // namespace safednn::detail
