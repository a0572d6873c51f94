#pragma once

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "safednn/core/error.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/posix/open_file.hpp"

namespace safednn::detail {

/// What `OutputFile` writes to. A redirected stream is written directly, too.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& path) : file_(open(path)) {}
  Replacement(const Replacement&) = delete;
  Replacement(Replacement&&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  Replacement& operator=(Replacement&&) = delete;
  ~Replacement() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  [[nodiscard]] const OpenFile& file() const noexcept { return file_; }

  void commit() {
    if (target_.empty()) return;
    // Some file systems report a full disk only here, and some have nothing to synchronise.
    system_call([&] { return ::fsync(file_.get()) == 0 || errno == EINVAL ? 0 : -1; });
    if (temporary_.empty()) {
      const std::string unnamed = message(open_files, '/', file_.get());
      name_temporary([&](const char* name) {
        return ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
      });
    }
    copy_access();
    require_system(std::rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
  }

 private:
  static constexpr const char* open_files = "/proc/self/fd";

  OpenFile open(std::filesystem::path path) {
    struct stat status {};
    const bool exists = ::stat(path.c_str(), &status) == 0;
    require_system(exists || errno == ENOENT);  // Refuses a cycle of links, too.
    if (exists && !S_ISREG(status.st_mode)) return {path, O_WRONLY};

    for (std::error_code no_link;;) {
      const std::filesystem::path next = std::filesystem::read_symlink(path, no_link);
      if (no_link) break;
      if (names_open_file(path)) return join_open_file(path, status);
      path = path.parent_path() / next;
    }
    // A rename asks only the folder, and would replace a write-protected file.
    require_system(!exists || ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
    target_ = path;
    return create_temporary(exists ? 0600 : 0666);
  }

  /// A redirected /dev/stdout leads to a regular file by way of /proc. Whoever holds that file
  /// open would never see a replacement.
  static bool names_open_file(const std::filesystem::path& link) {
    std::error_code ignored;
    return starts_with(std::filesystem::canonical(link.parent_path(), ignored).native(), "/proc/");
  }

  /// A stream goes on from where it is, and keeps what it has. Opening its link would give another
  /// position, so its own descriptor is used. A file that is also open for reading, such as a
  /// memfd, is no stream, and is rewritten.
  static OpenFile join_open_file(const std::filesystem::path& link, const struct stat& file) {
    const auto number = static_cast<int>(std::strtol(link.filename().c_str(), nullptr, 10));
    struct stat own {};
    if (::fstat(number, &own) != 0 || own.st_dev != file.st_dev || own.st_ino != file.st_ino)
      return {link, O_WRONLY | O_APPEND};  // Another process has it.
    const int flags = ::fcntl(number, F_GETFL);
    const bool is_stream = number == STDOUT_FILENO || number == STDERR_FILENO ||
                           (flags & O_APPEND) != 0 || (flags & O_ACCMODE) == O_WRONLY;
    if (!is_stream) return {link, O_WRONLY | O_TRUNC};
    return OpenFile(system_call([&] { return ::fcntl(number, F_DUPFD_CLOEXEC, 0); }));
  }

  /// Where the file system allows, it has no name until `commit()`, and so dies with the process.
  OpenFile create_temporary(mode_t permissions) {
    constexpr int flags = O_WRONLY | O_CLOEXEC;
    if (::access(open_files, X_OK) == 0) {
      const int number =
          ::open((target_.parent_path() / ".").c_str(), flags | O_TMPFILE, permissions);
      if (number >= 0) return OpenFile(number);
    }
    return OpenFile(name_temporary(
        [&](const char* name) { return ::open(name, flags | O_CREAT | O_EXCL, permissions); }));
  }

  /// Returns what the system call `create` does for the first name that is free.
  template <class Create>
  int name_temporary(const Create& create) {
    const std::filesystem::path folder = target_.parent_path();
    for (int attempt = 0;; ++attempt) {
      std::filesystem::path name = folder / message(".safednn-", ::getpid(), '-', attempt, ".tmp");
      const int result = create(name.c_str());
      if (result < 0 && (errno == EEXIST || errno == EINTR)) continue;
      require<FileError>(result >= 0 || errno != ENOENT,
                         [&] { return explain_missing_folder(folder); });
      require_system(result >= 0);
      temporary_.swap(name);
      return result;
    }
  }

  /// From the file that is replaced. Only root may give a file away, and some file systems keep no
  /// permissions; but what its group was allowed never passes to another group.
  void copy_access() const {
    struct stat old {};
    if (::stat(target_.c_str(), &old) != 0) return;
    const int file = file_.get();
    bool same_group =
        ::fchown(file, old.st_uid, old.st_gid) == 0 || ::fchown(file, ::geteuid(), old.st_gid) == 0;
    std::string list(XATTR_SIZE_MAX, '\0');
    const auto size = ::getxattr(target_.c_str(), access_control_list, list.data(), list.size());
    if (size < 0) {
      ::fremovexattr(file, access_control_list);  // One that the folder handed down.
    } else if (same_group) {
      same_group = ::fsetxattr(file, access_control_list, list.data(),
                               static_cast<std::size_t>(size), 0) == 0;
    }
    const mode_t as_others = (old.st_mode & S_IRWXO) << 3U;
    ::fchmod(file, same_group ? old.st_mode & 0777U : (old.st_mode & 0707U) | as_others);
  }

  std::filesystem::path target_;     // Empty if the file is written directly.
  std::filesystem::path temporary_;  // Empty while it has no name.
  OpenFile file_;
};

}  // namespace safednn::detail
