#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/cuda/overwritten.hpp"
#include "safednn/ops/arithmetic.hpp"
#include "safednn/ops/arithmetic/cudnn.hpp"
#include "safednn/ops/arithmetic/reference.hpp"
#include "safednn/ops/common/elementwise.hpp"

namespace safednn::detail {

/// For floats: over the left side `x0`, the right side `x1`, and the output's gradient `x2`. After
/// a reduction that computes in double, a chain's two sides may differ in type.
struct OperatorFormulas {
  const char *result, *left_gradient, *right_gradient;
};

inline const OperatorFormulas& formulas_of(Operator kind) {
  static constexpr std::array<OperatorFormulas, 10> all{{
      {"x0 + x1", "x2", "x2"},
      {"x0 - x1", "x2", "-x2"},
      {"x0 * x1", "x2 * x1", "x2 * x0"},
      {"x0 / x1", "x2 / x1", "-x2 * (x0 / x1) / x1"},
      {"x0 < x1 || x0 != x0 ? x0 : x1", "x0 == x1 ? x2 / 2 : x0 > x1 ? 0 : x2",
       "x0 == x1 ? x2 / 2 : x0 < x1 ? 0 : x2"},
      {"x0 > x1 || x0 != x0 ? x0 : x1", "x0 == x1 ? x2 / 2 : x0 < x1 ? 0 : x2",
       "x0 == x1 ? x2 / 2 : x0 > x1 ? 0 : x2"},
      {"pow(decltype(x0 + x1)(x0), decltype(x0 + x1)(x1))",
       "x1 == 0 ? 0 : x2 * x1 * pow(x0, x1 - 1)",
       "x0 == 0 && x1 >= 0 ? 0 : x2 * pow(x0, x1) * log(x0)"},
      {"[&](auto r) { return r != 0 && (r < 0) != (x1 < 0) ? r + x1 : r; }"
       "(fmod(x0, decltype(x0)(x1)))",
       "x2",
       "[&](auto r) { return x2 * ((r != 0 && (r < 0) != (x1 < 0)) - rint((x0 - r) / x1)); }"
       "(fmod(x0, x1))"},
      {"fmod(x0, decltype(x0)(x1))", "x2", "-x2 * rint((x0 - fmod(x0, x1)) / x1)"},
      {"x0 > 0 ? x0 : x0 * x1", "x0 > 0 ? x2 : x2 * x1", "x0 > 0 ? 0 : x2 * x0"},
  }};
  return all.at(static_cast<std::size_t>(kind));
}

/// None overflows a signed type, divides by zero or shifts too far, all of which C++ leaves open.
inline std::string integer_formula(Operator kind, DataType type,
                                   const std::vector<std::string>& sides) {
  static constexpr std::array<const char*, 15> all{
      "Unsigned(x0) + Unsigned(x1)", "Unsigned(x0) - Unsigned(x1)", "Unsigned(x0) * Unsigned(x1)",
      "x1 == 0 ? 0 : x1 == -1 ? 0 - Unsigned(x0) : Unsigned(x0 / x1)", "x0 < x1 ? x0 : x1",
      "x0 > x1 ? x0 : x1",
      // 1 and -1 are their own reciprocals, and any other truncates to 0.
      ("[](Unsigned y, Unsigned base, Unsigned n) { "
       "for (; n != 0; n /= 2, base *= base) y *= n % 2 != 0 ? base : 1; return y; }"
       "(x1 >= 0 || x0 == 1 || x0 == -1, x0, x1 < 0 ? x1 & 1 : x1)"),
      ("[&](auto r) { return r != 0 && (r < 0) != (x1 < 0) ? r + x1 : r; }"
       "(x1 == 0 || x1 == -1 ? 0 : x0 % x1)"),
      "x1 == 0 || x1 == -1 ? 0 : x0 % x1",
      nullptr,  // prelu
      "x0 & x1", "x0 | x1", "x0 ^ x1", "Unsigned(x1) < 8 * sizeof x0 ? Unsigned(x0) << x1 : 0",
      "Unsigned(x1) < 8 * sizeof x0 ? x0 >> x1 : x0 < 0 ? -1 : 0"};
  return typed_formula(all.at(static_cast<std::size_t>(kind)), type, type, sides);
}

SAFEDNN_INLINE void describe_calls(const ArithmeticSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef a = forward.input_or_result("left", spec.left(), "left");
  const TensorRef b = forward.input_or_result("right", spec.right(), "right");
  const TensorRef y = forward.result("y", spec.output(), "output");
  if (!is_floating_point(spec.type()))
    return add_map_route(forward, y, integer_formula(spec.kind(), spec.type(), {"x0", "x1"}),
                         {a, b});

  const OperatorFormulas& formulas = formulas_of(spec.kind());
  add_map_route(forward, y, formulas.result, {a, b});
  add_descriptor_route(forward, [=] { return cudnn_arithmetic(spec.kind(), a, b, y); });

  for (const bool of_left : {true, false}) {
    calls.add_gradient(
        of_left ? Call::backward_left : Call::backward_right, spec, [&](CallDefinition& call) {
          const std::vector inputs{call.input("left", spec.left(), "left"),
                                   call.input("right", spec.right(), "right"),
                                   declare_dy(call, spec)};
          add_broadcast_gradient_route(
              call, of_left ? declare_d_left(call, spec) : declare_d_right(call, spec),
              of_left ? formulas.left_gradient : formulas.right_gradient, inputs);
        });
  }
}

SAFEDNN_INLINE HostResults on_host(const ArithmeticSpec& spec, const HostOperands& given) {
  if (spec.kind() != Operator::remainder && spec.kind() != Operator::fmod)
    return only_result(reference::forward(spec, given[0], given[1]));
  const DataType held = accumulator_of(spec.type());  // A remainder jumps at the last bit.
  return only_result(
      reference::forward(spec, converted(given[0], held), converted(given[1], held)));
}

SAFEDNN_INLINE HostResults training_on_host(const ArithmeticSpec& spec, Call call,
                                            const HostOperands& given) {
  auto both = reference::backward(spec, given[0], given[1], given[2]);
  return only_result(std::move(call == Call::backward_left ? both.left : both.right));
}

SAFEDNN_INLINE void describe_pointwise(const ArithmeticSpec& spec, Pointwise& into) {
  const Operator kind = spec.kind();
  const auto formula = [kind, type = spec.type()](const std::vector<std::string>& x) {
    if (!is_floating_point(type)) return integer_formula(kind, type, x);
    return message("[](auto x0, auto x1) { return ", formulas_of(kind).result, "; }(", x[0], ", ",
                   x[1], ')');
  };
  into = {operator_name(kind), formula, std::nullopt, kind};
}

/// 0 if no gradient needs the operands.
inline Label label_of_results(Operator kind) noexcept {
  const bool is_linear = kind == Operator::add || kind == Operator::subtract;
  return is_linear || !takes_floats(kind) ? 0 : Label{1} << (32 + static_cast<int>(kind));
}

SAFEDNN_INLINE void note_arithmetic(Operator kind, const AnyView& left, const AnyView& right,
                                    const AnyView& y) {
  note_forward(label_of_results(kind), left, y);
  note_forward(label_of_results(kind), right, y);
}

SAFEDNN_INLINE void require_operands_kept(Operator kind, Call call, const AnyView& left,
                                          const AnyView& right) {
  if (!takes_floats(kind)) return;  // It has no gradient, which the call will say.
  const OperatorFormulas& formulas = formulas_of(kind);
  const std::string_view gradient =
      call == Call::backward_left ? formulas.left_gradient : formulas.right_gradient;
  const auto check = [&](const char* name, const char* symbol, const AnyView& operand) {
    const bool is_needed = gradient.find(symbol) != std::string_view::npos;
    require(!is_needed || !was_overwritten(label_of_results(kind), operand), [&] {
      return message(operator_name(kind), ": the gradient needs ", name,
                     ", which a forward call has ",
                     "overwritten with its result. Give that an output of its own.");
    });
  };
  check("left", "x0", left);
  check("right", "x1", right);
}

}  // namespace safednn::detail
