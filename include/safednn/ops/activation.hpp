#pragma once

#include <optional>

#include "safednn/ops/activation/spec.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ActivationSpec& spec, CallList& calls);

void require_input_kept(const Activation& function, const AnyView& x);

HostResults on_host(const ActivationSpec& spec, const HostOperands& given);
HostResults training_on_host(const ActivationSpec& spec, Call call, const HostOperands& given);

void describe_pointwise(const ActivationSpec& spec, Pointwise& into);

/// After a forward call, so that a backward call can tell whether that has overwritten `x`.
void note_activation(const Activation& function, const AnyView& x, const AnyView& y);

}  // namespace detail

/// A planned activation. `y` may be `x`, and `dx` may be `dy`.
template <class T>
class ActivationLayer : public detail::UnaryOperation<T, ActivationSpec> {
 public:
  using Arguments = detail::ActivationArguments;
  using detail::UnaryOperation<T, ActivationSpec>::UnaryOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {x, y}, extras);
    detail::note_activation(this->spec().function(), x.get(), y.get());
  }

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`. Refuses an `x` that the
  /// forward pass overwrote, unless the gradient comes out the same, as a ReLU's does.
  void backward(Input<T> x, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    detail::require_input_kept(this->spec().function(), x.get());
    this->run(detail::Call::backward, {x, dy, dx}, extras);
  }

  /// The same after a forward pass in place. Refused for the two gelus, swish and mish.
  void backward_from_output(Input<T> y, Input<T> dy, Gradient<T> dx,
                            const Extras<T>& extras = {}) const {
    this->require_training("backward_from_output");
    detail::require(this->spec().function().is_monotonic(), [&] {
      return detail::message(
          "activation.backward_from_output: the gradient of ", this->spec().function(),
          " does not follow from its result. Keep the input, and call backward(x, dy, dx).");
    });
    this->run(detail::Call::backward_from_output, {y, dy, dx}, extras);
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

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/activation/calls-inl.hpp"
#endif
