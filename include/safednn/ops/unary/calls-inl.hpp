#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/cuda/overwritten.hpp"
#include "safednn/ops/common/elementwise.hpp"
#include "safednn/ops/unary.hpp"
#include "safednn/ops/unary/reference.hpp"

namespace safednn::detail {

/// Over the input `x0`, and the output's gradient `x1`. Null for what the spec refuses.
struct FunctionFormulas {
  const char *of_floats, *gradient, *of_integers = nullptr;
};

inline const FunctionFormulas& formulas_of(Function function) {
  static constexpr std::array<FunctionFormulas, 30> all{{
      {"fabs(x0)", "x1 * ((x0 > 0) - (x0 < 0))", "x0 < 0 ? 0 - Unsigned(x0) : Unsigned(x0)"},
      {"-x0", "-x1", "0 - Unsigned(x0)"},
      {"x0 != x0 ? x0 : (x0 > 0) - (x0 < 0)", "0", "(x0 > 0) - (x0 < 0)"},
      {"floor(x0)", "0", "x0"},
      {"ceil(x0)", "0", "x0"},
      {"rint(x0)", "0", "x0"},
      {"trunc(x0)", "0", "x0"},
      {"exp(x0)", "x1 * exp(x0)"},
      {"expm1(x0)", "x1 * exp(x0)"},
      {"log(x0)", "x1 / x0"},
      {"log1p(x0)", "x1 / (1 + x0)"},
      {"sqrt(x0)", "x1 * rsqrt(x0) / 2"},
      {"rsqrt(x0)", "-x1 * rsqrt(x0) / 2 / x0"},
      {"1 / x0", "-x1 / x0 / x0"},
      {"erf(x0)", "x1 * exp(-x0 * x0) * decltype(x0)(1.12837916709551257390)"},
      {"sin(x0)", "x1 * cos(x0)"},
      {"cos(x0)", "-x1 * sin(x0)"},
      {"tan(x0)", "x1 * (1 + tan(x0) * tan(x0))"},
      {"asin(x0)", "x1 * rsqrt((1 - x0) * (1 + x0))"},
      {"acos(x0)", "-x1 * rsqrt((1 - x0) * (1 + x0))"},
      {"atan(x0)", "x1 / (1 + x0 * x0)"},
      {"sinh(x0)", "x1 * cosh(x0)"},
      {"cosh(x0)", "x1 * sinh(x0)"},
      {"asinh(x0)", "x1 / hypot(x0, decltype(x0)(1))"},
      {"acosh(x0)", "x1 * rsqrt(x0 - 1) * rsqrt(x0 + 1)"},
      {"atanh(x0)", "x1 / ((1 - x0) * (1 + x0))"},
      {nullptr, nullptr, "~x0"},
      {"x0 != x0", nullptr, "0"},
      {"isinf(x0) != 0", nullptr, "0"},
      {"x0 == 0", nullptr, "x0 == 0"},
  }};
  return all.at(static_cast<std::size_t>(function));
}

inline std::string evaluated(const FunctionSpec& spec, const std::string& x) {
  const FunctionFormulas& formulas = formulas_of(spec.function());
  return typed_formula(is_floating_point(spec.type()) ? formulas.of_floats : formulas.of_integers,
                       spec.type(), spec.output_type(), {x});
}

SAFEDNN_INLINE void describe_calls(const FunctionSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input_or_result("x", spec.input(), "input");
  const TensorRef y =
      gives_booleans(spec.function())
          ? declare_booleans(forward, spec, "y", Access::write, spec.output(), "output")
          : forward.result("y", spec.output(), "output");
  add_map_route(forward, y, evaluated(spec, "x0"), {x});

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const std::vector inputs{call.input("x", spec.input(), "input"),
                             declare_dy(call, spec, /*may_be_dx=*/true)};
    add_map_route(call, declare_dx(call, spec),
                  typed_formula(formulas_of(spec.function()).gradient, spec.type(), spec.type(),
                                {"x0", "x1"}),
                  inputs);
  });
}

/// It starts from what a kernel would hold, since a rounding or a test can jump at the last bit.
SAFEDNN_INLINE HostResults on_host(const FunctionSpec& spec, const HostOperands& given) {
  // A step has to fall where it does on the GPU. The rest stay in double, for finite differences.
  const char* const gradient = formulas_of(spec.function()).gradient;
  if (is_floating_point(spec.type()) && gradient != nullptr && gradient != std::string_view("0"))
    return only_result(reference::forward(spec, given[0]));
  return only_result(reference::forward(spec, converted(given[0], accumulator_of(spec.type()))));
}

SAFEDNN_INLINE HostResults training_on_host(const FunctionSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0], given[1]));
}

SAFEDNN_INLINE void describe_pointwise(const FunctionSpec& spec, Pointwise& into) {
  into = {function_name(spec.function()),
          [spec](const std::vector<std::string>& x) { return evaluated(spec, x[0]); }};
}

/// Those below are the activations' and the operators'.
inline constexpr int first_label_of_functions = 32 + static_cast<int>(Operator::bitwise_and);

/// 0 if its gradient does not need x.
inline Label label_of_results(Function function) noexcept {
  if (function == Function::abs) return Label{1} << first_label_of_functions;
  if (takes_integers(function)) return 0;
  const int index = static_cast<int>(function) - static_cast<int>(Function::exp);
  return Label{2} << (first_label_of_functions + index);
}

SAFEDNN_INLINE void note_function(Function function, const AnyView& x, const AnyView& y) {
  const bool in_place = ViewAccess::address(x) == ViewAccess::address(y);
  note_forward(in_place ? ~Label{0} << first_label_of_functions : label_of_results(function), x, y);
}

SAFEDNN_INLINE void require_input_kept(Function function, const AnyView& x) {
  require(!was_overwritten(label_of_results(function), x), [&] {
    return message(function_name(function), ": the gradient needs x, which a forward call has ",
                   "overwritten with its result. Give that an output of its own.");
  });
}

}  // namespace safednn::detail
