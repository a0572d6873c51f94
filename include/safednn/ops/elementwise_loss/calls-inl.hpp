#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "safednn/ops/common/loss_calls.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/elementwise_loss.hpp"
#include "safednn/ops/elementwise_loss/reference.hpp"

namespace safednn::detail {

/// Over the input `x` and the target `t`.
struct LossFormulas {
  const char *loss, *input_gradient, *target_gradient;
};

inline LossFormulas formulas_of(ElementLoss kind) noexcept {
  if (kind == ElementLoss::squared_error)
    return {"(x - Real(t)) * (x - Real(t))", "2 * (x - Real(t))", "2 * (Real(t) - x)"};
  return {"(t == (x > 0) ? 0 : x * ((x > 0) - Real(t))) + log1p(exp(-fabs(x)))",
          "(x > 0) - Real(t) - (x > 0 ? 1 : -1) / (1 + exp(fabs(x)))", "-x"};
}

/// A sum or a mean of the samples is over this many.
inline double divisor_of(const ElementwiseLossSpec& spec) {
  const std::int64_t samples = std::max<std::int64_t>(spec.input().element_count(), 1);
  return spec.total() == LossTotal::mean ? static_cast<double>(samples) : 1;
}

SAFEDNN_INLINE void describe_calls(const ElementwiseLossSpec& spec, CallList& calls) {
  const Shape& all = spec.input().shape();
  const LossFormulas formulas = formulas_of(spec.kind());
  const auto start = [&](CallDefinition& call, const Shape& rows) {
    const TensorRef x = call.operand(logits_parameter(call, spec));
    const bool is_like_x = spec.label_type() == spec.type();
    const TensorRef t = call.operand({"target", Access::read, spec.label_type(), spec.labels(),
                                      is_like_x ? spec.alignment() : 1, "target"});
    return RowReduction(all, rows).input("x", x).input("t", t).real("count", divisor_of(spec));
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const bool each = spec.total() == LossTotal::each;
  RowReduction losses = start(forward, each ? all : Shape(Integers::filled(all.rank(), 1)));
  const TensorRef loss = declare_loss(forward, spec);
  add_row_reduction_route(forward, each ? losses.result(loss, formulas.loss)
                                        : losses.total("all", totals::sum, formulas.loss)
                                              .result(loss.as(losses.rows), "all.value / count"));

  const auto add_backward = [&](CallDefinition& call, bool of_input) {
    RowReduction slopes = start(call, all).real("scale", spec.gradient_scale());
    slopes.input_or("d_loss", declare_d_loss(call, spec), 1);
    const TensorRef gradient = of_input
                                   ? declare_dx(call, spec)
                                   : declare_gradient(call, "d_target", "target", spec.label_type(),
                                                      spec.labels().dense());
    const char* const slope = of_input ? formulas.input_gradient : formulas.target_gradient;
    add_row_reduction_route(
        call, slopes.result(gradient, message("scale * d_loss / count * (", slope, ')'),
                            call.accumulates()));
  };
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) { add_backward(call, true); });
  if (spec.is_inner() && is_floating_point(spec.label_type()))
    add_backward(calls.add(Call::backward_right, spec), false);
}

SAFEDNN_INLINE void bind_operands(ElementwiseLossArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.labels}, "the input and the target");
  arguments.label_type = given[1].type;
}

SAFEDNN_INLINE HostResults on_host(const ElementwiseLossSpec& spec, const HostOperands& given) {
  return only_result(reference::loss(spec, given[0], given[1]).loss);
}

SAFEDNN_INLINE HostResults training_on_host(const ElementwiseLossSpec& spec, Call call,
                                            const HostOperands& given) {
  HostTensor<double> gradient = reference::loss(spec, given[0], given[1]).gradient;
  for (std::size_t k = 0; call == Call::backward_right && k < gradient.values().size(); ++k) {
    double& slope = gradient.values()[k];
    slope = spec.kind() == ElementLoss::squared_error
                ? -slope
                : -given[0].values()[k] * spec.gradient_scale() / divisor_of(spec);
  }
  return only_result(weighted(std::move(gradient), given[2], spec.input().shape()));
}

}  // namespace safednn::detail
