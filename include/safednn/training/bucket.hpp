#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

#include "safednn/core/data_type.hpp"

namespace safednn {

/// The gradients of some parameters, side by side on the device.
struct GradientBucket {
  void* data;
  std::size_t count;
  DataType type;  ///< Float, unless the parameters are double.

  /// Work on this starts once they are complete, and the update waits for it.
  cudaStream_t stream;
};

/// Enqueues on the bucket's stream what changes it in place, such as an `ncclAllReduce`.
using BucketReducer = std::function<void(const GradientBucket&)>;

}  // namespace safednn
