#pragma once

#include <vector>

#include "safednn/detail/cuda/overwritten.hpp"
#include "safednn/detail/kernels/activation.hpp"
#include "safednn/ops/activation/cudnn.hpp"
#include "safednn/ops/activation/spec.hpp"
#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/result_builder.hpp"

namespace safednn {
namespace detail {

inline std::vector<CallDefinition> activation_calls(const ActivationSpec& spec) {
  const Activation& function = spec.function();
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const TensorRef x = forward.input_or_result("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_map_route(forward, y, activated(function, "x0"), {x});
  add_descriptor_route(forward, [=] { return cudnn_activation(function, x, y); });

  calls.add_gradient("backward", [&](CallDefinition& call) {
    const std::vector inputs{call.input("x", spec.input(), "input"), declare_dy_or_dx(call, spec)};
    add_map_route(call, declare_dx(call, spec), gradient_from_input(function), inputs);
  });
  if (!function.is_monotonic()) return calls.take();
  calls.add_gradient("backward_from_output", [&](CallDefinition& call) {
    const std::vector inputs{call.input("y", spec.output(), "output"),
                             declare_dy_or_dx(call, spec)};
    add_map_route(call, declare_dx(call, spec), gradient_from_result(function, spec.type()),
                  inputs);
  });
  return calls.take();
}

/// 0 if the gradient follows from the function's results by the same formula as from its inputs.
inline Label label_of_results(const Activation& function) {
  using Kind = Activation::Kind;
  const Kind kind = function.kind();
  const bool harmless = kind == Kind::identity || kind == Kind::relu ||
                        (kind == Kind::leaky_relu && function.is_monotonic());
  return harmless ? 0 : Label{1} << static_cast<int>(kind);
}

inline void require_input_kept(const Activation& function, const AnyView& x) {
  require(!was_overwritten(label_of_results(function), x), [&] {
    return message(
        "activation.backward: x holds the result of ", function,
        ", which ran in place, and not its input. ",
        function.is_monotonic() ? "Call backward_from_output(y, dy, dx), or give" : "Give",
        " forward an output of its own.");
  });
}

}  // namespace detail

/// A planned activation. `y` may be `x`, and `dx` may be `dy`.
template <class T>
class ActivationLayer : public detail::UnaryOperation<T, ActivationSpec> {
 public:
  using Arguments = detail::ActivationArguments;
  using detail::UnaryOperation<T, ActivationSpec>::UnaryOperation;
  static constexpr auto calls_of = detail::activation_calls;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(x, y, extras);
    return y;
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(0, {&x.get(), &y.get()}, extras);
    detail::note_forward(detail::label_of_results(this->spec().function()), x.get(), y.get());
  }

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`. Refuses an `x` that the
  /// forward pass overwrote, unless the gradient comes out the same, as a ReLU's does.
  void backward(Input<T> x, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    detail::require_input_kept(this->spec().function(), x.get());
    this->run(dx.variant_of(1), {&x.get(), &dy.get(), &dx.get()}, extras);
  }

  /// The same after a forward pass in place. Refused for gelu, swish and mish.
  void backward_from_output(Input<T> y, Input<T> dy, Gradient<T> dx,
                            const Extras<T>& extras = {}) const {
    this->require_training("backward_from_output");
    detail::require(this->spec().function().is_monotonic(), [&] {
      return detail::message(
          "activation.backward_from_output: the gradient of ", this->spec().function(),
          " does not follow from its result. Keep the input, and call backward(x, dy, dx).");
    });
    this->run(dx.variant_of(3), {&y.get(), &dy.get(), &dx.get()}, extras);
  }
};

template <class T>
class ActivationBuilder : public detail::UnaryBuilder<ActivationBuilder<T>, ActivationLayer<T>> {
 public:
  using detail::UnaryBuilder<ActivationBuilder, ActivationLayer<T>>::UnaryBuilder;
};

/// Starts an activation, of a tensor of any shape. It needs `input()`.
template <class T = void>
[[nodiscard]] ActivationBuilder<T> activation(DataType type, const Activation& function) {
  return detail::builder_with<ActivationBuilder<T>>(type, &detail::ActivationArguments::function,
                                                    function);
}
template <class T>
[[nodiscard]] ActivationBuilder<T> activation(const Activation& function) {
  return activation<T>(data_type_of<T>, function);
}

}  // namespace safednn
