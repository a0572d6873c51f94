#pragma once

#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

#include "safednn/core/floating_point.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/ops/pooling/spec.hpp"
#include "safednn/reference/operands.hpp"
#include "safednn/reference/window.hpp"

namespace safednn {
namespace detail {

/// What the sum of each window of one plane is divided by.
inline std::vector<double> pooling_divisors(const PoolingSpec& spec) {
  Window counted = spec.window();
  if (spec.mode() == PoolingMode::average_counting_padding) {
    for (WindowAxis& axis : counted) {
      axis.input += std::exchange(axis.before, 0) + std::exchange(axis.after, 0);
    }
  }
  const WindowWalk walk(counted);
  std::vector<double> divisors(walk.outputs(), spec.mode() == PoolingMode::max ? 1 : 0);
  if (spec.mode() == PoolingMode::max) return divisors;
  walk.for_each_tap([&](std::size_t, std::size_t, std::size_t output) { ++divisors[output]; });
  return divisors;
}

inline void divide_by_window(const PoolingSpec& spec, std::vector<double>& outputs) {
  const std::vector<double> divisors = pooling_divisors(spec);
  for (std::size_t k = 0; k < outputs.size(); ++k) outputs[k] /= divisors[k % divisors.size()];
}

/// Calls `visit(x, y)` with the row-major offsets of every term of `y += x`. A
/// maximum is one term: its window's first largest value, or last NaN, as in PyTorch.
template <class Visit>
void for_each_share(const PoolingSpec& spec, const std::vector<double>& x, const Visit& visit) {
  constexpr std::size_t none = std::numeric_limits<std::size_t>::max();
  const WindowWalk walk(spec.window());
  const auto planes = static_cast<std::size_t>(spec.input().shape()[0] * spec.input().shape()[1]);
  for (std::size_t plane = 0; plane < planes; ++plane) {
    const std::size_t from = plane * walk.inputs();
    const std::size_t to = plane * walk.outputs();
    if (spec.mode() != PoolingMode::max) {
      walk.for_each_tap([&](std::size_t input, std::size_t, std::size_t output) {
        visit(from + input, to + output);
      });
      continue;
    }
    std::vector<std::size_t> winners(walk.outputs(), none);
    walk.for_each_tap([&](std::size_t input, std::size_t, std::size_t output) {
      std::size_t& winner = winners[output];
      const double value = x[from + input];
      if (winner == none || value > x[winner] || is_nan(value)) winner = from + input;
    });
    for (std::size_t output = 0; output < winners.size(); ++output) {
      visit(winners[output], to + output);
    }
  }
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const PoolingSpec& spec, const HostTensor<T>& input) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  std::vector<double> y = detail::zeros_for(spec.output());
  detail::for_each_share(spec, x, [&](auto i, auto k) { y[k] += x[i]; });
  detail::divide_by_window(spec, y);
  return detail::rounded<T>(spec.output(), std::move(y));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const PoolingSpec& spec, const HostTensor<T>& input,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  std::vector<double> dy = detail::exact_values("output gradient", output_gradient, spec.output());
  detail::divide_by_window(spec, dy);
  std::vector<double> dx = detail::zeros_for(spec.input());
  detail::for_each_share(spec, x, [&](auto i, auto k) { dx[i] += dy[k]; });
  return detail::rounded<T>(spec.input(), std::move(dx));
}

}  // namespace reference
}  // namespace safednn
