#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/indexed_builder.hpp"
#include "safednn/ops/scatter_elements/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ScatterElementsSpec& spec, CallList& calls);

void bind_operands(ScatterElementsArguments& arguments, const GivenOperands& given);

HostResults on_host(const ScatterElementsSpec& spec, const HostOperands& given);

}  // namespace detail

/// A planned scatter. Forward only. The indices' type is checked at the call.
template <class T>
class ScatterElements : public detail::OperationOn<ScatterElementsSpec> {
 public:
  using Arguments = detail::ScatterElementsArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Input<void> indices, Input<T> updates,
                                     const Extras<T>& extras = {}) const {
    return new_output<T>(spec().type(),
                         [&](Tensor<T>& y) { forward(x, indices, updates, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Input<void> indices, Input<T> updates, Output<T> y,
               const Extras<T>& extras = {}) const {
    run(detail::Call::forward, {x, indices, updates, y}, extras);
  }
};

template <class T>
class ScatterElementsBuilder
    : public detail::IndexedBuilder<ScatterElementsBuilder<T>, ScatterElements<T>> {
  using Arguments = detail::ScatterElementsArguments;

 public:
  using detail::IndexedBuilder<ScatterElementsBuilder, ScatterElements<T>>::IndexedBuilder;

  /// Needed only if they are not packed. They have the shape of the indices.
  [[nodiscard]] ScatterElementsBuilder updates(const Layout& layout) const {
    return this->with(&Arguments::updates, layout);
  }

  /// Adds each update to its element, as `torch.scatter_add`. Integers wrap.
  [[nodiscard]] ScatterElementsBuilder add(bool on = true) const {
    return this->with(&Arguments::adds, on);
  }
};

/// Starts a scatter, as `torch.scatter`. Of updates to one element, the last along the axis wins.
/// It needs `input()`, `indices()` and `axis()`.
template <class T = void>
[[nodiscard]] ScatterElementsBuilder<T> scatter_elements(DataType type = data_type_of<T>) {
  return ScatterElementsBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/scatter_elements/calls-inl.hpp"
#endif
