#pragma once

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/reduction/spec.hpp"

namespace safednn {
namespace detail {

inline bool is_linear(Reducer kind) noexcept {
  return kind == Reducer::sum || kind == Reducer::mean;
}

void describe_calls(const ReductionSpec& spec, CallList& calls);

HostResults on_host(const ReductionSpec& spec, const HostOperands& given);
HostResults training_on_host(const ReductionSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned reduction. `Out` is `int64_t` for one that gives indices.
template <class T, class Out = T>
class Reduction : public detail::TypedOperation<T, ReductionSpec> {
 public:
  using Arguments = detail::ReductionArguments;
  using detail::TypedOperation<T, ReductionSpec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<Out> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->template new_output<Out>(this->spec().output_type(),
                                          [&](Tensor<Out>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<Out> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {x, y}, extras);
  }

  /// Needs `training()`, and forward's own `y`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> x, Input<T> y, Input<T> dy, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    if (detail::is_linear(this->spec().kind())) return backward(dy, dx, extras);
    this->run(detail::Call::backward, {x, y, dy, dx}, extras);
  }

  /// For a sum or a mean, whose input need not be kept.
  void backward(Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    detail::require(detail::is_linear(this->spec().kind()), [&] {
      return detail::message(
          this->name(),
          ".backward: this gradient depends on the input. Call backward(x, y, dy, dx).");
    });
    this->run(detail::Call::backward, {dy, dx}, extras);
  }
};

template <class T, class Out = T>
class ReductionBuilder : public detail::UnaryBuilder<ReductionBuilder<T, Out>, Reduction<T, Out>> {
  using Base = detail::UnaryBuilder<ReductionBuilder, Reduction<T, Out>>;

 public:
  using Base::Base;

  /// All of them by default. A negative one counts from the end.
  [[nodiscard]] ReductionBuilder axes(const Integers& which) const {
    return this->with(&detail::ReductionArguments::axes, which);
  }

  /// The output keeps the reduced axes, with extent 1.
  [[nodiscard]] ReductionBuilder keep_axes(bool on = true) const {
    return this->with(&detail::ReductionArguments::keep_axes, on);
  }
};

/// Starts a reduction. It needs `input()`.
template <class T = void>
[[nodiscard]] ReductionBuilder<T> reduction(DataType type, Reducer kind) {
  return detail::builder_with<ReductionBuilder<T>>(type, &detail::ReductionArguments::kind, kind);
}
template <class T>
[[nodiscard]] ReductionBuilder<T> reduction(Reducer kind) {
  return reduction<T>(data_type_of<T>, kind);
}

/// Starts a search for the first largest element, or the first NaN.
template <class T = void>
[[nodiscard]] ReductionBuilder<T, std::int64_t> argmax(DataType type = data_type_of<T>) {
  return ReductionBuilder<T, std::int64_t>(type,
                                           {{}, Reducer::maximum, /*locates=*/true, {}, false});
}

/// The same for the smallest.
template <class T = void>
[[nodiscard]] ReductionBuilder<T, std::int64_t> argmin(DataType type = data_type_of<T>) {
  return ReductionBuilder<T, std::int64_t>(type,
                                           {{}, Reducer::minimum, /*locates=*/true, {}, false});
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/reduction/calls-inl.hpp"
#endif
