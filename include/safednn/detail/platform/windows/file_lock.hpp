#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "safednn/detail/platform/windows/open_file.hpp"
#include "safednn/detail/platform/windows/paths.hpp"
#include "safednn/detail/platform/windows/security.hpp"

namespace safednn::detail {

/// With its parents, each for its owner alone.
inline void create_private_folder(const std::filesystem::path& folder) {
  if (!folder.has_relative_path() || !is_missing(folder)) return;
  create_private_folder(folder.parent_path());
  const std::wstring full = windows::full_path(folder);
  const auto descriptor = windows::SecurityDescriptor::make_private();
  const windows::SecurityAttributes security{sizeof security, descriptor.get()};
  windows::require_system(windows::create_directory(full.c_str(), &security) != 0 ||
                          windows::GetLastError() == windows::error_already_exists);
}

/// Opens a file, and locks it where the file system can.
class FileLock {
 public:
  FileLock(const std::filesystem::path& path, LockMode mode)
      : file_(mode == LockMode::read ? open_to_read(path) : open_to_append(path)) {
    windows::Overlapped byte = locked_byte();
    windows::lock_file_ex(
        file_.get(), mode == LockMode::read ? 0 : windows::lockfile_exclusive_lock, 0, 1, 0, &byte);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {  // Closing frees a lock only when the system gets round to it.
    windows::Overlapped byte = locked_byte();
    windows::unlock_file_ex(file_.get(), 0, 1, 0, &byte);
  }

  [[nodiscard]] const OpenFile& file() const noexcept { return file_; }

  /// Windows has no umask: a new file has the permissions that it was created with.
  void allow_owner() const noexcept {}

 private:
  /// Windows keeps everyone else from locked bytes. This one is past any file's end, so the lock
  /// is advisory, and a backup or a copy is not refused.
  static windows::Overlapped locked_byte() noexcept { return {0, 0, std::uint64_t{1} << 62U}; }

  /// A folder opens too, so that the caller can tell it from a file that cannot be read.
  static OpenFile open_to_read(const std::filesystem::path& path) {
    const std::wstring full = windows::full_path(path);
    windows::OwnedHandle handle = windows::try_inspect(full, windows::generic_read);
    windows::require_system(handle != nullptr);
    return OpenFile(std::move(handle));
  }

  /// With only the right to append, every write goes to the end.
  static OpenFile open_to_append(const std::filesystem::path& path) {
    const std::wstring full = windows::full_path(path);
    const auto security = windows::SecurityDescriptor::make_private();
    windows::OwnedHandle handle =
        windows::try_open(full, windows::generic_read | windows::file_append_data,
                          windows::open_always, 0, security.get());
    if (!handle) windows::refuse_to_open(full, windows::GetLastError());
    return OpenFile(std::move(handle));
  }

  OpenFile file_;
};

}  // namespace safednn::detail
