#pragma once

// What the losses share.

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/specs/loss.hpp"

namespace safednn::detail {

inline void bind_operands(LossArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.labels}, "the logits and the labels");
  arguments.label_type = given[1].type;
}

/// The labels' type is checked at the call.
template <class T, class Spec>
class LossOperation : public TypedOperation<T, Spec> {
 public:
  using TypedOperation<T, Spec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<Accumulator<T>> operator()(Input<T> x, Input<void> labels,
                                                  const Extras<T>& extras = {}) const {
    return this->template new_output<Accumulator<T>>(
        this->spec().output_type(),
        [&](Tensor<Accumulator<T>>& loss) { forward(x, labels, loss, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Input<void> labels, Output<Accumulator<T>> loss,
               const Extras<T>& extras = {}) const {
    this->run(Call::forward, {x, labels, loss}, extras);
  }

  /// Needs `training()`, but no forward call. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> x, Input<void> labels, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    this->run(Call::backward, {x, labels, dx}, extras);
  }
};

template <class Derived, class Built>
class LossBuilder : public UnaryBuilder<Derived, Built> {
 public:
  using UnaryBuilder<Derived, Built>::UnaryBuilder;

  /// Class numbers: `int32_t` by default, `int64_t` or `uint8_t`.
  template <class Label = std::int32_t>
  [[nodiscard]] Derived labels(const Layout& layout, DataType type = data_type_of<Label>) const {
    return this->with(&LossArguments::labels, layout).with(&LossArguments::label_type, type);
  }

  /// The mean by default.
  [[nodiscard]] Derived total(LossTotal how) const {
    return this->with(&LossArguments::total, how);
  }

  /// Multiplies the gradient, as to keep it from underflowing in half.
  [[nodiscard]] Derived gradient_scale(double factor) const {
    return this->with(&LossArguments::gradient_scale, factor);
  }

 private:
  using UnaryBuilder<Derived, Built>::output_gradient;  // A loss is where gradients start.
};

}  // namespace safednn::detail
