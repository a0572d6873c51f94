#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/local_response/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const LocalResponseSpec& spec, CallList& calls);

HostResults on_host(const LocalResponseSpec& spec, const HostOperands& given);
HostResults training_on_host(const LocalResponseSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned local response normalisation, across channels.
template <class T>
class LocalResponseNorm : public detail::UnaryOperation<T, LocalResponseSpec> {
 public:
  using Arguments = detail::LocalResponseArguments;
  using detail::UnaryOperation<T, LocalResponseSpec>::UnaryOperation;

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> x, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward, {x, dy, dx}, extras);
  }
};

template <class T>
class LocalResponseBuilder
    : public detail::UnaryBuilder<LocalResponseBuilder<T>, LocalResponseNorm<T>> {
  using Arguments = detail::LocalResponseArguments;

 public:
  using detail::UnaryBuilder<LocalResponseBuilder, LocalResponseNorm<T>>::UnaryBuilder;

  /// The channels in a window.
  [[nodiscard]] LocalResponseBuilder size(Integer channels) const {
    return this->with(&Arguments::size, channels);
  }

  /// 1e-4, 0.75 and 1 by default. The offset is PyTorch's `k`, and ONNX's `bias`.
  [[nodiscard]] LocalResponseBuilder alpha(double value) const {
    return this->with(&Arguments::alpha, value);
  }
  [[nodiscard]] LocalResponseBuilder beta(double value) const {
    return this->with(&Arguments::beta, value);
  }
  [[nodiscard]] LocalResponseBuilder offset(double value) const {
    return this->with(&Arguments::offset, value);
  }
};

/// Starts an LRN of (N, C, spatial...). It needs `input()` and `size()`.
template <class T = void>
[[nodiscard]] LocalResponseBuilder<T> local_response_norm(DataType type = data_type_of<T>) {
  return LocalResponseBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/local_response/calls-inl.hpp"
#endif
