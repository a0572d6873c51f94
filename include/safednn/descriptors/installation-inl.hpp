#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/descriptors/error.hpp"
#include "safednn/descriptors/installation.hpp"
#include "safednn/detail/cudnn/cudnn_graph.hpp"
#include "safednn/detail/cudnn/engine.hpp"
#include "safednn/detail/cudnn/installation.hpp"
#include "safednn/detail/kernels/blas_library.hpp"

namespace safednn {
namespace detail {

inline std::string cuda_version_text(int version) {
  return message(version / 1000, '.', version % 1000 / 10);
}

/// cuDNN loads them when it is first asked for one.
inline void load_cudnn_engines() {
  const TensorRef values{0, DataType::float32, {1, 1, 8}, default_alignment};
  CudnnGraph graph;
  graph.finish(graph.activate(Activation::tanh(), graph.input(values)), nullptr,
               {1, values.type, values.layout, values.alignment});
  const GpuProfile profile = GpuProfile::h100();
  static_cast<void>(suggested_engines(graph.finalize(nullptr), CUDNN_HEUR_MODE_A, &profile));
}

/// Throws `Error` if a part is missing, or is of another installation.
inline void load_all_of_cudnn() {
  load_cudnn_engines();
  for (const char* const part : {"ops", "cnn", "adv"}) {
    if (is_jit_only()) break;
    require_cudnn_part(part);
    static_cast<void>(SharedLibrary(file_of_part(cudnn_graph_file, part)));
  }
  require_compatible_cudnn();
  require_complete_cudnn();
}

/// `version` throws `Error` if the library cannot be loaded. Its files start with `prefix`.
inline void add_toolkit_library(Installation& found, const char* name, const char* prefix,
                                FunctionRef<std::string()> version) {
  Installation::Library library{name, ""};
  try {
    library.version = version();
  } catch (const Error& error) {
    found.conflicts.emplace_back(error.what());
  }
  library.files = loaded_libraries(prefix, CUDART_VERSION / 1000);
  found.libraries.push_back(std::move(library));
}

}  // namespace detail

SAFEDNN_INLINE Installation Installation::load() {
  Installation found;
  int driver = 0;
  detail::succeeded(cudaDriverGetVersion(&driver));
  found.libraries = {{"the driver's CUDA", driver > 0 ? detail::cuda_version_text(driver) : ""},
                     {"the program's CUDA", detail::cuda_version_text(CUDART_VERSION)}};
  if (driver > 0 && driver / 1000 < CUDART_VERSION / 1000)
    found.conflicts.push_back(detail::describe_old_driver(driver, CUDART_VERSION));

  detail::add_toolkit_library(found, "cuBLASLt", "libcublasLt", [] {
    return detail::version_text(detail::installed_cublas_version());
  });
  const bool has_cublas = !found.libraries.back().version.empty();
  detail::add_toolkit_library(found, "NVRTC", "libnvrtc", [] {
    const detail::Compiler compiler;
    // Only this shows whether its builtins are there.
    static_cast<void>(compiler.compile("__global__ void kernel() {}", detail::oldest_architecture));
    return detail::cuda_version_text(compiler.version());
  });
  try {
    detail::require_compatible_cudnn();
    if (has_cublas) detail::load_all_of_cudnn();  // Which aborts on a damaged cuBLASLt.
  } catch (const Error& error) {
    found.conflicts.emplace_back(error.what());
  }
  found.libraries.push_back(
      {"cuDNN",
       detail::message(detail::version_text(cudnnGetVersion()),
                       detail::is_jit_only() ? " (JIT only)" : "", " for CUDA ",
                       cudnnGetCudartVersion() / 1000, "; the program's headers were of ",
                       detail::version_text(CUDNN_VERSION)),
       detail::is_jit_only() ? detail::without_passed_over(detail::loaded_cudnn_files())
                             : detail::loaded_cudnn_files()});
  return found;
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Installation& installation) {
  for (const Installation::Library& library : installation.libraries) {
    out << library.name << ": " << (library.version.empty() ? "missing" : library.version) << '\n';
    for (const std::string& file : library.files) out << "  " << file << '\n';
  }
  for (const std::string& conflict : installation.conflicts)
    out << "conflict: " << conflict << '\n';
  return out;
}

}  // namespace safednn
