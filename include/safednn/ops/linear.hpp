#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/weighted_operation.hpp"
#include "safednn/ops/linear/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const LinearSpec& spec, CallList& calls);

void bind_operands(LinearArguments& arguments, const GivenOperands& given);

HostResults on_host(const LinearSpec& spec, const HostOperands& given);
HostResults training_on_host(const LinearSpec& spec, Call call, const HostOperands& given);

void add_chain_route(const LinearSpec& spec, CallDefinition& call, const ChainSequel& chain);

}  // namespace detail

/// A planned linear layer. Its calls are a convolution's, with a weight for the filter.
template <class T>
class Linear : public detail::WeightedOperation<T, LinearSpec> {
 public:
  using Arguments = detail::LinearArguments;
  using detail::WeightedOperation<T, LinearSpec>::WeightedOperation;

  void backward_weight(Input<T> x, OutputGradient<T> dy, ParameterGradient<T> dw,
                       const Extras<T>& extras = {}) const {
    this->weight_gradient(detail::Call::backward_weight, x, dy, dw, extras);
  }
};

template <class T>
class LinearBuilder
    : public detail::FusionBuilder<LinearBuilder<T>,
                                   detail::UnaryBuilder<LinearBuilder<T>, Linear<T>>> {
 public:
  using detail::FusionBuilder<LinearBuilder,
                              detail::UnaryBuilder<LinearBuilder, Linear<T>>>::FusionBuilder;

  /// (outputs, inputs).
  [[nodiscard]] LinearBuilder weight(const Layout& layout) const {
    return this->with(&detail::LinearArguments::weight, layout);
  }

  /// Needed only if it is not laid out as the weight is.
  [[nodiscard]] LinearBuilder weight_gradient(const Layout& layout) const {
    return this->with(&detail::LinearArguments::weight_gradient, layout);
  }
};

/// Starts a linear layer on (..., inputs). It needs `input()` and `weight()`.
template <class T = void>
[[nodiscard]] LinearBuilder<T> linear(DataType type = data_type_of<T>) {
  return LinearBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/linear/calls-inl.hpp"
#endif
