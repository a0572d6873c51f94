#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/indexed_builder.hpp"
#include "safednn/ops/gather/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const GatherSpec& spec, CallList& calls);

void bind_operands(GatherArguments& arguments, const GivenOperands& given);

HostResults on_host(const GatherSpec& spec, const HostOperands& given);
HostResults training_on_host(const GatherSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned gather. The indices' type is checked at the call.
template <class T>
class Gather : public detail::OperationOn<GatherSpec> {
 public:
  using Arguments = detail::GatherArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Input<void> indices,
                                     const Extras<T>& extras = {}) const {
    return new_output<T>(spec().type(), [&](Tensor<T>& y) { forward(x, indices, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Input<void> indices, Output<T> y, const Extras<T>& extras = {}) const {
    run(detail::Call::forward, {x, indices, y}, extras);
  }

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<void> indices, Input<T> dy, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    run(detail::Call::backward, {indices, dy, dx}, extras);
  }
};

template <class T>
class GatherBuilder : public detail::IndexedBuilder<GatherBuilder<T>, Gather<T>> {
 public:
  using detail::IndexedBuilder<GatherBuilder, Gather<T>>::IndexedBuilder;
};

/// Starts a gather of slices, as NumPy's `take`: the axes of the indices take the place of the
/// input's `axis()`. It needs `input()`, `indices()` and `axis()`.
template <class T = void>
[[nodiscard]] GatherBuilder<T> gather(DataType type = data_type_of<T>) {
  return GatherBuilder<T>(type);
}

/// Starts a gather of elements, as `torch.gather`: the output has the shape of the indices. It
/// needs the same.
template <class T = void>
[[nodiscard]] GatherBuilder<T> gather_elements(DataType type = data_type_of<T>) {
  return detail::builder_with<GatherBuilder<T>>(type, &detail::GatherArguments::selects,
                                                detail::Selects::elements);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/gather/calls-inl.hpp"
#endif
