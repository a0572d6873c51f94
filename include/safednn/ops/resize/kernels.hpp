#pragma once

#include <cstdint>

#include "safednn/detail/kernels/resampling.hpp"
#include "safednn/ops/resize/spec.hpp"

namespace safednn::detail {

/// Coordinates are those of `ResizedAxis`.
inline constexpr const char* resize_source = R"cuda(
  index floor_of(index n, const Divisor& by) {
    const index sign = n < 0 ? -1 : 0;
    return by.quotient(n ^ sign) ^ sign;
  }
  index clamped(index i, index most) { return min(max(i, index(0)), most); }

  Real filter(const Arguments& a, Real t) {
    if constexpr (RADIUS == 1) return 1 - t;
    const Real c = a.coefficient;
    return t <= 1 ? ((c + 2) * t - (c + 3)) * t * t + 1 : c * (((t - 5) * t + 8) * t - 4);
  }

  // The taps of the output `o`, before their weights are scaled to a sum of 1.
  template <int K, class Visit>
  __forceinline__ void for_each_input(const Arguments& a, index o, Visit visit) {
    const index x = index(a.origin[K]) + o * index(a.step[K].value), last = index(a.inputs[K]) - 1;
    if constexpr (RADIUS == 0) {
      visit(clamped(floor_of(x, a.unit[K]), last), 1);
    } else {
      const index unit = a.unit[K].value, width = a.width[K], reach = RADIUS * width;
      const index first = floor_of(x - reach, a.unit[K]) + 1;
      const Real per_width = reciprocal(Real(width));
      const auto tap = [&](index i) {
        const index distance = max(i * unit - x, x - i * unit), inside = clamped(i, last);
        const bool counts = distance < reach && (!EXCLUDES_OUTSIDE || inside == i);
        visit(inside, counts ? filter(a, Real(distance) * per_width) : 0);
      };
      if constexpr (WIDENED) {
        const index end = floor_of(x + reach, a.unit[K]) + 1;
#pragma unroll(K == AXES - 1 ? 2 : 1)
        for (index i = first; i < end; ++i) tap(i);
      } else {
#pragma unroll((AXES - K) * RADIUS <= 4 ? 2 * RADIUS : 1)  // At most 16 taps in all.
        for (int k = 0; k < 2 * RADIUS; ++k) tap(first + k);
      }
    }
  }

  template <int K, class Visit>
  __forceinline__ void for_each_tap(const Arguments& a, index at, Visit visit) {
#ifndef BACKWARD
    for_each_input<K>(a, at, visit);
#else
    // The outputs that have a tap on this input. One at an edge also gets those from beyond it.
    const index outputs = a.outputs[K], unit = a.unit[K].value, reach = RADIUS * index(a.width[K]);
    const auto first_from = [&](index x) {
      return clamped(floor_of(x - index(a.origin[K]) - 1, a.step[K]) + 1, outputs);
    };
    const index begin = at == 0 ? 0 : first_from(at * unit - reach);
    const index end = at == index(a.inputs[K]) - 1
                          ? outputs
                          : first_from(at * unit + (RADIUS == 0 ? unit : reach));
#pragma unroll(K == AXES - 1 && !WIDENED ? 2 : 1)
    for (index o = begin; o < end; ++o) {
      Real own = 0, total = 0;
      for_each_input<K>(a, o, [&](index i, Real weight) {
        own += i == at ? weight : 0;
        total += weight;
      });
      visit(o, RADIUS == 0 ? 1 : WIDENED || EXCLUDES_OUTSIDE ? own * reciprocal(total) : own);
    }
#endif
  }
)cuda";

/// From `x` to `y`; or `backward`, from `dy` to `dx`.
inline KernelCall resize_kernel(const ResizeSpec& spec, bool backward, const TensorRef& from,
                                const TensorRef& to, const Sequel& sequel) {
  Resampling resampling{backward ? "resize_backward" : "resize", {}, resize_source};
  Integers inputs, outputs, units, origins, steps, widths;
  bool is_widened = false;
  for (const ResizedAxis& one : spec.axes()) {
    const std::int64_t window = spec.radius() == 0 ? one.unit : 2 * spec.radius() * one.width;
    resampling.axes.push_back(one.axis);
    resampling.most_taps.push_back(!backward       ? divide_up(window, one.unit)
                                   : one.step == 0 ? one.outputs
                                                   : divide_up(window, one.step));
    inputs.push_back(one.inputs);
    outputs.push_back(one.outputs);
    units.push_back(one.unit);
    origins.push_back(one.origin);
    steps.push_back(one.step);
    widths.push_back(one.width);
    is_widened = is_widened || one.width > one.unit;
  }
  if (backward || spec.radius() > 0) {
    const bool averages = !backward && (is_widened || spec.excludes_outside());
    resampling.combination = averages ? Combination::average : Combination::sum;
  }
  KernelCall call = resampling_kernel(resampling, from, to, sequel);
  if (spec.axes().empty()) return call;
  if (backward) call.define("#define BACKWARD");
  call.constant("AXES", Integer(spec.axes().size()));
  call.constant("RADIUS", spec.radius());
  call.constant("WIDENED", is_widened ? 1 : 0);
  call.constant("EXCLUDES_OUTSIDE", spec.excludes_outside() ? 1 : 0);
  call.index_arguments("inputs", inputs);
  call.index_arguments("outputs", outputs);
  call.divisors("unit", units);
  call.index_arguments("origin", origins);
  call.divisors("step", steps);
  call.index_arguments("width", widths);
  call.real("coefficient", spec.cubic_coefficient());
  for (const ResizedAxis& one : spec.axes()) call.widen_index_for(one.bound);
  return call;
}

}  // namespace safednn::detail
