#pragma once

// Which cuDNN this process has loaded. cuDNN opens its sub-libraries by name, and does not notice
// when the loader finds some of them in another installation.

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "safednn/core/message.hpp"
#include "safednn/descriptors/cudnn.hpp"
#include "safednn/detail/cuda/architecture.hpp"
#include "safednn/detail/cudnn/parts.hpp"
#include "safednn/detail/jit/compiler.hpp"
#include "safednn/detail/platform/loaded_libraries.hpp"
#include "safednn/detail/platform/shared_library.hpp"

namespace safednn::detail {

/// "9.14.0" for 91400.
inline std::string version_text(std::size_t version) {
  return message(version / 10000, '.', version / 100 % 100, '.', version % 100);
}

inline std::vector<std::string> loaded_cudnn_files() { return loaded_libraries("libcudnn", 9); }

inline const InstalledParts& installed_parts() {
  static const InstalledParts parts = [] {
    static_cast<void>(cudnnGetCudartVersion());  // Loads the graph API.
    return InstalledParts(loaded_cudnn_files());
  }();
  return parts;
}

/// Whether cuDNN has only its graph API, and only the engines that are compiled at run time.
inline bool is_jit_only() {
  static const bool jit_only = is_configured_jit_only() || installed_parts().is_jit_package();
  return jit_only;
}

inline std::string describe_cudnn() {
  return message("cuDNN ", version_text(cudnnGetVersion()), is_jit_only() ? " (JIT only)" : "");
}

/// All of the hardware and the software that a cached choice depends on.
inline std::string describe_machine(int device) {
  int runtime = 0;
  safednn::check(cudaRuntimeGetVersion(&runtime), "cudaRuntimeGetVersion");
  return message(device_name(device), " (sm_", architecture_of(device), ", ",
                 detail::device_attribute(cudaDevAttrMultiProcessorCount, device), " SMs), ",
                 describe_cudnn(), ", CUDA ", runtime, ", driver ", driver_version());
}

/// The sub-library without which cuDNN offers no precompiled engines, if it is not among `files`.
/// cuDNN passes over one of another version in silence.
inline const char* missing_part(const std::vector<std::string>& files) {
  for (const char* part : {"engines_precompiled", "heuristic"}) {
    const auto is_it = [&](const std::string& file) { return is_part(file, part); };
    if (std::none_of(files.begin(), files.end(), is_it)) return part;
  }
  return nullptr;
}

/// The JIT-only package looks for the engines that it lacks. If it finds another version's, it goes
/// on without them, but they may stay loaded.
inline std::vector<std::string> without_passed_over(std::vector<std::string> files) {
  if (missing_part(files) == nullptr) return files;
  const auto is_unused = [](const std::string& file) {
    return is_part(file, "engines_precompiled") || is_part(file, "engines_tensor_ir") ||
           is_part(file, "heuristic");
  };
  files.erase(std::remove_if(files.begin(), files.end(), is_unused), files.end());
  return files;
}

/// Sub-libraries export no version, and so are known by their files.
inline bool is_one_installation(const std::vector<std::string>& files) {
  return std::all_of(files.begin(), files.end(), [&](const std::string& file) {
    return origin_of_library(file) == origin_of_library(files.front());
  });
}

/// What is wrong with the loaded cuDNN, and the fix. Empty if nothing is.
inline std::string installation_fault(std::size_t compiled, std::size_t loaded,
                                      const std::vector<std::string>& files) {
  if (loaded / 100 < compiled / 100) {  // cuDNN promises compatibility only with newer libraries.
    return message("this program was compiled with cuDNN ", version_text(compiled),
                   ", but loaded the older ", version_text(loaded), " from ", join(files, ", "),
                   ". Put the newer one first on ", library_path_variable,
                   ", or recompile with the older.");
  }
  if (is_one_installation(files)) return {};
  const bool is_jit_package = InstalledParts(files).is_jit_package();
  if (is_jit_package && is_one_installation(without_passed_over(files))) return {};
  return message("cuDNN ", version_text(loaded),
                 " is mixed with parts of another installation: ", join(files, ", "),
                 ". Put one complete cuDNN first on ", library_path_variable, '.',
                 is_jit_package ? " Or keep the JIT-only package to its own parts, with "
                                  "CUDNN_LIB_CONFIG=GRAPH_JIT_ONLY."
                                : "");
}

/// cuDNN opens cuBLASLt and NVRTC by name when an engine first needs them, without the program's
/// run path, and aborts if cuBLASLt is not there. So this opens those that cuDNN would not find;
/// the others stay unloaded, which saves a tenth of a second. `cuda` is the major version that
/// cuDNN was built for. Returns what is wrong, and the fix, or nothing.
inline std::string open_toolkit_for_cudnn(int cuda) {
  constexpr const char* cudnn = cudnn_graph_file;  // Its siblings have the same run path.
  const std::string blas = cublas_lt_file(cuda);
  if (is_hidden_from(cudnn, blas) && !SharedLibrary::if_present(blas)) {
    constexpr int ours = CUDART_VERSION / 1000;
    const std::string cause = message("cuDNN needs ", blas, ", which could not be loaded. ");
    if (cuda == ours)
      return message(cause, "Install cuBLAS, or add its folder to ", library_path_variable, '.');
    return message(cause, "This cuDNN (", join(loaded_cudnn_files(), ", "), ") is built for CUDA ",
                   cuda, ", but the program for CUDA ", ours, ". Put a cuDNN for CUDA ", ours,
                   ", such as the wheel nvidia-cudnn-cu", ours, ", first on ",
                   library_path_variable, '.');
  }
  const std::string nvrtc = nvrtc_file(cuda);
  if (is_hidden_from(cudnn, nvrtc) && SharedLibrary::if_present(nvrtc))
    static_cast<void>(Compiler(cuda));  // With its builtins.
  return {};
}

}  // namespace safednn::detail
