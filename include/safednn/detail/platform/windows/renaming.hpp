#pragma once

// Renaming and deleting, through a handle that has the right to delete.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "safednn/detail/platform/windows/api.hpp"
#include "safednn/detail/platform/windows/open_file.hpp"

namespace safednn::detail::windows {

/// Whether the file is deleted once it is closed, even if its process is killed.
inline bool set_doomed(Handle file, bool doomed) noexcept {
  const std::uint8_t flag = doomed ? 1 : 0;
  return set_file_information_by_handle(file, file_disposition_info, &flag, sizeof flag) != 0;
}

/// Returns the error, or 0.
inline Dword rename_to(Handle file, const std::wstring& full, Dword flags) {
  const std::size_t name_bytes = full.size() * sizeof(wchar_t);
  const FileRenameInfo head{flags, nullptr, static_cast<Dword>(name_bytes), L'\0'};
  std::vector<std::byte> request(sizeof head + name_bytes);
  std::memcpy(request.data(), &head, offsetof(FileRenameInfo, name));
  std::memcpy(&request[offsetof(FileRenameInfo, name)], full.data(), name_bytes);
  const int kind =
      (flags & file_rename_flag_posix_semantics) != 0 ? file_rename_info_ex : file_rename_info;
  const auto size = static_cast<Dword>(request.size());
  return set_file_information_by_handle(file, kind, request.data(), size) != 0 ? 0 : GetLastError();
}

/// Gives `file` the name `target`, though readers may have the file of that name open. They keep
/// its old contents. `spare` is a free name in the same folder. Returns the error, or 0.
inline Dword rename_over(Handle file, const std::wstring& target, const std::wstring& spare) {
  constexpr Dword replace = file_rename_flag_replace_if_exists;
  Dword error = rename_to(file, target, replace | file_rename_flag_posix_semantics);
  if (error != error_invalid_parameter && error != error_invalid_function &&
      error != error_not_supported && error != error_call_not_implemented)
    return error;

  // Only NTFS has that, since Windows 10 1709. Elsewhere, an open file can only be moved aside.
  error = rename_to(file, target, replace);
  if (error != error_access_denied && error != error_sharing_violation) return error;
  const OwnedHandle old = try_open(target, delete_);
  if (!old) return means_missing(GetLastError()) ? error : GetLastError();
  if (error = rename_to(old.get(), spare, 0); error != 0) return error;
  if (error = rename_to(file, target, replace); error != 0) {
    rename_to(old.get(), target, 0);
    return error;
  }
  set_doomed(old.get(), true);
  return 0;
}

}  // namespace safednn::detail::windows
