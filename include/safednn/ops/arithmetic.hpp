#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "safednn/detail/cuda/overwritten.hpp"
#include "safednn/ops/arithmetic/cudnn.hpp"
#include "safednn/ops/arithmetic/spec.hpp"
#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn {
namespace detail {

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

inline std::vector<CallDefinition> arithmetic_calls(const ArithmeticSpec& spec) {
  const OperatorFormulas& formulas = formulas_of(spec.kind());
  const Shape& all = spec.output().shape();
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const TensorRef a = forward.input_or_result("left", spec.left(), "left");
  const TensorRef b = forward.input_or_result("right", spec.right(), "right");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_map_route(forward, y, formulas.result, {a, b});
  add_descriptor_route(forward, [=] { return cudnn_arithmetic(spec.kind(), a, b, y); });

  for (const bool of_left : {true, false}) {
    calls.add_gradient(of_left ? "backward_left" : "backward_right", [&](CallDefinition& call) {
      const std::vector inputs{call.input("left", spec.left(), "left"),
                               call.input("right", spec.right(), "right"), declare_dy(call, spec)};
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
  return calls.take();
}

}  // namespace detail

/// A planned operator. `y` may be either operand.
template <class T>
class Arithmetic : public detail::BinaryOperation<T, ArithmeticSpec> {
 public:
  using Arguments = detail::ArithmeticArguments;
  using detail::BinaryOperation<T, ArithmeticSpec>::BinaryOperation;
  static constexpr auto calls_of = detail::arithmetic_calls;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> left, Input<T> right,
                                     const Extras<T>& extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(left, right, y, extras);
    return y;
  }

  /// Allocates nothing.
  void forward(Input<T> left, Input<T> right, Output<T> y, const Extras<T>& extras = {}) const {
    Base::forward(left, right, y, extras);
    detail::note_forward(label(), left.get(), y.get());
    detail::note_forward(label(), right.get(), y.get());
  }

  /// Both refuse an operand that they need, if the forward pass overwrote it.
  void backward_left(Input<T> left, Input<T> right, Input<T> dy, ParameterGradient<T> d_left,
                     const Extras<T>& extras = {}) const {
    require_kept(detail::formulas_of(this->spec().kind()).left_gradient, left, right);
    Base::backward_left(left, right, dy, d_left, extras);
  }
  void backward_right(Input<T> left, Input<T> right, Input<T> dy, ParameterGradient<T> d_right,
                      const Extras<T>& extras = {}) const {
    require_kept(detail::formulas_of(this->spec().kind()).right_gradient, left, right);
    Base::backward_right(left, right, dy, d_right, extras);
  }

 private:
  using Base = detail::BinaryOperation<T, ArithmeticSpec>;

  [[nodiscard]] detail::Label label() const {
    const Operator kind = this->spec().kind();
    const bool is_linear = kind == Operator::add || kind == Operator::subtract;
    return is_linear ? 0 : detail::Label{1} << (32 + static_cast<int>(kind));
  }

  void require_kept(std::string_view gradient, Input<T> left, Input<T> right) const {
    const auto check = [&](const char* name, const char* symbol, const AnyView& operand) {
      const bool is_needed = gradient.find(symbol) != std::string_view::npos;
      detail::require(!is_needed || !detail::was_overwritten(label(), operand), [&] {
        return detail::message(this->name(), ": the gradient needs ", name, ", which a forward ",
                               "call has overwritten with its result. Give that an output of its ",
                               "own.");
      });
    };
    check("left", "x0", left.get());
    check("right", "x1", right.get());
  }
};

template <class T>
class ArithmeticBuilder : public detail::BinaryBuilder<ArithmeticBuilder<T>, Arithmetic<T>> {
 public:
  using detail::BinaryBuilder<ArithmeticBuilder, Arithmetic<T>>::BinaryBuilder;
};

/// Starts an elementwise operator. It needs `left()` and `right()`, which broadcast as in NumPy.
template <class T = void>
[[nodiscard]] ArithmeticBuilder<T> arithmetic(DataType type, Operator kind) {
  return detail::builder_with<ArithmeticBuilder<T>>(type, &detail::ArithmeticArguments::kind, kind);
}
template <class T>
[[nodiscard]] ArithmeticBuilder<T> arithmetic(Operator kind) {
  return arithmetic<T>(data_type_of<T>, kind);
}

}  // namespace safednn
