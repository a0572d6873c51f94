#pragma once

// The form in which Windows takes a path of any length, and changes nothing in it: `\\?\C:\folder`
// or `\\?\UNC\server\share`.

#include <filesystem>
#include <string>
#include <string_view>

#include "safednn/detail/platform/windows/api.hpp"

namespace safednn::detail::windows {

inline constexpr std::wstring_view verbatim = LR"(\\?\)", verbatim_share = LR"(\\?\UNC\)",
                                   device = LR"(\\.\)";

inline bool has_prefix(std::wstring_view path, std::wstring_view prefix) noexcept {
  return path.substr(0, prefix.size()) == prefix;
}

/// What `fill(buffer, size)` writes, given room enough. Empty if it fails.
template <class Fill>
std::wstring text_from(const Fill& fill) {
  for (std::wstring text(256, L'\0');; text.resize(2 * text.size())) {
    const Dword length = fill(text.data(), static_cast<Dword>(text.size()));
    if (length < text.size()) return text.erase(length);
  }
}

/// A device's path, such as that of `NUL` or of a pipe, gets the prefix `device` instead.
inline std::wstring full_path(const std::filesystem::path& path) {
  if (path.empty() || has_prefix(path.native(), verbatim)) return path.native();
  const std::wstring full = text_from([&](wchar_t* buffer, Dword size) {
    return get_full_path_name(path.c_str(), size, buffer, nullptr);
  });
  if (full.empty()) return path.native();  // Opening it will say what is wrong.
  if (has_prefix(full, device) || has_prefix(full, verbatim)) return full;
  return has_prefix(full, LR"(\\)") ? std::wstring(verbatim_share) + full.substr(2)
                                    : std::wstring(verbatim) + full;
}

/// A full path as people write it.
inline std::filesystem::path usual_path(const std::wstring& full) {
  if (has_prefix(full, verbatim_share)) return LR"(\\)" + full.substr(verbatim_share.size());
  return has_prefix(full, verbatim) && full.find(L':') == verbatim.size() + 1
             ? full.substr(verbatim.size())
             : full;
}

/// The full path of an open file, without links. Empty where the file system cannot tell.
inline std::wstring final_path(Handle file) {
  return text_from([&](wchar_t* buffer, Dword size) {
    return get_final_path_name_by_handle(file, buffer, size, 0);
  });
}

/// The folder of a full path, with its last backslash.
inline std::wstring folder_of(const std::wstring& full) {
  return full.substr(0, full.rfind(L'\\') + 1);
}

}  // namespace safednn::detail::windows
