#pragma once

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "safednn/core/message.hpp"

namespace safednn::detail {

/// The environment variable that lists the folders of libraries.
inline constexpr const char* library_path_variable = "LD_LIBRARY_PATH";

// The files of NVIDIA's libraries, for a version of CUDA.
inline constexpr const char* driver_file = "libcuda.so.1";
inline constexpr const char* cudnn_graph_file = "libcudnn_graph.so.9";
inline std::string cublas_lt_file(int major) { return message("libcublasLt.so.", major); }
inline std::string nvrtc_file(int major) { return message("libnvrtc.so.", major); }
inline std::string nvrtc_builtins_file(int major, int minor) {
  return message("libnvrtc-builtins.so.", major, '.', minor);
}

struct LibraryCloser {
  void operator()(void* library) const noexcept { dlclose(library); }
};
using OpenLibrary = std::unique_ptr<void, LibraryCloser>;

/// Null if it cannot be loaded. `loader_error()` then says why.
inline OpenLibrary open_library(const std::string& name) {
  // CUDA's libraries register exit handlers, and must not be unloaded before those run.
  return OpenLibrary(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE));
}

inline std::string loader_error() { return dlerror(); }  // NOLINT(concurrency-mt-unsafe)

/// Null if there is none.
inline void* find_symbol(const OpenLibrary& library, const char* symbol) {
  return dlsym(library.get(), symbol);
}

/// The folders in which a `dlopen` by the loaded `library` looks. They have its own run path, but
/// not the program's.
inline std::vector<std::filesystem::path> search_path_of(void* library) {
  Dl_serinfo size{};
  if (dlinfo(library, RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  if (dlinfo(library, RTLD_DI_SERINFO, room.data()) != 0) return {};
  std::vector<std::filesystem::path> folders;
  const Dl_serpath* const entries = room.front().dls_serpath;
  for (unsigned i = 0; i < size.dls_cnt; ++i) folders.emplace_back(entries[i].dls_name);
  return folders;
}

/// Whether ldconfig has listed a file called `name`. Its cache ends in their paths, as C strings.
inline bool is_in_loader_cache(const std::string& name) {
  if (getauxval(AT_BASE) == 0) return false;  // Run as `ld.so PROGRAM`, perhaps --inhibit-cache.
  std::ifstream cache("/etc/ld.so.cache", std::ios::binary);
  const std::string ending = '/' + name;
  std::error_code ignored;
  for (std::string path; std::getline(cache, path, '\0');) {
    if (path.size() > ending.size() &&
        path.compare(path.size() - ending.size(), ending.size(), ending) == 0 &&
        std::filesystem::exists(path, ignored))
      return true;
  }
  return false;
}

/// Whether the library `user` is loaded, and would fail to open `name`. Loads nothing.
inline bool is_hidden_from(const char* user, const std::string& name) {
  const OpenLibrary library(dlopen(user, RTLD_LAZY | RTLD_NOLOAD));
  const OpenLibrary loaded(dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD));
  if (!library || loaded) return false;
  const std::vector<std::filesystem::path> folders = search_path_of(library.get());
  const auto has_it = [&](const std::filesystem::path& folder) {
    std::error_code ignored;
    return std::filesystem::exists(folder / name, ignored);
  };
  return std::none_of(folders.begin(), folders.end(), has_it) && !is_in_loader_cache(name);
}

}  // namespace safednn::detail
