#pragma once

// What the losses share.

#include <cstdint>
#include <string>

#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/specs/loss.hpp"

namespace safednn::detail {

inline Parameter labels_parameter(const LossSpec& spec) {
  return {"labels", Access::read, spec.label_type(), spec.labels(), 1, "labels"};
}

inline TensorRef declare_loss(CallDefinition& call, const LossSpec& spec) {
  return call.operand({"loss", Access::write, spec.output_type(), spec.output(), 1, "output"});
}

/// Completes a row reduction over all the samples, of which those for which `counts` holds make a
/// mean.
inline RowReduction& total_losses(RowReduction& samples, const LossSpec& spec,
                                  const std::string& loss, const std::string& counts,
                                  const TensorRef& output) {
  samples.total("all", totals::sum, loss).total("counted", totals::sum, counts);
  return samples.result(output.as(samples.rows), spec.total() == LossTotal::mean
                                                     ? "all.value / fmax(counted.value, Real(1))"
                                                     : "all.value");
}

/// The labels' type is checked at the call.
template <class T, class Spec>
class LossOperation : public TypedOperation<T, Spec> {
 public:
  using TypedOperation<T, Spec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<Accumulator<T>> operator()(Input<T> x, Input<void> labels,
                                                  const Extras<T>& extras = {}) const {
    auto loss = this->template new_output<Accumulator<T>>(this->spec().output_type());
    forward(x, labels, loss, extras);
    return loss;
  }

  /// Allocates nothing.
  void forward(Input<T> x, Input<void> labels, Output<Accumulator<T>> loss,
               const Extras<T>& extras = {}) const {
    this->run(0, {&x.get(), &labels.get(), &loss.get()}, extras);
  }

  /// Needs `training()`, but no forward call. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> x, Input<void> labels, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    this->require_training("backward");
    this->run(dx.variant_of(1), {&x.get(), &labels.get(), &dx.get()}, extras);
  }
};

template <class Derived, class Built>
class LossBuilder : public UnaryBuilder<Derived, Built> {
 public:
  using UnaryBuilder<Derived, Built>::UnaryBuilder;

  /// Class numbers: `int32_t` unless told, `int64_t` or `uint8_t`.
  template <class Label = std::int32_t>
  [[nodiscard]] Derived labels(const Layout& layout, DataType type = data_type_of<Label>) const {
    return this->with(&LossArguments::labels, layout).with(&LossArguments::label_type, type);
  }

  /// The mean unless told.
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
