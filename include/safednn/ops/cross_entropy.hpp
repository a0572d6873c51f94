#pragma once

#include "safednn/ops/common/loss_builder.hpp"
#include "safednn/ops/cross_entropy/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const CrossEntropySpec& spec, CallList& calls);

HostResults on_host(const CrossEntropySpec& spec, const HostOperands& given);
HostResults training_on_host(const CrossEntropySpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned softmax cross-entropy. The loss of 16-bit logits is a float.
template <class T>
class CrossEntropy : public detail::LossOperation<T, CrossEntropySpec> {
 public:
  using Arguments = detail::CrossEntropyArguments;
  using detail::LossOperation<T, CrossEntropySpec>::LossOperation;
};

template <class T>
class CrossEntropyBuilder : public detail::LossBuilder<CrossEntropyBuilder<T>, CrossEntropy<T>> {
  using Arguments = detail::CrossEntropyArguments;

 public:
  using detail::LossBuilder<CrossEntropyBuilder, CrossEntropy<T>>::LossBuilder;

  /// That of the classes: 1 by default, as in PyTorch. A negative one counts from the end.
  [[nodiscard]] CrossEntropyBuilder axis(Integer which) const {
    return this->with(&Arguments::axis, which);
  }

  /// Samples with this label have no loss, and do not count in the mean.
  [[nodiscard]] CrossEntropyBuilder ignore_label(Integer label) const {
    return this->with(&Arguments::ignored_label, label);
  }

  /// The share of each target that is spread evenly over all the classes.
  [[nodiscard]] CrossEntropyBuilder label_smoothing(double share) const {
    return this->with(&Arguments::smoothing, share);
  }
};

/// Starts a cross-entropy on logits. It needs `input()` and `labels()`.
template <class T = void>
[[nodiscard]] CrossEntropyBuilder<T> cross_entropy(DataType type = data_type_of<T>) {
  return CrossEntropyBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/cross_entropy/calls-inl.hpp"
#endif
