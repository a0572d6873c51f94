#pragma once

#include <cuda_runtime_api.h>

#include "safednn/cuda/error.hpp"

namespace safednn {

/// The number of usable GPUs: 0 where there is none, or no driver.
[[nodiscard]] inline int device_count() noexcept {
  int count = 0;
  return detail::succeeded(cudaGetDeviceCount(&count)) ? count : 0;
}

/// The calling thread's device. Throws `NoDevice`.
[[nodiscard]] inline int current_device() {
  int device = 0;
  safednn::check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

}  // namespace safednn
