#pragma once

// What the kernels that slide a window share. They see every tensor as (N, C, D, H, W).

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/specs/window.hpp"

namespace safednn::detail {

inline constexpr const char* window_source = R"cuda(
  using Place = Position<5>;
  enum { N, C, SPATIAL };

  constexpr index TAPS = SIZE[0] * SIZE[1] * SIZE[2];

  // A LONG one carries each rounding error into the next term, by Kahan's method.
  template <bool LONG>
  struct Sum {
    Real value = 0, excess = 0;
    void operator+=(Real term) {
      const Real before = value;
      value += LONG ? term - excess : term;
      if (LONG) excess = isfinite(value) ? (value - before) - (term - excess) : 0;
    }
  };
  using WindowSum = Sum<(TAPS > 128)>;

  // For a kernel with `define_finish`.
  template <class A>
  T finished(const A& a, Place place, Real sum) {
    finish(a, place, &sum);
    return narrow<T>(sum);
  }

  // Places are counted in the order that the written tensor has in memory, LANES channels at a
  // time.
  Place place_of(const Arguments& a, index i) {
    const Position<5 - TRIVIAL_AXES> in_memory(i, a.extent);
    Place place = {};
#pragma unroll
    for (int axis = 0; axis < 5 - TRIVIAL_AXES; ++axis) place.at[ORDER[axis]] = in_memory.at[axis];
    place.at[C] *= LANES;
    return place;
  }

  // Calls visit(tap, input) for each tap of the window at `place` that lands in the input, in
  // row-major order. N and C are passed through.
  template <int AXIS = 0, class Visit>
  void for_each_tap(const Arguments& a, Place place, Visit visit, index outer = 0) {
    if constexpr (AXIS == 3) {
      visit(outer, place);
    } else if constexpr (AXIS < TRIVIAL_AXES) {
      for_each_tap<AXIS + 1>(a, place, visit);
    } else {
      constexpr index size = SIZE[AXIS], stride = STRIDE[AXIS], dilation = DILATION[AXIS];
      const index start = place.at[SPATIAL + AXIS] * stride - index(a.before[AXIS]);
#pragma unroll(size <= 7 ? size : 4)
      for (index tap = 0; tap < size; ++tap) {
        const index input = place.at[SPATIAL + AXIS] = start + tap * dilation;
        if (input >= 0 && input < index(a.inputs[AXIS])) {
          for_each_tap<AXIS + 1>(a, place, visit, outer * size + tap);
        }
      }
    }
  }

  // Calls visit(tap, output) for each window that has a tap on the input element at `place`.
  // Gathering like this, instead of scattering with atomics, is what makes gradients deterministic.
  template <int AXIS = 0, class Visit>
  void for_each_window(const Arguments& a, Place place, Visit visit, index outer = 0) {
    if constexpr (AXIS == 3) {
      visit(outer, place);
    } else if constexpr (AXIS < TRIVIAL_AXES) {
      for_each_window<AXIS + 1>(a, place, visit);
    } else {
      constexpr index size = SIZE[AXIS], stride = STRIDE[AXIS], dilation = DILATION[AXIS];
      constexpr index step = dilation == 1 ? stride : 1;  // Skips taps that cannot land here.
      constexpr index tries = (size + step - 1) / step;
      const index padded = place.at[SPATIAL + AXIS] + index(a.before[AXIS]);
#pragma unroll(tries <= 3 ? tries : 1)
      for (index i = 0; i < tries; ++i) {
        const index tap = padded % step + i * step;
        const index start = padded - tap * dilation;
        const index output = place.at[SPATIAL + AXIS] = start / stride;
        if (tap < size && start >= 0 && start % stride == 0 && output < index(a.outputs[AXIS])) {
          for_each_window<AXIS + 1>(a, place, visit, outer * size + tap);
        }
      }
    }
  }
)cuda";

inline TensorRef lifted(const TensorRef& tensor, std::size_t spatial_rank) {
  return tensor.as(lifted(tensor.layout, spatial_rank));
}

/// Adds `a.<name>` and `a.<name>_stride`.
inline void add_image(KernelCall& call, const std::string& name, const TensorRef& tensor) {
  call.strided(name, lifted(tensor, max_spatial_rank));
}

/// An int64 by which one kernel tells a later one that it has work to do: `*a.alarm == ALARM`. A
/// false alarm costs only time, so no launch is spent on clearing it.
inline void add_alarm(KernelCall& call, const std::optional<TensorRef>& alarm) {
  if (!alarm) return;
  call.tensor("alarm", *alarm);
  call.define("#define ALARM 0x7ff4a1a57fa17fc5");
}

/// A kernel over the places of `written`, one thread to each `lanes` channels.
inline KernelCall window_kernel(const char* name, const std::string& body, const Window& window,
                                DataType type, const Layout& written, std::int64_t lanes) {
  KernelCall call(name, window_source + body);
  const Window axes = lifted(window, max_spatial_rank);
  call.define(message("using T = ", type, ";\nusing Real = decltype(widen(T()));"));
  const std::int64_t trivial_axes = Integer(axes.size() - window.size());
  call.constant("TRIVIAL_AXES", trivial_axes);
  call.constant("LANES", lanes);
  call.constants("SIZE", collect(axes, &WindowAxis::size));
  call.constants("STRIDE", collect(axes, &WindowAxis::stride));
  call.constants("DILATION", collect(axes, &WindowAxis::dilation));
  call.index_arguments("before", collect(axes, &WindowAxis::before));
  call.index_arguments("inputs", collect(axes, &WindowAxis::input));
  call.index_arguments("outputs", collect(axes, &WindowAxis::output));
  for (const WindowAxis& axis : axes)
    call.widen_index_for(axis.reach() + axis.output * axis.stride);
  call.widen_index_for(Shape(collect(axes, &WindowAxis::size)).element_count());

  Integers order = written.axis_order();
  const Shape places =
      Layout(written.shape().with(1, written.shape()[1] / lanes)).permuted(order).shape();
  for (std::int64_t& axis : order) axis += axis < 2 ? 0 : trivial_axes;
  call.constants("ORDER", order);
  call.divisors("extent", places.extents());
  call.index_argument("count", places.element_count());
  call.set_blocks(divide_up(places.element_count(), block_threads));
  call.set_work(100);
  return call;
}

}  // namespace safednn::detail
