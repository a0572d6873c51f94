#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/core/floating_point.hpp"
#include "safednn/ops/grid_sample/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// Where a coordinate falls on one axis.
struct GridPlace {
  GridPlace() = default;
  GridPlace(const GridSampleSpec& spec, double coordinate, std::int64_t pixels) {
    const auto last = static_cast<double>(pixels - 1);
    const double span = spec.aligns_corners() ? last : last + 1;  // From -1 to 1.
    const double edge = spec.aligns_corners() ? 0 : -0.5;
    double at = span == 0 && !is_nan(coordinate) ? 0 : (coordinate + 1) * (span / 2);
    slope = span / 2;
    if (spec.padding() == GridPadding::reflection && span > 0) {
      if (at < 0) slope = -slope;
      at = std::fmod(std::abs(at), 2 * span);
      if (at >= span) slope = -slope;
      at = std::min(at, 2 * span - at);
    }
    at += edge;
    if (is_nan(at)) {
      share = slope = at;
      return;
    }
    const double margin = spec.padding() == GridPadding::zeros ? 2 : 0;
    if (at <= -margin || at >= last + margin) slope = 0;
    at = std::clamp(at, -margin, last + margin);
    low = static_cast<std::int64_t>(std::floor(at));
    share = at - std::floor(at);
  }

  static bool is_nan(double value) noexcept { return magnitude_bits(value) > infinity_bits; }

  std::int64_t low = 0;  ///< The pixel at or before it.
  double share = 0;      ///< The next pixel's weight.
  double slope = 0;      ///< How fast that grows with the coordinate.
};

/// One term of `y += weight * x`, by row-major offsets.
struct SampledTerm {
  std::size_t x, y, grid;
  double weight;
  std::array<double, 3> slopes;  ///< Of the weight, by each coordinate from `grid` on.
};

template <class Visit>
void for_each_sampled_term(const GridSampleSpec& spec, const std::vector<double>& grid,
                           const Visit& visit) {
  const Shape& x = spec.input().shape();
  const std::size_t axes = spec.axes();
  const auto count = [](const Shape& shape) {
    return static_cast<std::size_t>(shape.with(0, 1).with(1, 1).element_count());
  };
  const std::size_t pixels = count(x), points = count(spec.output().shape());
  const auto channels = static_cast<std::size_t>(x[1]);
  for (std::size_t point = 0; point < grid.size() / axes; ++point) {
    std::array<GridPlace, 3> places;  // x comes first.
    for (std::size_t i = 0; i < axes; ++i)
      places.at(i) = GridPlace(spec, grid[point * axes + i], x[axes + 1 - i]);
    for (std::size_t corner = 0; corner < std::size_t{1} << axes; ++corner) {
      SampledTerm term{0, 0, point * axes, 1, {1, 1, 1}};
      std::int64_t pixel = 0;
      bool is_inside = true;
      for (std::size_t i = axes; i-- > 0;) {
        const auto& [low, share, slope] = places.at(i);
        const bool is_high = (corner >> i & 1) != 0;
        const std::int64_t at = is_high ? low + 1 : low;
        is_inside = is_inside && at >= 0 && at < x[axes + 1 - i];
        pixel = pixel * x[axes + 1 - i] + at;
        const double factor = is_high ? share : 1 - share;
        term.weight *= factor;
        for (std::size_t j = 0; j < axes; ++j)
          term.slopes.at(j) *= j != i ? factor : is_high ? slope : -slope;
      }
      for (std::size_t c = 0; is_inside && c < channels; ++c) {
        const std::size_t plane = point / points * channels + c;
        term.x = plane * pixels + static_cast<std::size_t>(pixel);
        term.y = plane * points + point % points;
        visit(term);
      }
    }
  }
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const GridSampleSpec& spec, const HostTensor<T>& input,
                                    const HostTensor<T>& grid) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  std::vector<double> y = detail::zeros_for(spec.output());
  detail::for_each_sampled_term(spec, detail::exact_values("grid", grid, spec.grid()),
                                [&](const auto& term) { y[term.y] += term.weight * x[term.x]; });
  return detail::rounded<T>(spec.output(), std::move(y));
}

template <class T>
[[nodiscard]] HostTensor<T> backward_data(const GridSampleSpec& spec,
                                          const HostTensor<T>& output_gradient,
                                          const HostTensor<T>& grid) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> dx = detail::zeros_for(spec.input());
  detail::for_each_sampled_term(spec, detail::exact_values("grid", grid, spec.grid()),
                                [&](const auto& term) { dx[term.x] += term.weight * dy[term.y]; });
  return detail::rounded<T>(spec.input(), std::move(dx));
}

template <class T>
[[nodiscard]] HostTensor<T> backward_grid(const GridSampleSpec& spec, const HostTensor<T>& input,
                                          const HostTensor<T>& grid,
                                          const HostTensor<T>& output_gradient) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> d_grid = detail::zeros_for(spec.grid());
  detail::for_each_sampled_term(
      spec, detail::exact_values("grid", grid, spec.grid()), [&](const auto& term) {
        for (std::size_t i = 0; i < spec.axes(); ++i)
          d_grid[term.grid + i] += term.slopes.at(i) * x[term.x] * dy[term.y];
      });
  return detail::rounded<T>(spec.grid(), std::move(d_grid));
}

}  // namespace reference
}  // namespace safednn
