#pragma once

#include <vector>

#include "safednn/ops/batch_norm_folding/spec.hpp"
#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn {
namespace detail {

inline std::vector<CallDefinition> folding_calls(const BatchNormFoldingSpec& spec) {
  CallList calls(spec);
  CallDefinition& call = calls.add("forward");
  const auto grouped = [&](const TensorRef& tensor) {
    return tensor.as(spec.grouped(tensor.layout));
  };
  const Shape channels = spec.grouped_channels();
  const TensorRef w = grouped(call.input_or_result("w", spec.filter(), "filter"));
  const TensorRef new_w = grouped(call.result("the new filter", spec.output(), "output"));
  const TensorRef new_bias = call.result("the new bias", spec.channels()).as(channels);
  RowReduction reduction(w.shape(), channels);
  reduction.input("w", w).real("epsilon", spec.epsilon());
  for (const char* const name : {"scale", "bias", "running_mean", "running_variance"})
    reduction.input(name, call.operand({name, Access::read, accumulator_of(spec.type()),
                                        spec.channels(), spec.alignment()})
                              .as(channels));
  spec.has_filter_bias()
      ? reduction.input("filter_bias", call.input("filter_bias", spec.channels()).as(channels))
      : reduction.real("filter_bias", 0);
  reduction.value("factor", "scale / sqrt(running_variance + epsilon)");
  add_row_reduction_route(call,
                          reduction.result(new_bias, "(filter_bias - running_mean) * factor + bias")
                              .then(new_w, "w * factor"));
  return calls.take();
}

}  // namespace detail

/// A planned folding of an inference batch norm into the layer before it.
template <class T>
class BatchNormFolding : public detail::TypedOperation<T, BatchNormFoldingSpec> {
 public:
  using Arguments = detail::FoldingArguments;
  using detail::TypedOperation<T, BatchNormFoldingSpec>::TypedOperation;
  static constexpr auto calls_of = detail::folding_calls;

  /// `extras` has the norm's four named operands, and `sd::filter_bias` if the builder had it.
  /// `new_w` may be `w`.
  void forward(Input<T> w, Output<T> new_w, Output<T> new_bias,
               const Extras<Accumulator<T>>& extras) const {
    this->run(0, {&w.get(), &new_w.get(), &new_bias.get()}, extras);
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

  /// The norm's: 1e-5 unless told.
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

}  // namespace safednn
