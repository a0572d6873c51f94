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

/// Both versions are 12030 for CUDA 12.3.
[[SAFEDNN_COLD]] inline std::string describe_old_driver(int driver, int runtime) {
  return message("the NVIDIA driver is too old: it supports CUDA ", driver / 1000, '.',
                 driver % 1000 / 10, ", but this program was built with CUDA ", runtime / 1000,
                 ". Update the driver, or build with an older toolkit, from CUDA 12 on.");
}

[[noreturn, SAFEDNN_COLD]] inline void throw_cuda_error(cudaError_t status, const char* call) {
  // On Windows, most of CUDA 13's runtime comes with the driver, even the names of its errors.
  if (cudaGetErrorName(status) == nullptr) {
    throw NoDevice(message("no usable GPU (", call, " found no driver for CUDA ",
                           CUDART_VERSION / 1000, "). Check nvidia-smi, and update the driver."));
  }
  int driver = 0;  // It stays so if there is none.
  if (status == cudaErrorInsufficientDriver && detail::succeeded(cudaDriverGetVersion(&driver)) &&
      driver > 0 && driver / 1000 < CUDART_VERSION / 1000)
    throw NoDevice(describe_old_driver(driver, CUDART_VERSION));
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
