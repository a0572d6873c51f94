#pragma once

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/ops/arithmetic/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// A result, and its derivatives by the two sides.
struct Sloped {
  double value, by_left, by_right;
};

inline Sloped apply_operator(Operator kind, double a, double b) {
  const auto choose = [&](bool left_loses, bool right_loses) {
    return Sloped{right_loses || is_nan(a) ? a : b,
                  a == b       ? 0.5
                  : left_loses ? 0
                               : 1,
                  a == b        ? 0.5
                  : right_loses ? 0
                                : 1};
  };
  switch (kind) {
    case Operator::add: return {a + b, 1, 1};
    case Operator::subtract: return {a - b, 1, -1};
    case Operator::multiply: return {a * b, b, a};
    case Operator::divide: return {a / b, 1 / b, -a / b / b};
    case Operator::minimum: return choose(a > b, a < b);
    case Operator::maximum: return choose(a<b, a> b);
    case Operator::power: break;
  }
  return {std::pow(a, b), b == 0 ? 0 : b * std::pow(a, b - 1),
          a == 0 && b >= 0 ? 0 : std::pow(a, b) * std::log(a)};
}

/// Calls `visit(left's offset, right's offset, output's offset, Sloped)` for each output element.
template <class T, class Visit>
void for_each_pair(const ArithmeticSpec& spec, const HostTensor<T>& left,
                   const HostTensor<T>& right, const Visit& visit) {
  const std::vector<double> a = exact_values("left", left, spec.left());
  const std::vector<double> b = exact_values("right", right, spec.right());
  const std::vector<std::size_t> i = offsets_in(left.shape(), spec.output().shape());
  const std::vector<std::size_t> j = offsets_in(right.shape(), spec.output().shape());
  for (std::size_t k = 0; k < i.size(); ++k)
    visit(i[k], j[k], k, apply_operator(spec.kind(), a[i[k]], b[j[k]]));
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const ArithmeticSpec& spec, const HostTensor<T>& left,
                                    const HostTensor<T>& right) {
  std::vector<double> y = detail::zeros_for(spec.output());
  detail::for_each_pair(spec, left, right,
                        [&](auto, auto, auto k, const detail::Sloped& at) { y[k] = at.value; });
  return detail::rounded<T>(spec.output(), std::move(y));
}

template <class T>
[[nodiscard]] PairGradients<T> backward(const ArithmeticSpec& spec, const HostTensor<T>& left,
                                        const HostTensor<T>& right,
                                        const HostTensor<T>& output_gradient) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> da = detail::zeros_for(spec.left());
  std::vector<double> db = detail::zeros_for(spec.right());
  detail::for_each_pair(spec, left, right, [&](auto i, auto j, auto k, const detail::Sloped& at) {
    da[i] += dy[k] * at.by_left;
    db[j] += dy[k] * at.by_right;
  });
  return {detail::rounded<T>(spec.left(), std::move(da)),
          detail::rounded<T>(spec.right(), std::move(db))};
}

}  // namespace reference
}  // namespace safednn
