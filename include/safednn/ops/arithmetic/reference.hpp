#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/ops/arithmetic/spec.hpp"
#include "safednn/reference/integers.hpp"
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
    case Operator::power:
      return {std::pow(a, b), b == 0 ? 0 : b * std::pow(a, b - 1),
              a == 0 && b >= 0 ? 0 : std::pow(a, b) * std::log(a)};
    case Operator::prelu: return a > 0 ? Sloped{a, 1, 0} : Sloped{a * b, b, a};
    default: break;  // One of the two remainders.
  }
  const double rest = std::fmod(a, b), quotient = std::nearbyint((a - rest) / b);
  if (kind == Operator::remainder && rest != 0 && (rest < 0) != (b < 0))
    return {rest + b, 1, 1 - quotient};
  return {rest, 1, -quotient};
}

/// The low bits of `base` to the power `exponent`, truncated towards zero.
inline std::uint64_t integer_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  for (int bit = 63; bit >= 0; --bit) {
    result *= result;
    if ((exponent >> bit & 1) != 0) result *= static_cast<std::uint64_t>(base);
  }
  return result;
}

inline std::int64_t apply_integer_operator(Operator kind, std::int64_t a, std::int64_t b,
                                           DataType type) {
  const auto x = static_cast<std::uint64_t>(a), y = static_cast<std::uint64_t>(b);
  const bool keeps_bits = b >= 0 && b < facts_of(type).bits;
  switch (kind) {
    case Operator::add: return wrapped(x + y, type);
    case Operator::subtract: return wrapped(x - y, type);
    case Operator::multiply: return wrapped(x * y, type);
    case Operator::divide: return b == 0 ? 0 : b == -1 ? wrapped(0 - x, type) : a / b;
    case Operator::minimum: return std::min(a, b);
    case Operator::maximum: return std::max(a, b);
    case Operator::power: return wrapped(integer_power(a, b), type);
    case Operator::bitwise_and: return a & b;
    case Operator::bitwise_or: return a | b;
    case Operator::bitwise_xor: return a ^ b;
    case Operator::shift_left: return keeps_bits ? wrapped(x << b, type) : 0;
    case Operator::shift_right: return a >> (keeps_bits ? b : 63);
    default: break;  // One of the two remainders.
  }
  const std::int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return kind == Operator::remainder && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

inline HostTensor<std::int64_t> integer_results(const ArithmeticSpec& spec,
                                                const HostTensor<std::int64_t>& left,
                                                const HostTensor<std::int64_t>& right) {
  const Shape& all = spec.output().shape();
  std::vector<std::int64_t> y = broadcast_values("left", left, spec.left(), all);
  const std::vector<std::int64_t> b = broadcast_values("right", right, spec.right(), all);
  for (std::size_t k = 0; k < y.size(); ++k)
    y[k] = apply_integer_operator(spec.kind(), y[k], b[k], spec.type());
  return {all, std::move(y)};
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
  if (!is_floating_point(spec.type())) {
    return detail::integer_results(spec, left.template cast<std::int64_t>(),
                                   right.template cast<std::int64_t>())
        .template cast<T>();
  }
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
