#pragma once

// The setters and the named operands that the optimisers share.

#include "safednn/ops/common/builder.hpp"
#include "safednn/specs/optimizer.hpp"

namespace safednn {
namespace detail {

template <class Derived, class Built>
class OptimizerBuilder : public Builder<Derived, Built> {
 public:
  using Builder<Derived, Built>::Builder;

  [[nodiscard]] Derived parameter(const Layout& layout) const {
    return this->with(&OptimizerArguments::parameter, layout);
  }

  /// Needed only if it is not laid out as the parameter is.
  [[nodiscard]] Derived gradient(const Layout& layout) const {
    return this->with(&OptimizerArguments::gradient, layout);
  }

  [[nodiscard]] Derived learning_rate(double rate) const {
    return this->with(&OptimizerArguments::learning_rate, rate)
        .with(&OptimizerArguments::scheduled, false);
  }

  /// Each call takes `sd::learning_rate(scalar)` from the device, so that a graph's replays can
  /// follow a schedule. It is a float unless the parameter is double.
  [[nodiscard]] Derived learning_rate() const {
    return this->with(&OptimizerArguments::scheduled, true);
  }

  [[nodiscard]] Derived weight_decay(double value) const {
    return this->with(&OptimizerArguments::weight_decay, value);
  }

  /// The weight decay applies only to the first `count` elements, of a parameter with one axis.
  [[nodiscard]] Derived decayed(Integer count) const {
    return this->with(&OptimizerArguments::decayed, +count);
  }

  /// Multiplies the gradient first, as to undo a loss's scale or to average a sum over processes.
  [[nodiscard]] Derived gradient_scale(double factor) const {
    return this->with(&OptimizerArguments::gradient_scale, factor);
  }

  /// A gradient whose Euclidean norm is over `limit` counts as if it were scaled down to that.
  [[nodiscard]] Derived clip_norm(double limit) const {
    return this->with(&OptimizerArguments::clip_norm, limit);
  }

  /// Each call writes that norm, from before any clipping, to an `sd::gradient_norm(scalar)`.
  [[nodiscard]] Derived gradient_norm(bool on = true) const {
    return this->with(&OptimizerArguments::reports_norm, on);
  }

  /// Each call takes and updates `sd::loss_scale(pair)`: the factor that the gradient has, and the
  /// steps since that changed. A gradient that is not finite halves it, and skips the step.
  [[nodiscard]] Derived loss_scaling(Integer growth_interval = usual_growth_interval) const {
    return this->with(&OptimizerArguments::growth_interval, +growth_interval);
  }

  /// Each call also writes the new parameter in 16 bits, to an `sd::rounded_copy(tensor)`.
  template <class Copy = void>
  [[nodiscard]] Derived rounded_copy(DataType type = data_type_of<Copy>) const {
    return this->with(&OptimizerArguments::copy_type, type);
  }
};

}  // namespace detail

/// For an optimiser that was built with `.learning_rate()` and no value.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> learning_rate(const Tensor& tensor) {
  return {"learning_rate", tensor};
}

/// For one that was built with `.gradient_norm()`, `.loss_scaling()` or `.rounded_copy()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> gradient_norm(Tensor&& tensor) {
  return {"gradient_norm", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> loss_scale(Tensor&& tensor) {
  return {"loss_scale", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> rounded_copy(Tensor&& tensor) {
  return {"rounded_copy", tensor};
}

}  // namespace safednn
