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

[[noreturn, SAFEDNN_COLD]] inline void throw_cuda_error(cudaError_t status, const char* call) {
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

}  // namespace detail

/// For your own CUDA calls too. Throws `NoDevice`, `OutOfMemory` or `CudaError`, naming `call`.
/// The library calls it by its full name, since many programs have a global `check` of their own.
inline void check(cudaError_t status, const char* call) {
  if (!detail::succeeded(status)) detail::throw_cuda_error(status, call);
}

}  // namespace safednn
