#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/ops/reduction/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// What a minimum, a maximum or the largest magnitude looks for the most of.
inline double rank_under(Reducer kind, double x) {
  return kind == Reducer::minimum ? -x : kind == Reducer::maximum ? x : std::abs(x);
}

/// Where in `row` its first extreme is, or its first NaN.
inline std::size_t first_extreme(Reducer kind, const std::vector<double>& row) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < row.size() && !is_nan(row[best]); ++i) {
    if (is_nan(row[i]) || rank_under(kind, row[i]) > rank_under(kind, row[best])) best = i;
  }
  return best;
}

inline double reduce_row(Reducer kind, const std::vector<double>& row) {
  if (kind == Reducer::minimum || kind == Reducer::maximum) return row[first_extreme(kind, row)];
  if (kind == Reducer::norm_max) return row.empty() ? 0 : std::abs(row[first_extreme(kind, row)]);
  double total = kind == Reducer::product ? 1 : 0;
  for (const double x : row)
    total = kind == Reducer::product ? total * x
                                     : total + (kind == Reducer::norm1   ? std::abs(x)
                                                : kind == Reducer::norm2 ? x * x
                                                                         : x);
  return kind == Reducer::mean    ? total / static_cast<double>(row.size())
         : kind == Reducer::norm2 ? std::sqrt(total)
                                  : total;
}

/// The derivative of `reduce_row` by each element.
inline std::vector<double> row_slopes(Reducer kind, const std::vector<double>& row) {
  const double y = reduce_row(kind, row);
  const auto sign = [](double x) { return x > 0 ? 1.0 : x < 0 ? -1.0 : 0.0; };
  const auto wins = [&](double x) {
    return (kind == Reducer::norm_max ? std::abs(x) : x) == y ? 1.0 : 0.0;
  };
  double ties = 0;
  std::vector<double> product_after(row.size() + 1, 1);
  for (std::size_t i = row.size(); i-- > 0;) {
    ties += wins(row[i]);
    product_after[i] = product_after[i + 1] * row[i];
  }
  std::vector<double> slopes;
  double product_before = 1;
  for (const double x : row) {
    switch (kind) {
      case Reducer::sum: slopes.push_back(1); break;
      case Reducer::mean: slopes.push_back(1 / static_cast<double>(row.size())); break;
      case Reducer::product:
        slopes.push_back(product_before * product_after[slopes.size() + 1]);
        break;
      case Reducer::norm1: slopes.push_back(sign(x)); break;
      case Reducer::norm2: slopes.push_back(y == 0 ? 0 : x / y); break;
      case Reducer::norm_max: slopes.push_back(sign(x) * wins(x) / ties); break;
      default: slopes.push_back(wins(x) / ties);
    }
    product_before *= x;
  }
  return slopes;
}

}  // namespace detail

namespace reference {

/// For a spec that `locates()`, see `indices`.
template <class T>
[[nodiscard]] HostTensor<T> forward(const ReductionSpec& spec, const HostTensor<T>& input) {
  detail::require(!spec.locates(),
                  [] { return "reference: this spec gives indices. Call reference::indices()."; });
  const detail::HostRows rows(spec.input().shape(), spec.rows());
  std::vector<double> y;
  for (const auto& row : rows.split(detail::exact_values("input", input, spec.input())))
    y.push_back(detail::reduce_row(spec.kind(), row));
  return detail::rounded<T>(spec.output(), std::move(y));
}

/// The result of an `argmax` or an `argmin`.
template <class T>
[[nodiscard]] HostTensor<std::int64_t> indices(const ReductionSpec& spec,
                                               const HostTensor<T>& input) {
  detail::require(spec.locates(),
                  [] { return "reference: this spec gives values. Call reference::forward()."; });
  const detail::HostRows rows(spec.input().shape(), spec.rows());
  std::vector<std::int64_t> y;
  for (const auto& row : rows.split(detail::exact_values("input", input, spec.input())))
    y.push_back(Integer(detail::first_extreme(spec.kind(), row)));
  return {spec.output().shape(), std::move(y)};
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const ReductionSpec& spec, const HostTensor<T>& input,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const detail::HostRows rows(spec.input().shape(), spec.rows());
  auto dx = rows.split(detail::exact_values("input", input, spec.input()));
  for (std::size_t r = 0; r < dx.size(); ++r) {
    dx[r] = detail::row_slopes(spec.kind(), dx[r]);
    for (double& slope : dx[r]) slope *= dy[r];
  }
  return detail::rounded<T>(spec.input(), rows.join(dx));
}

}  // namespace reference
}  // namespace safednn
