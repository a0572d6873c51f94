#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "safednn/detail/platform/posix/open_file.hpp"

namespace safednn::detail {

inline std::filesystem::path path_from_utf8(std::string_view text) { return text; }
inline std::string utf8_of(const std::filesystem::path& path) { return path.native(); }

/// Empty if the `variable` is not set.
inline std::filesystem::path path_from_environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
}

/// Whether the system takes this part of a path for a file's name, as it is written.
inline bool is_plain_name(const std::filesystem::path& /*name*/) { return true; }

/// Absolute, and without symbolic links. Throws `FileError` if nothing is there.
inline std::filesystem::path resolved_path(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path result = std::filesystem::canonical(path, error);
  require<FileError>(!error, [&] { return explain_errno(error.value()); });
  return result;
}

/// True only if it is known not to be there.
inline bool is_missing(const std::filesystem::path& path) {
  return ::access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

inline void require_readable(const std::filesystem::path& path) {
  require_system(::access(path.c_str(), R_OK) == 0);
}

}  // namespace safednn::detail
