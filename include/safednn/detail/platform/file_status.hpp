#pragma once

// What the system says of a file, in the same terms on every system.

#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>

#include "safednn/core/message.hpp"

namespace safednn::detail {

enum class FileKind : std::uint8_t { regular, folder, pipe_or_device };

struct FileStatus {
  FileKind kind;
  std::uint64_t size;
  std::uint64_t identity;  ///< Among the files that its volume has now.
};

enum class LockMode : std::uint8_t { read, append };

/// The cause and the fix.
[[SAFEDNN_COLD]] inline std::string explain_file_error(std::errc code) {
  switch (code) {
    case std::errc::no_such_file_or_directory:
      return "there is no such file or folder. Check the path and the working folder.";
    case std::errc::is_a_directory: return "it is a folder. Name a file inside it.";
    case std::errc::permission_denied:
    case std::errc::operation_not_permitted:
      return "permission is denied. Check the permissions of the file and its folder.";
    case std::errc::no_space_on_device:
      return "there is no space left. Free some, or use another disk.";
    default: return message(std::make_error_code(code).message(), ". Check the path and disk.");
  }
}

[[SAFEDNN_COLD]] inline std::string explain_missing_folder(const std::filesystem::path& folder) {
  return message("the folder ", folder, " does not exist. Create it first.");
}

}  // namespace safednn::detail
