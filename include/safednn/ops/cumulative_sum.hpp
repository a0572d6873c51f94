#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/cumulative_sum/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const CumulativeSumSpec& spec, CallList& calls);

HostResults on_host(const CumulativeSumSpec& spec, const HostOperands& given);
HostResults training_on_host(const CumulativeSumSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned cumulative sum.
template <class T>
class CumulativeSum : public detail::OperationOn<CumulativeSumSpec> {
 public:
  using Arguments = detail::CumulativeSumArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return new_output<T>(spec().type(), [&](Tensor<T>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    run(detail::Call::forward, {x, y}, extras);
  }

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    run(detail::Call::backward, {dy, dx}, extras);
  }
};

template <class T>
class CumulativeSumBuilder
    : public detail::UnaryBuilder<CumulativeSumBuilder<T>, CumulativeSum<T>> {
  using Arguments = detail::CumulativeSumArguments;

 public:
  using detail::UnaryBuilder<CumulativeSumBuilder, CumulativeSum<T>>::UnaryBuilder;

  /// A negative one counts from the end.
  [[nodiscard]] CumulativeSumBuilder axis(Integer which) const {
    return this->with(&Arguments::axis, +which);
  }

  /// Each sum leaves its own element out, so the first is 0.
  [[nodiscard]] CumulativeSumBuilder exclusive(bool on = true) const {
    return this->with(&Arguments::exclusive, on);
  }

  /// The sums start at the end of the axis.
  [[nodiscard]] CumulativeSumBuilder reverse(bool on = true) const {
    return this->with(&Arguments::reverse, on);
  }
};

/// Starts a cumulative sum, in any element type. It needs `input()` and `axis()`.
template <class T = void>
[[nodiscard]] CumulativeSumBuilder<T> cumulative_sum(DataType type = data_type_of<T>) {
  return CumulativeSumBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/cumulative_sum/calls-inl.hpp"
#endif
