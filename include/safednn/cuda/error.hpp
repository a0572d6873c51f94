#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "safednn/core/error.hpp"

namespace safednn {

/// A CUDA call failed.
class CudaError : public Error {
 public:
  CudaError(cudaError_t status, const std::string& text) : Error(text), status_(status) {}

  [[nodiscard]] cudaError_t status() const noexcept { return status_; }

 private:
  cudaError_t status_;
};

namespace detail {

/// Whether `status` is a success. If not, takes it out of `cudaGetLastError()`, where the user's
/// next check would find it.
inline bool succeeded(cudaError_t status) noexcept {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  return status == cudaSuccess;
}

[[noreturn, gnu::cold]] inline void throw_cuda_error(cudaError_t status, const char* call) {
  const std::string text =
      message(call, " failed with ", cudaGetErrorName(status), ": ", cudaGetErrorString(status));
  switch (status) {
    case cudaErrorNoDevice:
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
    case cudaErrorDevicesUnavailable:
      throw NoDevice(message("no usable GPU (", text, "). Check nvidia-smi and ",
                             "CUDA_VISIBLE_DEVICES; the driver must support CUDA ",
                             CUDART_VERSION / 1000, '.'));
    case cudaErrorMemoryAllocation: throw OutOfMemory(message(text, ". Free some device memory."));
    default: throw CudaError(status, text);
  }
}

inline void check(cudaError_t status, const char* call) {
  if (!succeeded(status)) throw_cuda_error(status, call);
}

}  // namespace detail
}  // namespace safednn
