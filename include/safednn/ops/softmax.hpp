#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/softmax/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const SoftmaxSpec& spec, CallList& calls);

HostResults on_host(const SoftmaxSpec& spec, const HostOperands& given);
HostResults training_on_host(const SoftmaxSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned softmax or log-softmax. `y` may be `x`.
template <class T>
class Softmax : public detail::UnaryOperation<T, SoftmaxSpec> {
 public:
  using Arguments = detail::SoftmaxArguments;
  using detail::UnaryOperation<T, SoftmaxSpec>::UnaryOperation;

  /// Needs `training()`, and forward's output. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  /// `dx` may be `dy`.
  void backward(Input<T> y, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward, {y, dy, dx}, extras);
  }
};

template <class T>
class SoftmaxBuilder : public detail::UnaryBuilder<SoftmaxBuilder<T>, Softmax<T>> {
 public:
  using detail::UnaryBuilder<SoftmaxBuilder, Softmax<T>>::UnaryBuilder;

  /// The last by default. A negative one counts from the end.
  [[nodiscard]] SoftmaxBuilder axis(Integer which) const {
    return this->with(&detail::SoftmaxArguments::axis, which);
  }
};

/// Starts a softmax. It needs `input()`.
template <class T = void>
[[nodiscard]] SoftmaxBuilder<T> softmax(DataType type = data_type_of<T>) {
  return SoftmaxBuilder<T>(type);
}

/// Starts its logarithm, which is computed directly.
template <class T = void>
[[nodiscard]] SoftmaxBuilder<T> log_softmax(DataType type = data_type_of<T>) {
  return detail::builder_with<SoftmaxBuilder<T>>(type, &detail::SoftmaxArguments::log, true);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/softmax/calls-inl.hpp"
#endif
