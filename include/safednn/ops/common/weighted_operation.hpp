#pragma once

// What a convolution and a linear layer share: their calls, and the setters of what they fuse.

#include <optional>

#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/specs/fusion.hpp"

namespace safednn::detail {

template <class T, class Spec>
class WeightedOperation : public TypedOperation<T, Spec> {
 public:
  using TypedOperation<T, Spec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Input<T> w, const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, w, y, extras); });
  }

  /// Allocates nothing. `extras` has `sd::bias(b)` and `sd::residual(z)` if the builder had them.
  /// The residual may be `y` itself.
  void forward(Input<T> x, Input<T> w, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(Call::forward, {x, w, y}, extras);
  }

  /// With a fused activation, the first step back: from `forward`'s result and its gradient to
  /// the gradient before the activation, which is also the residual's. `dz` may be `dy`. The other
  /// backward calls then take `sd::before_activation(dz)`.
  void backward_activation(Input<T> y, Input<T> dy, Gradient<T> dz,
                           const Extras<T>& extras = {}) const {
    this->require_training("backward_activation");
    require(!this->spec().activation().is_identity(), [&] {
      return message(this->name(), ".backward_activation: there is no activation. Pass dy to ",
                     "the other backward calls as it is.");
    });
    this->run(Call::backward_activation, {y, dy, dz}, extras);
  }

  void backward_data(OutputGradient<T> dy, Input<T> w, Gradient<T> dx,
                     const Extras<T>& extras = {}) const {
    check_gradient("backward_data", dy);
    this->run(Call::backward_data, {dy, w, dx}, extras);
  }

  /// `db` is (K).
  void backward_bias(OutputGradient<T> dy, ParameterGradient<T> db,
                     const Extras<T>& extras = {}) const {
    check_gradient("backward_bias", dy);
    check_type("backward_bias", "db", db.get());
    this->run(Call::backward_bias, {dy, db}, extras);
  }

 protected:
  void weight_gradient(Call call, Input<T> x, const OutputGradient<T>& dy,
                       const ParameterGradient<T>& dw, const Extras<T>& extras) const {
    check_gradient(call_name(call), dy);
    check_type(call_name(call), "dw", dw.get());
    this->run(call, {x, dy, dw}, extras);
  }

 private:
  void check_type(const char* call, const char* name, const AnyView& gradient) const {
    const Spec& spec = this->spec();
    require_gradient_type(this->name(), call, name, gradient, spec.parameter_gradient_type(),
                          spec.type());
  }

  /// The gradient of an activated output has the right shape, and would give wrong values.
  void check_gradient(const char* call, const OutputGradient<T>& dy) const {
    this->require_training(call);
    const Activation& activation = this->spec().activation();
    require(activation.is_identity() || dy.is_marked(), [&] {
      return message(this->name(), '.', call, ": dy has to go back through the fused ", activation,
                     " first. Call backward_activation(y, dy, dz), then pass ",
                     "sd::before_activation(dz).");
    });
  }
};

template <class Derived, class Base>
class FusionBuilder : public Base {
 public:
  using Base::Base;

  /// Each forward call adds an `sd::bias(b)` of shape (K).
  [[nodiscard]] Derived bias(bool on = true) const {
    return this->with(&FusionArguments::bias, on);
  }

  /// Each forward call adds an `sd::residual(z)`, laid out as the output.
  [[nodiscard]] Derived residual(bool on = true) const {
    return this->with(&FusionArguments::residual, on)
        .with(&FusionArguments::residual_layout, std::nullopt);
  }
  /// The same, in a layout of its own.
  [[nodiscard]] Derived residual(const Layout& layout) const {
    return residual().with(&FusionArguments::residual_layout, layout);
  }

  /// In 16 bits, `dw` and `db` are float tensors, which keep what `sd::accumulate` adds to them.
  [[nodiscard]] Derived float_parameter_gradients(bool on = true) const {
    return this->with(&ResultArguments::float_parameter_gradients, on);
  }

  /// Applied last.
  [[nodiscard]] Derived activation(const Activation& function) const {
    return this->with(&FusionArguments::activation, function);
  }
};

}  // namespace safednn::detail
