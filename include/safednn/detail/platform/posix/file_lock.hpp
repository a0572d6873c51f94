#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "safednn/detail/platform/posix/open_file.hpp"
#include "safednn/detail/platform/posix/paths.hpp"

namespace safednn::detail {

/// With its parents, each for its owner alone.
inline void create_private_folder(const std::filesystem::path& folder) {
  if (folder.empty() || !is_missing(folder)) return;
  create_private_folder(folder.parent_path());
  const bool made = ::mkdir(folder.c_str(), S_IRWXU) == 0;
  require_system(made || errno == EEXIST);
  if (made) ::chmod(folder.c_str(), S_IRWXU);  // Whatever the umask.
}

/// Opens a file, and locks it where the file system can. Opening does not block, in case it is a
/// pipe.
class FileLock {
 public:
  FileLock(const std::filesystem::path& path, LockMode mode)
      : file_(path, O_NONBLOCK | (mode == LockMode::read ? O_RDONLY : O_RDWR | O_APPEND | O_CREAT),
              S_IRUSR | S_IWUSR) {
    const int lock = mode == LockMode::read ? LOCK_SH : LOCK_EX;
    while (::flock(file_.get(), lock) != 0 && errno == EINTR) continue;
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { ::flock(file_.get(), LOCK_UN); }  // Closing is not enough after a fork.

  [[nodiscard]] const OpenFile& file() const noexcept { return file_; }

  /// A umask may have taken the owner's own permissions from a new file.
  void allow_owner() const {
    ::fchmod(file_.get(), file_.native_status().st_mode | S_IRUSR | S_IWUSR);
  }

 private:
  OpenFile file_;
};

}  // namespace safednn::detail
