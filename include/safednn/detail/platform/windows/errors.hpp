#pragma once

#include <array>
#include <string>
#include <string_view>
#include <system_error>

#include "safednn/core/error.hpp"
#include "safednn/core/utf8.hpp"
#include "safednn/detail/platform/file_status.hpp"
#include "safednn/detail/platform/windows/api.hpp"

namespace safednn::detail::windows {

inline bool means_missing(Dword error) noexcept {
  return error == error_file_not_found || error == error_path_not_found;
}

/// The system's own words, in the user's language, without their full stop.
[[SAFEDNN_COLD]] inline std::string describe_error(Dword error) {
  std::array<wchar_t, 512> buffer{};
  const Dword size = format_message(format_message_from_system | format_message_ignore_inserts,
                                    nullptr, error, 0, buffer.data(), 512, nullptr);
  std::string text = utf8_from_utf16(std::wstring_view(buffer.data(), size));
  text.erase(text.find_last_not_of(". \r\n") + 1);
  return message("Windows error ", error, text.empty() ? "" : ": ", text);
}

/// The cause and the fix, for a call on a file.
[[SAFEDNN_COLD]] inline std::string explain_error(Dword error) {
  switch (error) {
    case error_file_not_found:
    case error_path_not_found: return explain_file_error(std::errc::no_such_file_or_directory);
    case error_access_denied: return explain_file_error(std::errc::permission_denied);
    case error_disk_full:
    case error_handle_disk_full: return explain_file_error(std::errc::no_space_on_device);
    case error_sharing_violation:
      return "another program has it open, and does not share it. Close it there.";
    default: return describe_error(error) + ". Check the path and disk.";
  }
}

/// Throws `FileError` for the last error, unless the call `succeeded`.
inline void require_system(Bool succeeded) {
  const Dword error = GetLastError();
  require<FileError>(succeeded != 0, [&] { return explain_error(error); });
}

}  // namespace safednn::detail::windows
