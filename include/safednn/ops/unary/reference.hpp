#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/ops/unary/spec.hpp"
#include "safednn/reference/integers.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

struct ValueAndSlope {
  double value, slope;
};

inline ValueAndSlope apply_function(Function function, double x) {
  constexpr double two_over_root_pi = 1.12837916709551257390;
  const double sign = x > 0 ? 1 : x < 0 ? -1 : 0;
  switch (function) {
    case Function::abs: return {std::abs(x), sign};
    case Function::negate: return {-x, -1};
    case Function::sign: return {is_nan(x) ? x : sign, 0};
    case Function::floor: return {std::floor(x), 0};
    case Function::ceil: return {std::ceil(x), 0};
    case Function::round: return {std::nearbyint(x), 0};
    case Function::trunc: return {std::trunc(x), 0};
    case Function::exp: return {std::exp(x), std::exp(x)};
    case Function::expm1: return {std::expm1(x), std::exp(x)};
    case Function::log: return {std::log(x), 1 / x};
    case Function::log1p: return {std::log1p(x), 1 / (1 + x)};
    case Function::sqrt: return {std::sqrt(x), 0.5 / std::sqrt(x)};
    case Function::rsqrt: return {1 / std::sqrt(x), -0.5 / std::sqrt(x) / x};
    case Function::reciprocal: return {1 / x, -1 / x / x};
    case Function::erf: return {std::erf(x), two_over_root_pi * std::exp(-x * x)};
    case Function::sin: return {std::sin(x), std::cos(x)};
    case Function::cos: return {std::cos(x), -std::sin(x)};
    case Function::tan: return {std::tan(x), 1 / std::cos(x) / std::cos(x)};
    case Function::asin: return {std::asin(x), 1 / std::sqrt((1 - x) * (1 + x))};
    case Function::acos: return {std::acos(x), -1 / std::sqrt((1 - x) * (1 + x))};
    case Function::atan: return {std::atan(x), 1 / (1 + x * x)};
    case Function::sinh: return {std::sinh(x), std::cosh(x)};
    case Function::cosh: return {std::cosh(x), std::sinh(x)};
    case Function::asinh: return {std::asinh(x), 1 / std::hypot(x, 1.0)};
    case Function::acosh: return {std::acosh(x), 1 / std::sqrt(x - 1) / std::sqrt(x + 1)};
    case Function::atanh: return {std::atanh(x), 1 / ((1 - x) * (1 + x))};
    case Function::is_nan: return {is_nan(x) ? 1.0 : 0.0, 0};
    case Function::is_infinite: return {is_infinite(x) ? 1.0 : 0.0, 0};
    default: return {!is_nan(x) && x == 0 ? 1.0 : 0.0, 0};  // logical_not
  }
}

inline std::int64_t apply_integer_function(Function function, std::int64_t x, DataType type) {
  const auto bits = static_cast<std::uint64_t>(x);
  switch (function) {
    case Function::abs: return wrapped(x < 0 ? 0 - bits : bits, type);
    case Function::negate: return wrapped(0 - bits, type);
    case Function::sign: return x > 0 ? 1 : x < 0 ? -1 : 0;
    case Function::bitwise_not: return wrapped(~bits, type);
    case Function::is_nan:
    case Function::is_infinite: return 0;
    case Function::logical_not: return x == 0 ? 1 : 0;
    default: return x;  // A rounding.
  }
}

}  // namespace detail

namespace reference {

/// A boolean result is the 0 or the 1 of `T`.
template <class T>
[[nodiscard]] HostTensor<T> forward(const FunctionSpec& spec, const HostTensor<T>& input) {
  detail::require_shape("input", input.shape(), spec.input());
  if (is_floating_point(spec.type())) {
    HostTensor<double> y = input.template cast<double>();
    for (double& value : y.values()) value = detail::apply_function(spec.function(), value).value;
    return y.cast<T>();
  }
  HostTensor<std::int64_t> y = input.template cast<std::int64_t>();
  for (std::int64_t& value : y.values())
    value = detail::apply_integer_function(spec.function(), value, spec.type());
  return y.cast<T>();
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const FunctionSpec& spec, const HostTensor<T>& input,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  std::vector<double> dx = detail::exact_values("output gradient", output_gradient, spec.output());
  for (std::size_t k = 0; k < dx.size(); ++k)
    dx[k] *= detail::apply_function(spec.function(), x[k]).slope;
  return detail::rounded<T>(spec.input(), std::move(dx));
}

}  // namespace reference
}  // namespace safednn
