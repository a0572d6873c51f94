#pragma once

#include <type_traits>

#include "safednn/ops/common/loss_builder.hpp"
#include "safednn/ops/elementwise_loss/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ElementwiseLossSpec& spec, CallList& calls);

void bind_operands(ElementwiseLossArguments& arguments, const GivenOperands& given);

HostResults on_host(const ElementwiseLossSpec& spec, const HostOperands& given);
HostResults training_on_host(const ElementwiseLossSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned loss of each element against its target. The loss of a 16-bit input is a float.
template <class T>
class ElementwiseLoss : public detail::LossOperation<T, ElementwiseLossSpec> {
 public:
  using Arguments = detail::ElementwiseLossArguments;
  using detail::LossOperation<T, ElementwiseLossSpec>::LossOperation;
};

template <class T>
class ElementwiseLossBuilder
    : public detail::LossBuilder<ElementwiseLossBuilder<T>, ElementwiseLoss<T>> {
  using Base = detail::LossBuilder<ElementwiseLossBuilder, ElementwiseLoss<T>>;

 public:
  using Base::Base;

  /// Needed only if it has other strides or another type than the input, as `target<uint8_t>(...)`.
  template <class Target = void>
  [[nodiscard]] ElementwiseLossBuilder target(const Layout& layout) const {
    if constexpr (std::is_void_v<Target>) {
      return target(layout, this->type());
    } else {
      return target(layout, data_type_of<Target>);
    }
  }
  [[nodiscard]] ElementwiseLossBuilder target(const Layout& layout, DataType type) const {
    return labels(layout, type);
  }

 private:
  using Base::labels;
};

/// Starts a mean squared error. It needs `input()`.
template <class T = void>
[[nodiscard]] ElementwiseLossBuilder<T> mse_loss(DataType type = data_type_of<T>) {
  return ElementwiseLossBuilder<T>(type);
}

/// Starts a binary cross-entropy on logits: it applies the sigmoid itself. It needs `input()`.
template <class T = void>
[[nodiscard]] ElementwiseLossBuilder<T> binary_cross_entropy(DataType type = data_type_of<T>) {
  return detail::builder_with<ElementwiseLossBuilder<T>>(
      type, &detail::ElementwiseLossArguments::kind, ElementLoss::binary_cross_entropy);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/elementwise_loss/calls-inl.hpp"
#endif
