#pragma once

// Pooling over any strides, with any window.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>

#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/detail/kernels/window.hpp"
#include "safednn/ops/pooling/spec.hpp"

namespace safednn::detail {

inline constexpr const char* pooling_source = R"cuda(
  struct Maximum {
    Real value[LANES];
    index tap[LANES];
  };

  // The first largest value of a window, or its last NaN.
  template <class Stride>
  Maximum maximum_at(const Arguments& a, const T* x, const Stride& stride, Place output) {
    Maximum best;
    bool first = true;
    for_each_tap(a, output, [&](index tap, Place input) {
      const auto pack = load<LANES>(x + input.offset(stride));
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        const Real value = widen(pack[lane]);
        if (first || value > best.value[lane] || value != value) {
          best.value[lane] = value;
          best.tap[lane] = tap;
        }
      }
      first = false;
    });
    return best;
  }

  // What an average divides by: the taps from counted_from up to counted_to.
  Real divisor_at(const Arguments& a, Place output) {
    index taps = 1;
#pragma unroll
    for (int axis = TRIVIAL_AXES; axis < 3; ++axis) {
      const index start = output.at[SPATIAL + axis] * STRIDE[axis] - index(a.before[axis]);
      const auto taps_before = [&](index limit) {
        return min(SIZE[axis],
                   (max(limit - start, index(0)) + DILATION[axis] - 1) / DILATION[axis]);
      };
      taps *= taps_before(a.counted_to[axis]) - taps_before(a.counted_from[axis]);
    }
    return Real(taps);
  }

  template <class To, class From>
  void store_lanes(To* to, const From (&values)[LANES]) {
    Pack<To, LANES> pack;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) pack.lane[lane] = narrow<To>(values[lane]);
    store(to, pack);
  }

  void compute(const Arguments& a, Place place);

  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i < index(a.count)) compute(a, place_of(a, i));
  }
)cuda";

inline constexpr const char* max_pooling_source = R"cuda(
  void compute(const Arguments& a, Place output) {
    store_lanes(a.y + output.offset(a.y_stride), maximum_at(a, a.x, a.x_stride, output).value);
  }
)cuda";

/// A mean that is not finite is taken again from scaled terms, in case only its sum overflowed.
inline constexpr const char* average_pooling_source = R"cuda(
  void compute(const Arguments& a, Place output) {
    const Real divisor = divisor_at(a, output);
    const auto take_means = [&](Real(&mean)[LANES], Real unit) {
      WindowSum sum[LANES];
      for_each_tap(a, output, [&](index, Place input) {
        const auto x = load<LANES>(a.x + input.offset(a.x_stride));
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) sum[lane] += widen(x[lane]) * unit;
      });
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) mean[lane] = sum[lane].value / divisor / unit;
    };
    Real mean[LANES];
    take_means(mean, 1);
    bool finite = true;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) finite &= isfinite(mean[lane]);
    if (!same<T, half> && !finite) {
      Real again[LANES];
      take_means(again, 0x1p-64f);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane)
        mean[lane] = isfinite(mean[lane]) ? mean[lane] : again[lane];
    }
    store_lanes(a.y + output.offset(a.y_stride), mean);
  }
)cuda";

inline constexpr const char* winners_source = R"cuda(
  void compute(const Arguments& a, Place output) {
    store_lanes(a.winners + output.offset(a.winners_stride),
                maximum_at(a, a.x, a.x_stride, output).tap);
  }
)cuda";

/// For windows that do not overlap, so that no two threads add to one element.
inline constexpr const char* scatter_to_winners_source = R"cuda(
  void compute(const Arguments& a, Place output) {
    const Maximum maximum = maximum_at(a, a.x, a.x_stride, output);
    const auto dy = load<LANES>(a.dy + output.offset(a.dy_stride));
    for_each_tap(a, output, [&](index tap, Place input) {
      T* const dx = a.dx + input.offset(a.dx_stride);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        if (tap == maximum.tap[lane]) dx[lane] = narrow<T>(widen(dx[lane]) + widen(dy[lane]));
      }
    });
  }
)cuda";

/// Each input element gathers its share of every window that covers it.
inline constexpr const char* pooling_backward_source = R"cuda(
  void compute(const Arguments& a, Place input) {
    WindowSum sum[LANES];
    for_each_window(a, input, [&](index tap, Place output) {
      const auto dy = load<LANES>(a.dy + output.offset(a.dy_stride));
#if defined(AVERAGE)
      const Real share = 1 / divisor_at(a, output);
#define SHARE(lane) widen(dy[lane]) * share
#else
#if defined(STORED_WINNERS)
    const auto winner = load<LANES>(a.winners + output.offset(a.winners_stride));
#else
    const Maximum maximum = maximum_at(a, a.x, a.x_stride, output);
    const index* const winner = maximum.tap;
#endif
#define SHARE(lane) (winner[lane] == tap ? widen(dy[lane]) : 0)
#endif
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) sum[lane] += SHARE(lane);
    });
    T* const dx = a.dx + input.offset(a.dx_stride);
    if (a.accumulates) {
      const auto earlier = load<LANES>(dx);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) sum[lane] += widen(earlier[lane]);
    }
    Real total[LANES];
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) total[lane] = sum[lane].value;
    store_lanes(dx, total);
  }
)cuda";

struct NamedTensor {
  const char* name;
  const TensorRef& tensor;
};

/// A pooling kernel over the places of the first of `tensors`.
inline KernelCall pooling_kernel(const char* name, const char* body, const PoolingSpec& spec,
                                 std::initializer_list<NamedTensor> tensors) {
  std::int64_t lanes = 8;
  for (const auto& [ignored, tensor] : tensors) {
    lanes =
        std::min(lanes, widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), 1));
  }
  KernelCall call = window_kernel(name, std::string(pooling_source) + body, spec.window(),
                                  spec.type(), tensors.begin()->tensor.layout, lanes);
  for (const NamedTensor& named : tensors) add_image(call, named.name, named.tensor);

  const bool padding_counts = spec.mode() == PoolingMode::average_counting_padding;
  Integers from;
  Integers to;
  for (const WindowAxis& axis : lifted(spec.window(), max_spatial_rank)) {
    from.push_back(padding_counts ? -axis.before : 0);
    to.push_back(axis.input + (padding_counts ? axis.after : 0));
  }
  call.index_arguments("counted_from", from);
  call.index_arguments("counted_to", to);
  return call;
}

inline KernelCall pooling_forward_kernel(const PoolingSpec& spec, const TensorRef& x,
                                         const TensorRef& y) {
  const bool max = spec.mode() == PoolingMode::max;
  return pooling_kernel(pooling_name(spec.mode()),
                        max ? max_pooling_source : average_pooling_source, spec,
                        {{"y", y}, {"x", x}});
}

/// The smallest type that numbers a window's taps.
inline DataType winner_type(const PoolingSpec& spec) {
  const std::int64_t taps = Shape(collect(spec.window(), &WindowAxis::size)).element_count();
  if (taps <= 256) return DataType::uint8;
  return taps <= std::numeric_limits<std::int32_t>::max() ? DataType::int32 : DataType::int64;
}

/// Writes which tap wins each window of a maximum.
inline KernelCall winners_kernel(const PoolingSpec& spec, const TensorRef& x,
                                 const TensorRef& winners) {
  return pooling_kernel("pooling_winners", winners_source, spec, {{"winners", winners}, {"x", x}});
}

/// Adds to `dx`.
inline KernelCall scatter_to_winners_kernel(const PoolingSpec& spec, const TensorRef& x,
                                            const TensorRef& dy, const TensorRef& dx) {
  return pooling_kernel("pooling_scatter", scatter_to_winners_source, spec,
                        {{"dy", dy}, {"x", x}, {"dx", dx}});
}

/// The gradient of a pooling. A maximum needs `source`: the input, or what `winners_kernel` wrote.
inline KernelCall pooling_backward_kernel(const PoolingSpec& spec,
                                          const std::optional<TensorRef>& source,
                                          const TensorRef& dy, const TensorRef& dx,
                                          bool accumulates) {
  const bool stored = source && !is_floating_point(source->type);
  const auto kernel = [&](std::initializer_list<NamedTensor> tensors) {
    return pooling_kernel("pooling_backward", pooling_backward_source, spec, tensors);
  };
  KernelCall call = source ? kernel({{"dx", dx}, {"dy", dy}, {stored ? "winners" : "x", *source}})
                           : kernel({{"dx", dx}, {"dy", dy}});
  if (!source) call.define("#define AVERAGE");
  if (stored) call.define("#define STORED_WINNERS");
  call.index_argument("accumulates", accumulates ? 1 : 0);
  return call;
}

}  // namespace safednn::detail
