#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "safednn/detail/onnx/call.hpp"

namespace safednn::detail::onnx {

/// An operand, or the number that it is. Integers stay tensors: they are often sizes, and each
/// number needs a kernel of its own.
class Side {
 public:
  Side(const Call& c, std::size_t i, bool may_be_number = true)
      : symbol_(c[i]),
        number_(may_be_number && is_floating_point(symbol_.type()) ? c.tensor(i).number()
                                                                   : std::nullopt) {}

  [[nodiscard]] bool is_number() const noexcept { return number_.has_value(); }
  operator Term() const noexcept { return number_ ? Term(*number_) : Term(symbol_); }

 private:
  Symbol symbol_;
  std::optional<double> number_;
};

/// `function` of two operands, at least one of which it gets as a symbol.
template <class Function>
Symbol on_sides(const Call& c, std::size_t first, const Function& function) {
  const Side right(c, first + 1);
  return function(Side(c, first, !right.is_number()), right);
}

template <Operator kind>
Results binary(const Call& c) {
  if (!c.has(1)) return c[0];
  Symbol y = on_sides(c, 0, [](const Term& a, const Term& b) { return combine(kind, a, b); });
  for (std::size_t i = 2; i < c.operands.size(); ++i) y = combine(kind, y, Side(c, i));
  return y;
}

template <Relation kind>
Results compared(const Call& c) {
  return boolean(on_sides(c, 0, [](const Term& a, const Term& b) { return relate(kind, a, b); }));
}

template <Function function>
Results mapped(const Call& c) {
  const Symbol x = c[0];
  const bool takes_integers = function == Function::abs || function == Function::negate ||
                              function == Function::sign || function == Function::bitwise_not;
  return evaluate(function, takes_integers ? x : floating(x)).to(x.type());
}

template <Activation (*function)()>
Results activated(const Call& c) {
  const Symbol x = c[0];
  return activate(function(), floating(x)).to(x.type());
}

inline Results raised(const Call& c) {
  const Symbol x = c[0];
  const std::optional<double> exponent = c.tensor(1).number();
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (!is_floating_point(x.type()) && is_floating_point(c[1].type()))
    return power(floating(x), c.as(1, DataType::float64)).to(x.type());
  if (exponent == 0.5) return sqrt(x);
  if (exponent) return power(x, *exponent);
  const DataType wide = is_16_bit_float(x.type()) ? DataType::float32 : x.type();
  return power(x.to(wide), c.as(1, wide)).to(x.type());
}

inline Results clipped(const Call& c) {
  Symbol x = c[0];
  const auto bound = [&](std::size_t i) { return c.has(i) ? c.tensor(i).number() : std::nullopt; };
  if (is_floating_point(x.type()) && bound(1) == 0 && bound(2) > 0 && is_finite(*bound(2)))
    return activate(Activation::clipped_relu(*bound(2)), x);
  if (c.has(1)) x = maximum(x, Side(c, 1));
  return c.has(2) ? minimum(x, Side(c, 2)) : x;
}

inline Results chosen(const Call& c) {
  const Symbol y = on_sides(c, 1, [&](const Term& a, const Term& b) { return where(c[0], a, b); });
  return Tensor{y, std::nullopt, c.tensor(1).is_bool};
}

/// ONNX keeps the low bits of an integer, where a conversion would saturate.
inline Symbol wrapped(const Symbol& x, DataType type) {
  const std::int64_t range = std::int64_t{1} << facts_of(type).bits;
  const std::int64_t half = facts_of(type).kind == TypeKind::signed_integer ? range / 2 : 0;
  return (combine(Operator::bitwise_and, x.to(DataType::int64) + half, range - 1) - half).to(type);
}

inline Tensor cast_to(const Call& c, DataType type, bool is_bool) {
  const Tensor& from = c.tensor(0);
  const Symbol& x = from.symbol;
  if (is_bool) return boolean(from.is_bool ? x : not_equal(x, 0));
  if (x.type() == type || (x.type() == c.lowered && type == DataType::float32)) return {x};
  if (is_16_bit_float(x.type()) && type == DataType::float32)
    return {GraphAccess::converted(x, type)};
  if (is_floating_point(type)) {
    const bool is_small = size_of(x.type()) == 1;
    Tensor y{x.to(is_small && type == DataType::float32 && !from.is_constant ? c.lowered : type)};
    y.is_extreme = !is_small && !is_16_bit_float(x.type());
    return y;
  }
  const bool always_fits =
      is_floating_point(x.type()) || from.is_bool || size_of(x.type()) < size_of(type);
  return {always_fits ? x.to(type) : wrapped(x, type)};
}

inline Results cast(const Call& c) {
  const ElementType to(c.node.integer("to"));
  return cast_to(c, *to.type(), to.is_bool());
}

inline Results cast_like(const Call& c) {
  const DataType type = c.tensor(1).symbol.type();
  return cast_to(c, type == c.lowered ? DataType::float32 : type, c.tensor(1).is_bool);
}

inline Results is_infinite(const Call& c) {
  const bool below = c.node.flag("detect_negative", true),
             above = c.node.flag("detect_positive", true);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (below && above) return boolean(evaluate(Function::is_infinite, c[0]));
  return boolean(below || above ? equal(c[0], above ? infinity : -infinity) : c[0] > infinity);
}

inline Results dropout(const Call& c) {
  require<Unsupported>(!c.has(2) || c.number(2) == 0 || (c.has(1) && c.number(1) == 0), [] {
    return "it is in training mode. Call eval() before you export the model.";
  });
  Results results(c.tensor(0).symbol);
  results.all.push_back(boolean(c.scalar(1, DataType::uint8).broadcast_to(c.shape())));
  return results;
}

inline Symbol hard_sigmoid(const Symbol& x, double slope, double offset) {
  return activate(Activation::clipped_relu(1), x * slope + offset);
}

inline Symbol elu(const Symbol& x, double alpha) {
  if (alpha >= 0) return activate(Activation::elu(alpha), x);
  return where(x < 0, evaluate(Function::expm1, x) * alpha, x);
}

inline Symbol gelu(const Call& c) {
  return activate(
      c.node.text("approximate", "none") == "tanh" ? Activation::gelu_tanh() : Activation::gelu(),
      c[0]);
}

inline Symbol swish(const Call& c) {
  const Symbol x = c[0];
  const double alpha = c.node.real("alpha", 1);
  return alpha == 1 ? activate(Activation::swish(), x) : x * sigmoid(x * alpha);
}

inline std::vector<Rule> elementwise_rules() {
  using C = const Call&;
  using F = Function;
  using R = Results;
  return {
      {"Add", binary<Operator::add>, "ee"},
      {"Sub", binary<Operator::subtract>, "ee"},
      {"Mul", binary<Operator::multiply>, "ee"},
      {"Div", binary<Operator::divide>, "ee", "", Range::bounded},
      {"Mod",
       [](C c) {
         return c.node.flag("fmod") ? binary<Operator::fmod>(c) : binary<Operator::remainder>(c);
       },
       "ee", "fmod", Range::bounded},
      {"Pow", raised, "ee", "", Range::grown},
      {"Sum", binary<Operator::add>, "e*"},
      {"Mean", [](C c) -> R { return binary<Operator::add>(c).all[0].symbol / c.operands.size(); },
       "e*"},
      {"Min", binary<Operator::minimum>, "e*"},
      {"Max", binary<Operator::maximum>, "e*"},
      {"PRelu", binary<Operator::prelu>, "ee"},
      {"Clip", clipped, "eee"},
      {"BitwiseAnd", binary<Operator::bitwise_and>, "ee"},
      {"BitwiseOr", binary<Operator::bitwise_or>, "ee"},
      {"BitwiseXor", binary<Operator::bitwise_xor>, "ee"},
      {"BitwiseNot", mapped<F::bitwise_not>, "e"},
      {"BitShift",
       [](C c) {
         return c.node.text("direction") == "LEFT" ? binary<Operator::shift_left>(c)
                                                   : binary<Operator::shift_right>(c);
       },
       "ee", "direction=LEFT|RIGHT"},

      {"Equal", compared<Relation::equal>, "ee"},
      {"Less", compared<Relation::less>, "ee"},
      {"LessOrEqual", compared<Relation::less_equal>, "ee"},
      {"Greater", compared<Relation::greater>, "ee"},
      {"GreaterOrEqual", compared<Relation::greater_equal>, "ee"},
      {"And", compared<Relation::logical_and>, "ee"},
      {"Or", compared<Relation::logical_or>, "ee"},
      {"Xor", compared<Relation::logical_xor>, "ee"},
      {"Not", [](C c) -> R { return boolean(logical_not(c[0])); }, "e"},
      {"IsNaN", [](C c) -> R { return boolean(evaluate(F::is_nan, c[0])); }, "e"},
      {"IsInf", is_infinite, "e", "detect_negative detect_positive"},
      {"Where", chosen, "eee"},

      {"Abs", mapped<F::abs>, "e"},
      {"Neg", mapped<F::negate>, "e"},
      {"Sign", mapped<F::sign>, "e", "", Range::bounded},
      {"Floor", mapped<F::floor>, "e"},
      {"Ceil", mapped<F::ceil>, "e"},
      {"Round", mapped<F::round>, "e"},
      {"Exp", mapped<F::exp>, "e", "", Range::grown},
      {"Expm1", mapped<F::expm1>, "e", "", Range::grown},
      {"Log", mapped<F::log>, "e", "", Range::bounded},
      {"Log1p", mapped<F::log1p>, "e", "", Range::bounded},
      {"Sqrt", mapped<F::sqrt>, "e", "", Range::bounded},
      {"Reciprocal", mapped<F::reciprocal>, "e", "", Range::grown},
      {"Erf", mapped<F::erf>, "e", "", Range::bounded},
      {"Sin", mapped<F::sin>, "e", "", Range::bounded},
      {"Cos", mapped<F::cos>, "e", "", Range::bounded},
      {"Tan", mapped<F::tan>, "e", "", Range::grown},
      {"Asin", mapped<F::asin>, "e"},
      {"Acos", mapped<F::acos>, "e"},
      {"Atan", mapped<F::atan>, "e", "", Range::bounded},
      {"Sinh", mapped<F::sinh>, "e", "", Range::grown},
      {"Cosh", mapped<F::cosh>, "e", "", Range::grown},
      {"Asinh", mapped<F::asinh>, "e", "", Range::bounded},
      {"Acosh", mapped<F::acosh>, "e", "", Range::bounded},
      {"Atanh", mapped<F::atanh>, "e"},

      {"Relu", activated<Activation::relu>, "e"},
      {"Sigmoid", activated<Activation::sigmoid>, "e", "", Range::bounded},
      {"Tanh", activated<Activation::tanh>, "e", "", Range::bounded},
      {"Softplus", activated<Activation::softplus>, "e"},
      {"Mish", activated<Activation::mish>, "e"},
      {"Gelu", [](C c) -> R { return gelu(c); }, "e", "approximate=none|tanh"},
      {"GeGLU", [](C c) -> R { return gelu(c) * c[1]; }, "ee", "approximate=none|tanh"},
      {"Swish", [](C c) -> R { return swish(c); }, "e", "alpha"},
      {"SwiGLU", [](C c) -> R { return swish(c) * c[1]; }, "ee", "alpha"},
      {"LeakyRelu",
       [](C c) -> R {
         const double slope = c.node.real("alpha", 0.01F);
         return slope >= 0 ? activate(Activation::leaky_relu(slope), c[0]) : prelu(c[0], slope);
       },
       "e", "alpha"},
      {"Elu", [](C c) -> R { return elu(c[0], c.node.real("alpha", 1)); }, "e", "alpha"},
      {"Selu",
       [](C c) -> R {
         return elu(c[0], c.node.real("alpha", 1.67326324F)) * c.node.real("gamma", 1.05070099F);
       },
       "e", "alpha gamma"},
      {"Celu",
       [](C c) -> R {
         const Symbol x = c[0];
         const double alpha = c.node.real("alpha", 1);
         return where(x < 0, evaluate(F::expm1, x / alpha) * alpha, x);
       },
       "e", "alpha"},
      {"HardSigmoid",
       [](C c) -> R {
         return hard_sigmoid(c[0], c.node.real("alpha", 0.2F), c.node.real("beta", 0.5));
       },
       "e", "alpha beta", Range::bounded},
      {"HardSwish", [](C c) -> R { return c[0] * hard_sigmoid(c[0], 1.0 / 6, 0.5); }, "e"},
      {"Softsign", [](C c) -> R { return c[0] / (abs(c[0]) + 1); }, "e", "", Range::bounded},
      {"ThresholdedRelu", [](C c) -> R { return where(c[0] > c.node.real("alpha", 1), c[0], 0); },
       "e", "alpha"},
      {"Shrink",
       [](C c) -> R {
         const Symbol x = floating(c[0]);
         const double bound = c.node.real("lambd", 0.5), shift = c.node.real("bias", 0);
         return where(x < -bound, x + shift, where(x > bound, x - shift, 0)).to(c[0].type());
       },
       "e", "bias lambd"},

      {"Cast", cast, "e", "to saturate round_mode"},
      {"CastLike", cast_like, "et", "saturate round_mode"},
      {"Dropout", dropout, "xhh", "ratio seed", Range::kept, 2},
  };
}

}  // namespace safednn::detail::onnx
