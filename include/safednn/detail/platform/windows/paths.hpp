#pragma once

// As posix/paths.hpp.

#include <cstddef>
#include <filesystem>
#include <gsl/narrow>
#include <string>
#include <string_view>

#include "safednn/core/utf8.hpp"
#include "safednn/detail/platform/windows/open_file.hpp"

namespace safednn::detail {

/// A byte that is not UTF-8 becomes U+FFFD.
inline std::filesystem::path path_from_utf8(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int room = gsl::narrow<int>(text.size());
  const int size =
      windows::multi_byte_to_wide_char(windows::cp_utf8, 0, text.data(), room, wide.data(), room);
  return wide.erase(static_cast<std::size_t>(size));
}

inline std::string utf8_of(const std::filesystem::path& path) {
  return utf8_from_utf16(path.native());
}

inline std::filesystem::path path_from_environment(const char* variable) {
  return windows::text_from([name = path_from_utf8(variable)](wchar_t* text, windows::Dword size) {
    return windows::get_environment_variable(name.c_str(), text, size);
  });
}

/// Windows takes "a:b" for a stream of a file, drops a name's last dots and spaces, and has devices
/// such as "CON" in every folder.
inline bool is_plain_name(const std::filesystem::path& name) {
  const std::wstring& text = name.native();
  if (text.empty() || text == L".") return true;
  return text.find(L':') == std::wstring::npos && text.back() != L'.' && text.back() != L' ' &&
         !windows::has_prefix(windows::full_path(name), windows::device);
}

inline std::filesystem::path resolved_path(const std::filesystem::path& path) {
  const std::wstring full = windows::full_path(path);
  const windows::OwnedHandle file = windows::try_inspect(full);
  windows::require_system(file != nullptr);
  const std::wstring resolved = windows::final_path(file.get());
  return windows::usual_path(resolved.empty() ? full : resolved);
}

inline bool is_missing(const std::filesystem::path& path) {
  const std::wstring full = windows::full_path(path);
  return !windows::try_inspect(full) && windows::means_missing(windows::GetLastError());
}

inline void require_readable(const std::filesystem::path& path) {
  const std::wstring full = windows::full_path(path);
  windows::require_system(windows::try_inspect(full, windows::generic_read) != nullptr);
}

}  // namespace safednn::detail
