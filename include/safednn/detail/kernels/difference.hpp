#pragma once

// The kernels that check one plan against another.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "safednn/detail/jit/kernel_call.hpp"

namespace safednn::detail {

/// How two results differ. The kernel sees it as four floats.
struct Difference {
  float largest = 0;    ///< Where both are finite.
  float magnitude = 0;  ///< The largest that both reach.
  float fraction = 0;   ///< The furthest that either is from a whole number.
  float unlike = 0;     ///< 1 if one has NaN or an infinity where the other has anything else.
};

// Floats that are not negative are ordered as their bits are, so an integer maximum serves.
inline constexpr const char* difference_source = R"cuda(
  void kernel(const Arguments& a) {
    const float infinity = __int_as_float(0x7f800000);
    enum { LARGEST, MAGNITUDE, FRACTION, UNLIKE, FIGURES };
    float most[FIGURES] = {};
    for (index i = index(blockIdx.x) * THREADS + threadIdx.x; i < index(a.count);
         i += gridDim.x * THREADS) {
      const auto x = widen(a.x[i]), y = widen(a.y[i]);
      if (a.is_sample && (y != y || (a.has_before && y == widen(a.before[i])))) continue;
      if (abs(x) < infinity && abs(y) < infinity) {
        most[LARGEST] = max(most[LARGEST], float(abs(x - y)));
        most[MAGNITUDE] = max(most[MAGNITUDE], float(min(abs(x), abs(y))));
        most[FRACTION] = max(most[FRACTION], float(max(abs(x - rint(x)), abs(y - rint(y)))));
      } else if (x != y && (x == x || y == y)) {
        most[UNLIKE] = 1;
      }
    }
#pragma unroll
    for (int figure = 0; figure < FIGURES; ++figure) {
      for (int lane = 16; lane > 0; lane /= 2)
        most[figure] = max(most[figure], __shfl_xor_sync(~0u, most[figure], lane));
      if (threadIdx.x % 32 == 0) atomicMax((int*)a.figures + figure, __float_as_int(most[figure]));
    }
  }
)cuda";

// The ends are never zero, since it is a sum's first and last terms that get lost.
inline constexpr const char* whole_numbers_source = R"cuda(
  void kernel(const Arguments& a) {
    for (index i = index(blockIdx.x) * THREADS + threadIdx.x; i < index(a.count);
         i += gridDim.x * THREADS) {
      unsigned long long bits = i + (a.sequence << 48);
      for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15ull;
      const bool kept = i < 16 || i >= index(a.count) - 16 || (bits >> 40) * 0x1p-24 < a.density;
      const int64_t choice = (bits >> 20 & 0xfffff) % a.choices;
      a.y[i] = narrow<T>(kept ? float(a.least + a.step * choice) : 0.0f);
    }
  }
)cuda";

inline KernelCall over_a_vector(const char* name, const char* source, const TensorRef& y) {
  KernelCall call(name, source);
  call.tensor("y", y);
  call.index_argument("count", y.shape()[0]);
  call.set_blocks(std::min<std::int64_t>(1024, divide_up(y.shape()[0], block_threads)));
  return call;
}

/// Raises each of the `figures`, which are a `Difference`, to that of the vectors `x` and `y`. If
/// `y` `is_sample`, it counts only where it is no NaN, and differs from any values that it had
/// `before`.
inline KernelCall difference_kernel(const TensorRef& x, const TensorRef& y,
                                    const TensorRef& figures, bool is_sample = false,
                                    const std::optional<TensorRef>& before = {}) {
  KernelCall call = over_a_vector("difference", difference_source, y);
  call.tensor("x", x);
  call.tensor("figures", figures);
  call.tensor("before", before.value_or(y));
  call.int64_argument("is_sample", is_sample ? 1 : 0);
  call.int64_argument("has_before", before ? 1 : 0);
  return call;
}

/// The share `density` are one of the `choices` from `least` on, `step` apart. The rest are zero.
struct WholeNumbers {
  std::int64_t least, step, choices;
  double density;
};

/// Fills the vector `y` at random. Each `sequence` is independent of the others.
inline KernelCall whole_numbers_kernel(const TensorRef& y, const WholeNumbers& numbers,
                                       std::int64_t sequence) {
  KernelCall call = over_a_vector("whole_numbers", whole_numbers_source, y);
  call.define(message("using T = ", y.type, ';'));
  call.int64_argument("least", numbers.least);
  call.int64_argument("step", numbers.step);
  call.int64_argument("choices", numbers.choices);
  call.int64_argument("sequence", sequence);
  call.real("density", numbers.density);
  return call;
}

}  // namespace safednn::detail
