#pragma once

// A file that processes share, and that only its owner may write.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <gsl/span>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "safednn/detail/platform/file_status.hpp"

#ifdef _WIN32
#include "safednn/detail/platform/windows/file_lock.hpp"
#include "safednn/detail/platform/windows/other_writers.hpp"
#else
#include "safednn/detail/platform/posix/file_lock.hpp"
#include "safednn/detail/platform/posix/other_writers.hpp"
#endif

namespace safednn::detail {

/// An open file, with a lock where the file system has them. It is private to its owner, if
/// created.
class LockedFile {
 public:
  using Mode = LockMode;

  struct Facts {
    std::size_t size;
    std::uint64_t identity;
    std::optional<std::string> not_a_file;    ///< What it is instead, and the fix.
    std::optional<std::string> other_writer;  ///< As from the function of that name.
  };

  LockedFile(const std::filesystem::path& path, Mode mode) : path_(path), lock_(path, mode) {}

  [[nodiscard]] Facts facts() const {
    const FileStatus status = lock_.file().status();
    if (status.kind == FileKind::regular)
      return {status.size, status.identity, std::nullopt, other_writer(path_, lock_.file())};
    return {0, 0,
            status.kind == FileKind::folder ? explain_file_error(std::errc::is_a_directory)
                                            : "it is no ordinary file. Name one.",
            std::nullopt};
  }

  /// As many of the `size` bytes from `offset` as there are.
  [[nodiscard]] std::string read(std::size_t offset, std::size_t size) const {
    std::string text(size, '\0');
    return text.erase(
        lock_.file().read_at(offset, gsl::as_writable_bytes(gsl::span(text.data(), size))));
  }

  void append(std::string_view text) const { lock_.file().write(text); }

  /// Call it for a new file.
  void allow_owner() const { lock_.allow_owner(); }

 private:
  std::filesystem::path path_;
  FileLock lock_;
};

}  // namespace safednn::detail
