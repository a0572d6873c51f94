#pragma once

#include "safednn/ops/batch_norm_folding/spec.hpp"
#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/definition.hpp"

namespace safednn {
namespace detail {

void describe_calls(const BatchNormFoldingSpec& spec, CallList& calls);

void bind_operands(FoldingArguments& arguments, const GivenOperands& given);

HostResults on_host(const BatchNormFoldingSpec& spec, const HostOperands& given);

}  // namespace detail

/// A planned folding of an inference batch norm into the layer before it.
template <class T>
class BatchNormFolding : public detail::TypedOperation<T, BatchNormFoldingSpec> {
 public:
  using Arguments = detail::FoldingArguments;
  using detail::TypedOperation<T, BatchNormFoldingSpec>::TypedOperation;

  /// `extras` has the norm's four named operands, and `sd::filter_bias` if the builder had it.
  /// `new_w` may be `w`.
  void forward(Input<T> w, Output<T> new_w, Output<T> new_bias,
               const Extras<Accumulator<T>>& extras) const {
    this->run(detail::Call::forward, {w, new_w, new_bias}, extras);
  }
};

template <class T>
class BatchNormFoldingBuilder
    : public detail::Builder<BatchNormFoldingBuilder<T>, BatchNormFolding<T>> {
  using Arguments = detail::FoldingArguments;

 public:
  using detail::Builder<BatchNormFoldingBuilder, BatchNormFolding<T>>::Builder;

  /// A convolution's, or a linear layer's weight.
  [[nodiscard]] BatchNormFoldingBuilder filter(const Layout& layout) const {
    return this->with(&Arguments::filter, layout);
  }

  /// Needed only if the new filter is to be laid out differently.
  [[nodiscard]] BatchNormFoldingBuilder output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }

  /// The norm's: 1e-5 by default.
  [[nodiscard]] BatchNormFoldingBuilder epsilon(double value) const {
    return this->with(&Arguments::epsilon, value);
  }

  /// The layer has a bias of its own, which the call takes as `sd::filter_bias(b)`.
  [[nodiscard]] BatchNormFoldingBuilder filter_bias(bool on = true) const {
    return this->with(&Arguments::filter_bias, on);
  }

  /// The filter is that of a transposed convolution in so many groups.
  [[nodiscard]] BatchNormFoldingBuilder transposed(Integer groups = 1) const {
    return this->with(&Arguments::transposed_groups, groups);
  }
};

/// Starts a folding. It needs `filter()`.
template <class T = void>
[[nodiscard]] BatchNormFoldingBuilder<T> batch_norm_folding(DataType type = data_type_of<T>) {
  return BatchNormFoldingBuilder<T>(type);
}

/// For a `batch_norm_folding` that was built with `.filter_bias()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> filter_bias(const Tensor& tensor) {
  return {"filter_bias", tensor};
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/batch_norm_folding/calls-inl.hpp"
#endif
