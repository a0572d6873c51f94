#pragma once

// The kernels of `pad` and `slice`.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "safednn/detail/kernels/resampling.hpp"
#include "safednn/specs/resampling.hpp"

namespace safednn::detail {

/// The output `o` holds the element `o + shift` of those that are taken, which the mode brings into
/// range. Where it reflects or wraps, the shift is from 0 up to the period.
inline constexpr const char* selection_source = R"cuda(
  enum { CONSTANT, REFLECT, EDGE, WRAP };

  template <int K, class Visit>
  __forceinline__ void for_each_tap(const Arguments& a, index at, Visit visit) {
    const index taken = a.taken[K], shift = a.shift[K], period = a.period[K].value;
#ifndef BACKWARD
    const index i = at + shift;
    if constexpr (MODE == CONSTANT) {
      if (i >= 0 && i < taken) visit(i, 1);
    } else if constexpr (MODE == EDGE) {
      visit(min(max(i, index(0)), taken - 1), 1);
    } else {
      const index phase = i - a.period[K].quotient(i) * period;
      visit(phase < taken ? phase : period - phase, 1);
    }
#else
    const index distance = (at - index(a.first[K])) * index(a.direction[K]);
    const index i = a.step[K].quotient(max(distance, index(0))), outputs = a.outputs[K];
    if (i * index(a.step[K].value) != distance || i >= taken) return;
    if constexpr (MODE == CONSTANT) {
      visit(i - shift, 1);
    } else if constexpr (MODE == EDGE) {
      const index end = i == taken - 1 ? outputs : i - shift + 1;
#pragma unroll 1
      for (index o = i == 0 ? 0 : i - shift; o < end; ++o) visit(o, 1);
    } else {
      const int phases = MODE == REFLECT && i > 0 && i < taken - 1 ? 2 : 1;
#pragma unroll 1
      for (int mirrored = 0; mirrored < phases; ++mirrored) {
        const index start = (mirrored ? period - i : i) - shift;
#pragma unroll 1
        for (index o = start < 0 ? start + period : start; o < outputs; o += period) visit(o, 1);
      }
    }
#endif
  }
)cuda";

inline void add_padding_arguments(KernelCall& call, const std::vector<AxisSelection>& axes,
                                  PadMode mode) {
  if (axes.empty()) return;
  const bool repeats = mode == PadMode::reflect || mode == PadMode::wrap;
  Integers taken, shifts, periods;
  for (const AxisSelection& one : axes) {
    const std::int64_t period = one.period(mode);
    taken.push_back(one.count);
    shifts.push_back(repeats ? round_up(one.before, period) - one.before : -one.before);
    periods.push_back(period);
  }
  call.constant("MODE", static_cast<std::int64_t>(mode));
  call.index_arguments("taken", taken);
  call.index_arguments("shift", shifts);
  call.divisors("period", periods);
}

/// It takes at least one element. Those are a view of `x`, so only padded axes have taps.
inline KernelCall selection_kernel(const Selection& selection, TensorRef x, const TensorRef& y,
                                   const Sequel& sequel) {
  Resampling resampling{"select", {}, selection_source, Combination::copy, selection.value};
  std::vector<AxisSelection> padded;
  for (const AxisSelection& one : selection.axes) {
    x = x.narrowed(one.axis, one.first, one.count);
    Integers strides = x.layout.strides();
    strides[one.axis] *= std::abs(one.step);
    x.layout = Layout::strided(x.shape(), strides);
    if (one.step < 0) resampling.reversed.push_back(one.axis);
    if (one.outputs() == one.count) continue;
    resampling.axes.push_back(one.axis);
    padded.push_back(one);
  }
  KernelCall call = resampling_kernel(resampling, x, y, sequel);
  add_padding_arguments(call, padded, selection.mode);
  return call;
}

inline KernelCall selection_gradient_kernel(const Selection& selection, const TensorRef& dy,
                                            const TensorRef& dx, const Sequel& sequel) {
  const bool copies = selection.mode == PadMode::constant;
  Resampling resampling{
      "select_backward", {}, selection_source, copies ? Combination::copy : Combination::sum};
  Integers firsts, steps, directions, outputs;
  for (const AxisSelection& one : selection.axes) {
    resampling.axes.push_back(one.axis);
    resampling.most_taps.push_back(copies ? 1
                                   : selection.mode == PadMode::edge
                                       ? 1 + one.outputs() - one.count
                                       : divide_up(one.outputs(), one.count));
    firsts.push_back(one.first);
    steps.push_back(std::abs(one.step));
    directions.push_back(one.step < 0 ? -1 : 1);
    outputs.push_back(one.outputs());
  }
  KernelCall call = resampling_kernel(resampling, dy, dx, sequel);
  if (selection.axes.empty()) return call;
  add_padding_arguments(call, selection.axes, selection.mode);
  call.define("#define BACKWARD");
  call.index_arguments("first", firsts);
  call.divisors("step", steps);
  call.index_arguments("direction", directions);
  call.index_arguments("outputs", outputs);
  return call;
}

}  // namespace safednn::detail
