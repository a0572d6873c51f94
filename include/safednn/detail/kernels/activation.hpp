#pragma once

// Activations as expressions for the generic kernels.

#include <cstdint>
#include <cstring>
#include <string>

#include "safednn/core/data_type.hpp"
#include "safednn/core/message.hpp"
#include "safednn/specs/activation.hpp"

namespace safednn::detail {

/// `value` as a double. A decimal literal would round it.
inline std::string exact_literal(double value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return message("__longlong_as_double(", bits, "ull)");
}

/// `formula`, over `x` and the parameter `p`, both of type `R`, applied to `argument`.
inline std::string applied(const char* formula, double parameter, const std::string& argument) {
  return message("[&](auto x) { using R = decltype(x); const R p = R(", exact_literal(parameter),
                 "); return R(", formula, "); }(", argument, ')');
}

/// Every formula passes NaN on.
inline const char* formula_of(Activation::Kind kind) noexcept {
  using Kind = Activation::Kind;
  switch (kind) {
    case Kind::identity: break;
    case Kind::relu: return "x < 0 ? 0 : x";
    case Kind::leaky_relu: return "x < 0 ? p * x : x";
    case Kind::clipped_relu: return "x < 0 ? 0 : x > p ? p : x";
    case Kind::sigmoid: return "reciprocal(1 + exp(-x))";
    case Kind::tanh: return "tanh(x)";
    case Kind::elu: return "x < 0 ? p * expm1(x) : x";
    case Kind::softplus: return "fmax(x, R(0)) + log1p(exp(-fabs(x)))";
    case Kind::gelu: return "x * normal_cdf(x)";
    case Kind::gelu_tanh:
      return "x * reciprocal(1 + exp(R(-1.59576912160573071176) * (x + R(0.044715) * x * x * x)))";
    case Kind::swish: return "x * reciprocal(1 + exp(-x))";
    case Kind::mish:  // tanh(log(1 + e)) is n / (n + 2), for n = e (e + 2).
      return "x > 20 ? x : [&](R e) { return x * (e * (e + 2) * reciprocal(e * (e + 2) + 2)); "
             "}(exp(x))";
  }
  return "x";
}

inline std::string activated(const Activation& activation, const std::string& argument) {
  if (activation.is_identity()) return argument;
  return applied(formula_of(activation.kind()), activation.parameter(), argument);
}

/// The gradient before an activation, from its input `x0` and the gradient `x1` after it.
inline std::string gradient_from_input(const Activation& activation) {
  using Kind = Activation::Kind;
  const auto gradient = [&](const char* formula) {
    return applied(formula, activation.parameter(), "x0");
  };
  // These have `s`, a function of `x` that they need twice.
  const auto with = [&](const char* s, const char* formula) {
    return gradient(message("[&](R s) { return x1 * (", formula, "); }(", s, ')').c_str());
  };
  const char* const sigmoid = formula_of(Kind::sigmoid);
  switch (activation.kind()) {
    case Kind::identity: break;
    case Kind::relu: return gradient("x > 0 ? x1 : 0");
    case Kind::leaky_relu: return gradient("x > 0 ? x1 : p * x1");
    case Kind::clipped_relu: return gradient("x > 0 && x < p ? x1 : 0");
    case Kind::sigmoid: return with(sigmoid, "s * (1 - s)");
    case Kind::tanh: return with("tanh(x)", "1 - s * s");
    case Kind::elu: return gradient("x > 0 ? x1 : x1 * p * exp(x)");
    case Kind::softplus: return with(sigmoid, "s");
    case Kind::gelu:
      return gradient("x1 * (normal_cdf(x) + x * exp(-x * x / 2) * R(0.39894228040143267794))");
    case Kind::gelu_tanh:
      return with(
          "logistic(x * fma(x * x, R(0.044715 * 1.59576912160573071176), "
          "R(1.59576912160573071176)))",
          "s * (1 - s) == 0 ? s : "  // Where the square of x may overflow.
          "fma(s * (1 - s), x * fma(x * x, R(3 * 0.044715 * 1.59576912160573071176), "
          "R(1.59576912160573071176)), s)");
    case Kind::swish: return with(sigmoid, "s * (1 + x * (1 - s))");
    case Kind::mish: return with("tanh(log1p(exp(x)))", "s + x * (1 - s * s) / (1 + exp(-x))");
  }
  return "x1";
}

/// The gradient before a monotonic activation, from its result `x0` and the gradient `x1` there.
inline std::string gradient_from_result(const Activation& activation, DataType type) {
  using Kind = Activation::Kind;
  const auto gradient = [&](const char* formula) {
    return applied(formula, activation.parameter(), "x0");
  };
  switch (activation.kind()) {
    case Kind::relu: return gradient("x > 0 ? x1 : 0");
    case Kind::leaky_relu: return gradient("x > 0 ? x1 : p * x1");
    case Kind::clipped_relu:  // A clipped result is the ceiling as its type rounds it.
      return gradient(message("x > 0 && x < widen(narrow<", type, ">(p)) ? x1 : 0").c_str());
    case Kind::sigmoid: return gradient("x1 * x * (1 - x)");
    case Kind::tanh: return gradient("x1 * (1 - x * x)");
    case Kind::elu: return gradient("x > 0 ? x1 : x1 * (x + p)");
    case Kind::softplus: return gradient("-x1 * expm1(-x)");
    default: return "x1";
  }
}

}  // namespace safednn::detail
