#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/ops/activation/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::detail {

inline double activate(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  const double p = activation.parameter();
  const auto softplus = [&] { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); };
  switch (activation.kind()) {
    case Kind::identity: break;
    case Kind::relu: return x < 0 ? 0 : x;
    case Kind::leaky_relu: return x < 0 ? p * x : x;
    case Kind::clipped_relu: return std::clamp(x, 0.0, p);
    case Kind::sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::tanh: return std::tanh(x);
    case Kind::elu: return x < 0 ? p * std::expm1(x) : x;
    case Kind::softplus: return softplus();
    case Kind::gelu: return x * std::erfc(-x / std::sqrt(2.0)) / 2;
    case Kind::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::acos(-1.0)) * (x + 0.044715 * x * x * x))) / 2;
    case Kind::swish: return x / (1 + std::exp(-x));
    case Kind::mish: return x * std::tanh(softplus());
  }
  return x;
}

/// The derivative of a monotonic activation where its result is `y`.
inline double slope_at_result(const Activation& activation, double y) {
  using Kind = Activation::Kind;
  const double p = activation.parameter();
  switch (activation.kind()) {
    case Kind::relu: return y > 0 ? 1 : 0;
    case Kind::leaky_relu: return y > 0 ? 1 : p;
    case Kind::clipped_relu: return y > 0 && y < p ? 1 : 0;
    case Kind::sigmoid: return y * (1 - y);
    case Kind::tanh: return 1 - y * y;
    case Kind::elu: return y > 0 ? 1 : y + p;
    case Kind::softplus: return -std::expm1(-y);
    default: return 1;
  }
}

inline double slope_at(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  const double root = std::sqrt(2 / std::acos(-1.0));
  const double sigmoid = activate(Activation::sigmoid(), x);
  const auto through_tanh = [](double inner, double by) {
    return (1 - std::pow(std::tanh(inner), 2)) * by;
  };
  const double cubic = root * (x + 0.044715 * x * x * x);
  const double softplus = activate(Activation::softplus(), x);
  switch (activation.kind()) {
    case Kind::gelu: return (std::erfc(-x / std::sqrt(2.0)) + x * root * std::exp(-x * x / 2)) / 2;
    case Kind::gelu_tanh:
      return (1 + std::tanh(cubic) + x * through_tanh(cubic, root * (1 + 3 * 0.044715 * x * x))) /
             2;
    case Kind::swish: return sigmoid * (1 + x * (1 - sigmoid));
    case Kind::mish: return std::tanh(softplus) + x * through_tanh(softplus, sigmoid);
    default: return slope_at_result(activation, activate(activation, x));
  }
}

}  // namespace safednn::detail

namespace safednn::reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const ActivationSpec& spec, const HostTensor<T>& input) {
  std::vector<double> y = detail::exact_values("input", input, spec.input());
  for (double& value : y) value = detail::activate(spec.function(), value);
  return detail::rounded<T>(spec.output(), std::move(y));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const ActivationSpec& spec, const HostTensor<T>& input,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  std::vector<double> d = detail::exact_values("output gradient", output_gradient, spec.output());
  for (std::size_t k = 0; k < d.size(); ++k) d[k] *= detail::slope_at(spec.function(), x[k]);
  return detail::rounded<T>(spec.input(), std::move(d));
}

}  // namespace safednn::reference
