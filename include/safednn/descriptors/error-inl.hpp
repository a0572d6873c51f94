#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "safednn/descriptors/error.hpp"
#include "safednn/detail/cudnn/installation.hpp"

namespace safednn::detail {

/// Whether `status` blames the installation.
inline bool is_installation_fault(cudnnStatus_t status) noexcept {
  return status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH;
}

SAFEDNN_INLINE bool ends_planning(cudnnStatus_t status) noexcept {
  return is_installation_fault(status) ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

SAFEDNN_INLINE std::string last_cudnn_reason() {
  std::array<char, 1024> buffer{};
  cudnnGetLastErrorString(buffer.data(), buffer.size());
  std::string reason = buffer.data();
  for (char& letter : reason) letter = letter == '\n' ? ' ' : letter;
  return reason.erase(reason.find_last_not_of(' ') + 1);
}

SAFEDNN_INLINE void throw_cudnn_error(cudnnStatus_t status, const char* call) {
  const std::string reason = last_cudnn_reason();
  std::string text = message(call, " failed with ", cudnnGetErrorString(status),
                             reason.empty() ? "" : ": ", reason);
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory(text);
  if (is_installation_fault(status) || status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED) {
    text += message(". This is cuDNN ", version_text(cudnnGetVersion()), ", from ",
                    join(loaded_cudnn_files(), ", "), ". Put one complete cuDNN first on ",
                    library_path_variable, '.');
  }
  throw CudnnError(status, text);
}

SAFEDNN_INLINE void require_compatible_cudnn() {
  const std::size_t loaded = cudnnGetVersion();
  const std::string fault = installation_fault(CUDNN_VERSION, loaded, loaded_cudnn_files());
  if (!fault.empty()) throw CudnnError(CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH, fault);
  const auto cuda = static_cast<int>(cudnnGetCudartVersion() / 1000);
  const std::string missing = open_toolkit_for_cudnn(cuda);
  if (!missing.empty()) throw CudnnError(CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED, missing);
}

SAFEDNN_INLINE void require_complete_cudnn() {
  if (is_jit_only()) return;
  const std::vector<std::string> files = loaded_cudnn_files();
  if (const char* const part = missing_part(files)) {
    throw CudnnError(
        CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
        message("cuDNN ", version_text(cudnnGetVersion()), " could not load its sub-library ", part,
                ", which is missing or of another version. It loaded ", join(files, ", "),
                ". Put one complete cuDNN first on ", library_path_variable, '.'));
  }
}

SAFEDNN_INLINE void require_cudnn_part(const char* part, const char* user) {
  require<Unsupported>(!is_jit_only(), [&] {
    return message(user, " needs the full cuDNN, but this is ", describe_cudnn(), ". ",
                   installed_parts().is_jit_package()
                       ? message("Install the full package, such as the wheel nvidia-cudnn-cu",
                                 CUDART_VERSION / 1000, '.')
                       : "Unset CUDNN_LIB_CONFIG.");
  });
  if (installed_parts().has(part)) return;
  const std::string file = file_of_part(cudnn_graph_file, part);
  if (is_hidden_from(cudnn_graph_file, file)) {
    throw CudnnError(CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
                     message(user, " needs ", file, ", which is missing from the cuDNN of ",
                             join(loaded_cudnn_files(), ", "), ". Put one complete cuDNN first on ",
                             library_path_variable, '.'));
  }
}

}  // namespace safednn::detail
