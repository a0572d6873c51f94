#pragma once

// Resampling on the host, one axis after another.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/reference/operands.hpp"

namespace safednn::detail {

/// A sparse matrix that takes the `inputs` elements along `axis` to `outputs`.
struct AxisTaps {
  struct Tap {
    std::int64_t output, input;
    double weight = 1;
  };

  std::size_t axis;
  std::int64_t inputs, outputs;
  std::vector<Tap> taps{};
};

/// Each result starts as `start`, and gets `combine(result, input, weight)` for each of its taps.
template <class T, class Combine>
HostTensor<T> through_taps(HostTensor<T> x, const std::vector<AxisTaps>& axes, T start,
                           const Combine& combine) {
  for (const AxisTaps& one : axes) {
    HostTensor<T> y(x.shape().with(one.axis, one.outputs));
    const T* const from = x.values().data();
    T* const to = y.values().data();
    const std::int64_t count = y.shape().element_count();
    const std::int64_t inner = Layout(y.shape()).strides()[one.axis];
    std::fill_n(to, count, start);
    for (std::int64_t outer = 0; outer * one.outputs * inner < count; ++outer) {
      for (const AxisTaps::Tap& tap : one.taps) {
        for (std::int64_t k = 0; k < inner; ++k)
          combine(to[(outer * one.outputs + tap.output) * inner + k],
                  from[(outer * one.inputs + tap.input) * inner + k], tap.weight);
      }
    }
    x = std::move(y);
  }
  return x;
}

/// For outputs of one tap, or of none, which hold `fill`. Integers stay exact.
template <class T>
HostTensor<T> copy_of_taps(const HostTensor<T>& x, const std::vector<AxisTaps>& axes, double fill) {
  return through_taps(x, axes, element_cast<T>(fill),
                      [](T& result, T input, double /*weight*/) { result = input; });
}

template <class T>
HostTensor<T> sum_of_taps(const HostTensor<T>& x, const std::vector<AxisTaps>& axes) {
  const auto add = [](double& sum, double input, double weight) { sum += weight * input; };
  return through_taps(x.template as<double>(), axes, 0.0, add).template cast<T>();
}

/// The taps of the gradient.
inline std::vector<AxisTaps> transposed_taps(std::vector<AxisTaps> axes) {
  for (AxisTaps& one : axes) {
    std::swap(one.inputs, one.outputs);
    for (AxisTaps::Tap& tap : one.taps) std::swap(tap.input, tap.output);
  }
  return axes;
}

}  // namespace safednn::detail
