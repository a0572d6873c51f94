#pragma once

// As posix/loader.hpp.

#include <filesystem>
#include <string>
#include <string_view>

#include "safednn/core/message.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/windows/api.hpp"
#include "safednn/detail/platform/windows/paths.hpp"

namespace safednn::detail {

inline constexpr const char* library_path_variable = "PATH";

inline constexpr const char* driver_file = "nvcuda.dll";
inline constexpr const char* cudnn_graph_file = "cudnn_graph64_9.dll";
inline std::string cublas_lt_file(int major) { return message("cublasLt64_", major, ".dll"); }
inline std::string nvrtc_file(int major) { return message("nvrtc64_", major, "0_0.dll"); }
inline std::string nvrtc_builtins_file(int major, int minor) {
  return message("nvrtc-builtins64_", major, minor, ".dll");
}

/// Never freed: CUDA's libraries register exit handlers.
using OpenLibrary = windows::Module;

/// Looks beside the program, in the folders of `AddDllDirectory`, in the system's and on `PATH`.
/// Unlike Windows, it does not look in the working folder, where anyone may have left a DLL.
inline OpenLibrary open_library(const std::string& name) {
  constexpr windows::Dword safe_folders = windows::load_library_search_default_dirs;
  const std::filesystem::path file = path_from_utf8(name);
  OpenLibrary library = windows::LoadLibraryExW(file.c_str(), nullptr, safe_folders);
  windows::Dword error = windows::GetLastError();

  const std::string folders = utf8_of(path_from_environment(library_path_variable));
  for (std::string_view rest = folders; library == nullptr && !rest.empty();) {
    std::string_view entry = take_field(rest, ';');
    if (take_prefix(entry, "\"")) entry = take_field(entry, '"');
    const std::filesystem::path folder = path_from_utf8(entry);
    if (!folder.has_root_directory()) continue;
    const std::filesystem::path full = windows::usual_path(windows::full_path(folder / file));
    library = windows::LoadLibraryExW(full.c_str(), nullptr,
                                      safe_folders | windows::load_library_search_dll_load_dir);
    if (error == windows::error_mod_not_found) error = windows::GetLastError();
  }
  windows::set_last_error(error);
  return library;
}

inline std::string loader_error() { return windows::describe_error(windows::GetLastError()); }

inline void* find_symbol(OpenLibrary library, const char* symbol) {
  return reinterpret_cast<void*>(windows::GetProcAddress(library, symbol));
}

/// A DLL has no run path, so `user` looks where the whole process does.
inline bool is_hidden_from(const char* user, const std::string& name) {
  const std::filesystem::path file = path_from_utf8(name);
  return windows::GetModuleHandleW(path_from_utf8(user).c_str()) != nullptr &&
         windows::GetModuleHandleW(file.c_str()) == nullptr &&
         windows::search_path(nullptr, file.c_str(), nullptr, 0, nullptr, nullptr) == 0;
}

}  // namespace safednn::detail
