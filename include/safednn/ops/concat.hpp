#pragma once

#include <vector>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/concat/spec.hpp"

namespace safednn {

namespace detail {

void describe_calls(const ConcatSpec& spec, CallList& calls);

void bind_operands(ConcatArguments& arguments, const GivenOperands& given);

HostResults on_host(const ConcatSpec& spec, const HostOperands& given);
HostResults training_on_host(const ConcatSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned concatenation.
template <class T>
class Concat : public detail::OperationOn<ConcatSpec> {
 public:
  using Arguments = detail::ConcatArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(const InputList<T>& inputs,
                                     const Extras<T>& extras = {}) const {
    return new_output<T>(spec().type(), [&](Tensor<T>& y) { forward(inputs, y, extras); });
  }

  /// Allocates nothing.
  void forward(const InputList<T>& inputs, Output<T> y, const Extras<T>& extras = {}) const {
    require_count(detail::Call::forward, "input(s)", inputs, spec().inputs().size());
    run(detail::Call::forward, {inputs, y}, extras);
  }

  /// Needs `training()`. Overwrites the gradient of each input, or adds to each.
  void backward(Input<T> dy, const GradientList<T>& gradients, const Extras<T>& extras = {}) const {
    require_count(detail::Call::backward, "gradient(s)", gradients, spec().inputs().size());
    run(detail::Call::backward, {dy, gradients}, extras);
  }
};

template <class T>
class ConcatBuilder : public detail::ResultBuilder<ConcatBuilder<T>, Concat<T>> {
 public:
  using detail::ResultBuilder<ConcatBuilder, Concat<T>>::ResultBuilder;

  [[nodiscard]] ConcatBuilder inputs(const std::vector<Layout>& layouts) const {
    return this->with(&detail::ConcatArguments::inputs, layouts);
  }

  /// A negative one counts from the end.
  [[nodiscard]] ConcatBuilder axis(Integer which) const {
    return this->with(&detail::ConcatArguments::axis, +which);
  }
};

/// Starts a concatenation, in any element type. It needs `inputs()` and `axis()`.
template <class T = void>
[[nodiscard]] ConcatBuilder<T> concat(DataType type = data_type_of<T>) {
  return ConcatBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/concat/calls-inl.hpp"
#endif
