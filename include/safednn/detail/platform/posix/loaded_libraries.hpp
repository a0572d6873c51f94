#pragma once

#include <link.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "safednn/core/message.hpp"
#include "safednn/detail/core/text.hpp"

namespace safednn::detail {

inline std::vector<std::string> loaded_paths() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

/// The files of a `major` version whose names start with `prefix`, with symbolic links resolved.
inline std::vector<std::string> loaded_libraries(std::string_view prefix, int major) {
  const std::string version = message(".so.", major);
  std::vector<std::string> files;
  for (const std::string_view path : loaded_paths()) {
    const std::string_view name = path.substr(path.find_last_of('/') + 1);
    if (!starts_with(name, prefix) || name.find(version) == std::string_view::npos) continue;
    std::error_code error;
    const std::string real = std::filesystem::canonical(path, error);
    files.emplace_back(error ? path : real);
  }
  return files;
}

/// Changes whenever the process loads a library.
inline unsigned long long libraries_loaded() noexcept {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        *static_cast<unsigned long long*>(found) = library->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

/// What the files of one installation share. A package puts its version in their names
/// (`.so.9.14.0`); a wheel does not, and is known by its folder.
inline std::string origin_of_library(const std::string& file) {
  const std::string suffix = file.substr(std::min(file.rfind(".so."), file.size()));
  return suffix.size() > std::string_view(".so.9").size() ? suffix
                                                          : file.substr(0, file.rfind('/'));
}

}  // namespace safednn::detail
