#pragma once

#include <algorithm>
#include <cstdint>

#include "safednn/kernels/kernel_call.hpp"

namespace safednn::detail {

// Floats that are not negative are ordered as their bits are, so an integer maximum serves.
inline constexpr const char* difference_source = R"cuda(
void kernel(const Arguments& a) {
  const float infinity = __int_as_float(0x7f800000);
  float difference = 0, magnitude = 0;
  for (index i = index(blockIdx.x) * THREADS + threadIdx.x; i < index(a.count); i += gridDim.x * THREADS) {
    const auto x = widen(a.x[i]), y = widen(a.y[i]);
    const bool x_finite = abs(x) < infinity, y_finite = abs(y) < infinity;
    if (x_finite != y_finite) difference = infinity;
    if (!x_finite || !y_finite) continue;
    difference = max(difference, float(abs(x - y)));
    magnitude = max(magnitude, float(min(abs(x), abs(y))));
  }
  for (int lane = 16; lane > 0; lane /= 2) {
    difference = max(difference, __shfl_xor_sync(~0u, difference, lane));
    magnitude = max(magnitude, __shfl_xor_sync(~0u, magnitude, lane));
  }
  if (threadIdx.x % 32 != 0) return;
  atomicMax((int*)a.maxima, __float_as_int(difference));
  atomicMax((int*)a.maxima + 1, __float_as_int(magnitude));
}
)cuda";

/// Raises the two floats of `maxima` to the largest difference between the vectors `x` and `y`,
/// and to the largest magnitude that both reach. Where neither is finite, they count as equal.
inline KernelCall difference_kernel(const TensorRef& x, const TensorRef& y,
                                    const TensorRef& maxima) {
  KernelCall call("difference", difference_source);
  call.tensor("x", x);
  call.tensor("y", y);
  call.tensor("maxima", maxima);
  call.number("count", x.shape()[0]);
  call.set_blocks(std::min<std::int64_t>(1024, divide_up(x.shape()[0], block_threads)));
  return call;
}

}  // namespace safednn::detail
