#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/ops/affine_grid/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// Calls `visit(grid, theta, factor)` with the offsets of each term of `grid += theta * factor`.
template <class Visit>
void for_each_affine_term(const AffineGridSpec& spec, const Visit& visit) {
  const Integers& size = spec.size();
  const std::size_t axes = size.size();
  const auto count = static_cast<std::size_t>(spec.output().element_count());
  for (std::size_t grid = 0; grid < count; ++grid) {
    const auto points = static_cast<std::size_t>(Shape(size).element_count());
    const std::size_t row = (grid / axes / points * axes + grid % axes) * (axes + 1);
    std::int64_t rest = Integer(grid / axes % points);
    for (std::size_t column = 0; column < axes; ++column) {
      const std::size_t axis = axes - 1 - column;  // x comes first.
      visit(grid, row + column,
            static_cast<double>(2 * (rest % size[axis]) + 1 - size[axis]) /
                static_cast<double>(spec.divisor(axis)));
      rest /= size[axis];
    }
    visit(grid, row + axes, 1.0);
  }
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const AffineGridSpec& spec, const HostTensor<T>& theta) {
  const std::vector<double> matrices = detail::exact_values("theta", theta, spec.input());
  std::vector<double> grid = detail::zeros_for(spec.output());
  detail::for_each_affine_term(
      spec, [&](std::size_t i, std::size_t j, double factor) { grid[i] += matrices[j] * factor; });
  return detail::rounded<T>(spec.output(), std::move(grid));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const AffineGridSpec& spec,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> d_grid =
      detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> d_theta = detail::zeros_for(spec.input());
  detail::for_each_affine_term(
      spec, [&](std::size_t i, std::size_t j, double factor) { d_theta[j] += d_grid[i] * factor; });
  return detail::rounded<T>(spec.input(), std::move(d_theta));
}

}  // namespace reference
}  // namespace safednn
