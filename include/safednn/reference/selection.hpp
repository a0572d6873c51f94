#pragma once

// The reference of `pad` and of `slice`.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "safednn/reference/taps.hpp"
#include "safednn/specs/resampling.hpp"

namespace safednn {

namespace detail {

inline std::vector<AxisTaps> selection_taps(const SelectionSpec& spec) {
  const PadMode mode = spec.selection().mode;
  std::vector<AxisTaps> axes;
  for (const AxisSelection& one : spec.selection().axes) {
    axes.push_back({one.axis, spec.input().shape()[one.axis], one.outputs()});
    const std::int64_t period = one.period(mode);
    for (std::int64_t output = 0; output < one.outputs(); ++output) {
      std::int64_t i = output - one.before;
      if (mode == PadMode::edge) i = std::clamp<std::int64_t>(i, 0, one.count - 1);
      if (mode == PadMode::reflect || mode == PadMode::wrap) i = (i % period + period) % period;
      if (mode == PadMode::reflect) i = std::min(i, period - i);
      if (i >= 0 && i < one.count) axes.back().taps.push_back({output, one.first + i * one.step});
    }
  }
  return axes;
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const detail::SelectionSpec& spec, const HostTensor<T>& input) {
  detail::require_shape("input", input.shape(), spec.input());
  return detail::copy_of_taps(input, detail::selection_taps(spec), spec.selection().value);
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const detail::SelectionSpec& spec,
                                     const HostTensor<T>& output_gradient) {
  detail::require_shape("output gradient", output_gradient.shape(), spec.output());
  return detail::sum_of_taps(output_gradient,
                             detail::transposed_taps(detail::selection_taps(spec)));
}

}  // namespace reference

}  // namespace safednn
