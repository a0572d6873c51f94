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
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// Over the left side `x0`, the right side `x1`, and the output's gradient `x2`.
struct OperatorFormulas {
  const char *result, *left_gradient, *right_gradient;
};

inline const OperatorFormulas& formulas_of(Operator kind) {
  static constexpr std::array<OperatorFormulas, 7> all{{
      {"x0 + x1", "x2", "x2"},
      {"x0 - x1", "x2", "-x2"},
      {"x0 * x1", "x2 * x1", "x2 * x0"},
      {"x0 / x1", "x2 / x1", "-x2 * (x0 / x1) / x1"},
      {"x0 < x1 || x0 != x0 ? x0 : x1", "x0 == x1 ? x2 / 2 : x0 > x1 ? 0 : x2",
       "x0 == x1 ? x2 / 2 : x0 < x1 ? 0 : x2"},
      {"x0 > x1 || x0 != x0 ? x0 : x1", "x0 == x1 ? x2 / 2 : x0 < x1 ? 0 : x2",
       "x0 == x1 ? x2 / 2 : x0 > x1 ? 0 : x2"},
      {"pow(x0, x1)", "x1 == 0 ? 0 : x2 * x1 * pow(x0, x1 - 1)",
       "x0 == 0 && x1 >= 0 ? 0 : x2 * pow(x0, x1) * log(x0)"},
  }};
  return all.at(static_cast<std::size_t>(kind));
}

SAFEDNN_INLINE void describe_calls(const ArithmeticSpec& spec, CallList& calls) {
  const OperatorFormulas& formulas = formulas_of(spec.kind());
  const Shape& all = spec.output().shape();
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef a = forward.input_or_result("left", spec.left(), "left");
  const TensorRef b = forward.input_or_result("right", spec.right(), "right");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_map_route(forward, y, formulas.result, {a, b});
  add_descriptor_route(forward, [=] { return cudnn_arithmetic(spec.kind(), a, b, y); });

  for (const bool of_left : {true, false}) {
    calls.add_gradient(
        of_left ? Call::backward_left : Call::backward_right, spec, [&](CallDefinition& call) {
          const std::vector inputs{call.input("left", spec.left(), "left"),
                                   call.input("right", spec.right(), "right"),
                                   declare_dy(call, spec)};
          TensorRef result = of_left ? declare_d_left(call, spec) : declare_d_right(call, spec);
          result = result.as(of_rank(result.layout, all.rank()));
          const char* const formula = of_left ? formulas.left_gradient : formulas.right_gradient;
          if (result.shape() == all) return add_map_route(call, result, formula, inputs);
          add_row_reduction_route(call, RowReduction(all, result.shape())
                                            .input("x2", inputs[2])
                                            .input("x0", inputs[0])
                                            .input("x1", inputs[1])
                                            .total("all", totals::sum, formula)
                                            .result(result, "all.value", call.accumulates()));
        });
  }
}

SAFEDNN_INLINE HostResults on_host(const ArithmeticSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1]));
}

SAFEDNN_INLINE void describe_pointwise(const ArithmeticSpec& spec, Pointwise& into) {
  const Operator kind = spec.kind();
  const auto formula = [=](const std::vector<std::string>& x) {
    return message("[](auto x0, auto x1) { return ", formulas_of(kind).result, "; }(", x[0], ", ",
                   x[1], ')');
  };
  into = {operator_name(kind), formula, std::nullopt, kind};
}

/// 0 if no gradient needs the operands.
inline Label label_of_results(Operator kind) noexcept {
  const bool is_linear = kind == Operator::add || kind == Operator::subtract;
  return is_linear ? 0 : Label{1} << (32 + static_cast<int>(kind));
}

SAFEDNN_INLINE void note_arithmetic(Operator kind, const AnyView& left, const AnyView& right,
                                    const AnyView& y) {
  note_forward(label_of_results(kind), left, y);
  note_forward(label_of_results(kind), right, y);
}

SAFEDNN_INLINE void require_operands_kept(Operator kind, Call call, const AnyView& left,
                                          const AnyView& right) {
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
