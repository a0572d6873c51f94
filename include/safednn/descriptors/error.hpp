#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/cudnn/installation.hpp"

namespace safednn {

/// A cuDNN call failed. The message holds cuDNN's own reason.
class CudnnError : public Error {
 public:
  CudnnError(cudnnStatus_t status, const std::string& text) : Error(text), status_(status) {}

  [[nodiscard]] cudnnStatus_t status() const noexcept { return status_; }

 private:
  cudnnStatus_t status_;
};

namespace detail {

/// Whether `status` blames the installation.
inline bool is_installation_fault(cudnnStatus_t status) noexcept {
  return status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH;
}

/// Whether `status` says nothing of the engine that was tried. Going on to another would settle
/// for a slower one, which a cache would then keep.
inline bool ends_planning(cudnnStatus_t status) noexcept {
  return is_installation_fault(status) ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

/// cuDNN's last error text on this thread, on one line.
inline std::string last_cudnn_reason() {
  std::array<char, 1024> buffer{};
  cudnnGetLastErrorString(buffer.data(), buffer.size());
  std::string reason = buffer.data();
  for (char& letter : reason) letter = letter == '\n' ? ' ' : letter;
  return reason.erase(reason.find_last_not_of(' ') + 1);
}

[[noreturn, gnu::cold]] inline void throw_cudnn_error(cudnnStatus_t status, const char* call) {
  const std::string reason = last_cudnn_reason();
  std::string text = message(call, " failed with ", cudnnGetErrorString(status),
                             reason.empty() ? "" : ": ", reason);
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory(text);
  if (is_installation_fault(status) || status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED) {
    text += message(". This is cuDNN ", version_text(cudnnGetVersion()), ", from ",
                    join(loaded_cudnn_files(), ", "),
                    ". Put one complete cuDNN first on LD_LIBRARY_PATH.");
  }
  throw CudnnError(status, text);
}

/// Comes before any use of cuDNN. Covers the sub-libraries loaded so far, so planning, which loads
/// more, asks again.
inline void require_compatible_cudnn() {
  const std::size_t loaded = cudnnGetVersion();
  const std::string fault = installation_fault(CUDNN_VERSION, loaded, loaded_cudnn_files());
  if (!fault.empty()) throw CudnnError(CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH, fault);
  const auto cuda = static_cast<int>(cudnnGetCudartVersion() / 1000);
  const std::string missing = open_toolkit_for_cudnn(cuda);
  if (!missing.empty()) throw CudnnError(CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED, missing);
}

/// For when cuDNN has offered no engine: a broken installation must not pass for a hard problem,
/// and be served by a slow route.
inline void require_complete_cudnn() {
  const std::vector<std::string> files = loaded_cudnn_files();
  if (const char* const part = missing_part(files)) {
    throw CudnnError(
        CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
        message("cuDNN ", version_text(cudnnGetVersion()), " could not load its ", part,
                ", which is missing or of another version. It loaded ", join(files, ", "),
                ". Put one complete cuDNN first on LD_LIBRARY_PATH."));
  }
}

}  // namespace detail

/// For your own cuDNN calls too. Throws `OutOfMemory`, or `CudnnError` with cuDNN's own reason.
inline void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) detail::throw_cudnn_error(status, call);
}

}  // namespace safednn
