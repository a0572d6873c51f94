#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <gsl/span>
#include <string>
#include <string_view>
#include <system_error>

#include "safednn/core/error.hpp"
#include "safednn/detail/platform/file_status.hpp"

namespace safednn::detail {

/// The extended attribute in which Linux keeps one.
inline constexpr const char* access_control_list = "system.posix_acl_access";

/// The cause and the fix for an `errno`.
[[SAFEDNN_COLD]] inline std::string explain_errno(int code) {
  if (code == EMFILE)
    return "too many files are open. Close some, or raise the limit with ulimit -n.";
  return explain_file_error(static_cast<std::errc>(code == EDQUOT ? ENOSPC : code));
}

inline void require_system(bool succeeded) {
  const int code = errno;
  require<FileError>(succeeded, [&] { return explain_errno(code); });
}

/// Makes a system call, again if a signal interrupts it. Throws `FileError` if it fails.
template <class Call>
auto system_call(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  require_system(result >= 0);
  return result;
}

/// Owns an open POSIX file.
class OpenFile {
 public:
  explicit OpenFile(int number) noexcept : number_(number) {}
  OpenFile(const std::filesystem::path& path, int flags, mode_t permissions = 0)
      : number_(system_call(
            [&] { return ::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, permissions); })) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile(OpenFile&&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  OpenFile& operator=(OpenFile&&) = delete;
  ~OpenFile() { ::close(number_); }

  [[nodiscard]] static OpenFile for_streaming(const std::filesystem::path& path) {
    return {path, O_RDONLY};
  }

  /// Does not wait for a named pipe's writer.
  [[nodiscard]] static OpenFile for_random_access(const std::filesystem::path& path) {
    return {path, O_RDONLY | O_NONBLOCK};
  }

  [[nodiscard]] int get() const noexcept { return number_; }

  [[nodiscard]] struct stat native_status() const {
    struct stat result {};
    require_system(::fstat(number_, &result) == 0);
    return result;
  }

  [[nodiscard]] FileStatus status() const {
    const struct stat status = native_status();
    const FileKind kind = S_ISREG(status.st_mode)   ? FileKind::regular
                          : S_ISDIR(status.st_mode) ? FileKind::folder
                                                    : FileKind::pipe_or_device;
    return {kind, static_cast<std::uint64_t>(status.st_size), status.st_ino};
  }

  [[nodiscard]] std::uint64_t position() const {
    return static_cast<std::uint64_t>(system_call([&] { return ::lseek(number_, 0, SEEK_CUR); }));
  }

  /// Fills `bytes` as far as the file goes, and returns how far that is.
  [[nodiscard]] std::size_t read(gsl::span<std::byte> bytes) const {
    gsl::span<std::byte> rest = bytes;
    while (!rest.empty()) {
      const auto count = system_call([&] { return ::read(number_, rest.data(), rest.size()); });
      if (count == 0) break;
      rest = rest.subspan(static_cast<std::size_t>(count));
    }
    return bytes.size() - rest.size();
  }

  /// The same from `offset`, for any number of threads.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, gsl::span<std::byte> bytes) const {
    std::size_t done = 0;
    while (done < bytes.size()) {
      const auto count = system_call([&] {
        return ::pread(number_, &bytes[done], bytes.size() - done,
                       static_cast<off_t>(offset + done));
      });
      if (count == 0) break;
      done += static_cast<std::size_t>(count);
    }
    return done;
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const auto count = system_call([&] { return ::write(number_, bytes.data(), bytes.size()); });
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

 private:
  int number_;
};

}  // namespace safednn::detail
