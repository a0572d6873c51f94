#pragma once

#include "safednn/ops/common/result_builder.hpp"

namespace safednn::detail {

/// A built operation of one input, in any element type that its spec takes. It is linear, so its
/// gradient does not need the input.
template <class T, class Spec>
class ResamplingOperation : public OperationOn<Spec> {
 public:
  using OperationOn<Spec>::OperationOn;
  using value_type = T;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->template new_output<T>(this->spec().type(),
                                        [&](Tensor<T>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(Call::forward, {x, y}, extras);
  }

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->run(Call::backward, {dy, dx}, extras);
  }
};

}  // namespace safednn::detail
