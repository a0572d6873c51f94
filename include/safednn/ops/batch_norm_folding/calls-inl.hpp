#pragma once

#include "safednn/ops/batch_norm_folding.hpp"
#include "safednn/ops/batch_norm_folding/reference.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const BatchNormFoldingSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::forward, spec);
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
}

SAFEDNN_INLINE void bind_operands(FoldingArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.filter}, "the filter");
  arguments.filter_bias = arguments.filter_bias || given.named("filter_bias") != nullptr;
}

SAFEDNN_INLINE HostResults on_host(const BatchNormFoldingSpec& spec, const HostOperands& given) {
  const auto folded =
      reference::forward(spec, given[0],
                         {given.named("scale"), given.named("bias"), given.named("running_mean"),
                          given.named("running_variance")},
                         given.named("filter_bias"));
  return {folded.filter, folded.bias};
}

}  // namespace safednn::detail
