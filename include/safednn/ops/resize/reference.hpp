#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "safednn/ops/resize/spec.hpp"
#include "safednn/reference/taps.hpp"

namespace safednn {

namespace detail {

/// At a distance `t` of up to the radius. The cubic filter is Keys's.
inline double filter_weight(const ResizeSpec& spec, double t) {
  if (spec.interpolation() == Interpolation::linear) return 1 - t;
  const double a = spec.cubic_coefficient();
  return t <= 1 ? ((a + 2) * t - (a + 3)) * t * t + 1 : a * (((t - 5) * t + 8) * t - 4);
}

inline void add_resize_taps(const ResizeSpec& spec, const ResizedAxis& one, std::int64_t output,
                            std::vector<AxisTaps::Tap>& taps) {
  const auto pixel_at = [&](std::int64_t x) { return x / one.unit - (x % one.unit < 0 ? 1 : 0); };
  const auto inside = [&](std::int64_t i) {
    return std::clamp<std::int64_t>(i, 0, one.inputs - 1);
  };
  const std::int64_t x = one.origin + output * one.step, reach = spec.radius() * one.width;
  if (reach == 0) return taps.push_back({output, inside(pixel_at(x))});
  const std::size_t first = taps.size();
  double total = 0;
  for (std::int64_t i = pixel_at(x - reach) + 1; i <= pixel_at(x + reach); ++i) {
    if (spec.excludes_outside() && inside(i) != i) continue;
    const double distance = static_cast<double>(i * one.unit - x) / static_cast<double>(one.width);
    taps.push_back({output, inside(i), filter_weight(spec, std::abs(distance))});
    total += taps.back().weight;
  }
  for (std::size_t k = first; k < taps.size(); ++k) taps[k].weight /= total;
}

inline std::vector<AxisTaps> resize_taps(const ResizeSpec& spec) {
  std::vector<AxisTaps> axes;
  for (const ResizedAxis& one : spec.axes()) {
    axes.push_back({one.axis, one.inputs, one.outputs});
    for (std::int64_t output = 0; output < one.outputs; ++output)
      add_resize_taps(spec, one, output, axes.back().taps);
  }
  return axes;
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const ResizeSpec& spec, const HostTensor<T>& input) {
  detail::require_shape("input", input.shape(), spec.input());
  if (spec.output().shape().empty()) return HostTensor<T>(spec.output().shape());
  return spec.interpolation() == Interpolation::nearest
             ? detail::copy_of_taps(input, detail::resize_taps(spec), 0)
             : detail::sum_of_taps(input, detail::resize_taps(spec));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const ResizeSpec& spec, const HostTensor<T>& output_gradient) {
  detail::require_shape("output gradient", output_gradient.shape(), spec.output());
  if (spec.output().shape().empty()) return HostTensor<T>(spec.input().shape());
  return detail::sum_of_taps(output_gradient, detail::transposed_taps(detail::resize_taps(spec)));
}

}  // namespace reference

}  // namespace safednn
