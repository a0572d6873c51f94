#pragma once

// What the calls of the losses share.

#include <optional>
#include <string>

#include "safednn/detail/kernels/row_reduction.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/specs/loss.hpp"

namespace safednn::detail {

inline Parameter labels_parameter(const LossSpec& spec) {
  return {"labels", Access::read, spec.label_type(), spec.labels(), 1, "labels"};
}

inline TensorRef declare_loss(CallDefinition& call, const LossSpec& spec) {
  return call.operand({"loss", Access::write, spec.output_type(), spec.output(), 1, "output"});
}

/// The loss's own gradient, if it has one.
inline std::optional<TensorRef> declare_d_loss(CallDefinition& call, const LossSpec& spec) {
  if (!spec.is_inner()) return std::nullopt;
  return call.result_gradient("loss",
                              {"d_loss", Access::read, spec.output_type(), spec.output(), 1});
}

/// The input, which its gradient may overwrite.
inline Parameter logits_parameter(const CallDefinition& call, const LossSpec& spec) {
  Parameter x = call.parameter("x", Access::read, spec.input(), "input");
  x.may_be_output = call.variant().call != Call::forward && !call.accumulates();
  return x;
}

/// Completes a row reduction over all the samples, of which those for which `counts` holds make a
/// mean.
inline RowReduction& total_losses(RowReduction& samples, const LossSpec& spec,
                                  const std::string& loss, const std::string& counts,
                                  const TensorRef& output) {
  samples.total("all", totals::sum, loss).total("counted", totals::sum, counts);
  return samples.result(output.as(samples.rows), spec.total() == LossTotal::mean
                                                     ? "all.value / fmax(counted.value, Real(1))"
                                                     : "all.value");
}

}  // namespace safednn::detail
