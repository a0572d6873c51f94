#pragma once

// As posix/loaded_libraries.hpp.

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/core/message.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/windows/api.hpp"
#include "safednn/detail/platform/windows/paths.hpp"

namespace safednn::detail {
namespace windows {

/// Fills `modules` with those that fit, and returns how many there are.
template <class Modules>
std::size_t list_modules(Modules& modules) noexcept {
  Dword bytes = 0;
  enum_process_modules(get_current_process(), modules.data(),
                       static_cast<Dword>(modules.size() * sizeof(Module)), &bytes);
  return bytes / sizeof(Module);
}

/// Windows ignores the case of names, and keeps the one that a DLL was asked for by.
inline std::string in_lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

}  // namespace windows

inline std::vector<std::string> loaded_paths() {
  std::vector<windows::Module> modules(256);
  for (std::size_t room = 0; room < modules.size();) {
    room = modules.size();
    modules.resize(windows::list_modules(modules));
  }
  std::vector<std::string> paths;
  for (const windows::Module module : modules) {
    paths.push_back(utf8_from_utf16(windows::text_from([&](wchar_t* text, windows::Dword size) {
      return windows::get_module_file_name(module, text, size);
    })));
  }
  return paths;
}

/// "libcudnn_ops" is cudnn_ops64_9.dll.
inline bool is_file_of(std::string_view name, const std::string& file) {
  take_prefix(name, "lib");
  return starts_with(windows::in_lower_case(file.substr(file.find_last_of("/\\") + 1)),
                     windows::in_lower_case(name));
}

inline std::vector<std::string> loaded_libraries(std::string_view prefix, int major) {
  const std::string version = message("64_", major, ".dll");
  std::vector<std::string> files;
  for (const std::string& path : loaded_paths()) {
    if (!is_file_of(prefix, path) || windows::in_lower_case(path).find(version) == path.npos)
      continue;
    const std::filesystem::path file = path_from_utf8(path);
    const bool is_there = windows::try_inspect(windows::full_path(file)) != nullptr;
    files.push_back(is_there ? utf8_of(resolved_path(file)) : path);
  }
  return files;
}

/// Windows keeps no count, so this sums their addresses.
inline unsigned long long libraries_loaded() noexcept {
  std::array<windows::Module, 1024> modules{};
  unsigned long long sum = windows::list_modules(modules);
  for (const windows::Module module : modules) sum += reinterpret_cast<std::uintptr_t>(module);
  return sum;
}

/// A DLL's name has only its major version, so an installation is known by its folder.
inline std::string origin_of_library(const std::string& file) {
  return file.substr(0, file.find_last_of("/\\"));
}

}  // namespace safednn::detail
