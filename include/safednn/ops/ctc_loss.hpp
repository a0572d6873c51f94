#pragma once

#include "safednn/ops/common/loss_builder.hpp"
#include "safednn/ops/ctc_loss/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const CtcSpec& spec, CallList& calls);

HostResults on_host(const CtcSpec& spec, const HostOperands& given);
HostResults training_on_host(const CtcSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned CTC loss. Its calls take `{sd::lengths(frames), sd::label_lengths(labels)}`, each with
/// one `int32_t` per sequence, on the device. The gradient is 0 past a sequence's length.
template <class T>
class CtcLoss : public detail::LossOperation<T, CtcSpec> {
 public:
  using Arguments = detail::CtcArguments;
  using detail::LossOperation<T, CtcSpec>::LossOperation;
};

template <class T>
class CtcLossBuilder : public detail::LossBuilder<CtcLossBuilder<T>, CtcLoss<T>> {
 public:
  using detail::LossBuilder<CtcLossBuilder, CtcLoss<T>>::LossBuilder;

  /// Class 0 by default.
  [[nodiscard]] CtcLossBuilder blank(Integer which) const {
    return this->with(&detail::CtcArguments::blank, which);
  }

  /// A sequence whose labels do not fit its frames has a loss of 0, not infinity.
  [[nodiscard]] CtcLossBuilder zero_infinity(bool on = true) const {
    return this->with(&detail::CtcArguments::zero_infinity, on);
  }
};

/// Starts a CTC loss on logits (B, frames, classes). It needs `input()` and `labels()`, (B, L).
template <class T = void>
[[nodiscard]] CtcLossBuilder<T> ctc_loss(DataType type = data_type_of<T>) {
  return CtcLossBuilder<T>(type);
}

/// For a `ctc_loss`: one `int32_t` per sequence.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> label_lengths(const Tensor& tensor) {
  return {"label_lengths", tensor};
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/ctc_loss/calls-inl.hpp"
#endif
