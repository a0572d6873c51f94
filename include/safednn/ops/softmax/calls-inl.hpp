#pragma once

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/softmax.hpp"
#include "safednn/ops/softmax/cudnn.hpp"
#include "safednn/ops/softmax/reference.hpp"
#include "safednn/ops/softmax/rows.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const SoftmaxSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input_or_result("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_row_reduction_route(forward, spec.is_log()
                                       ? RowReduction(x.shape(), spec.rows())
                                             .input("x", x)
                                             .total("e", totals::lesser_exponentials, "x")
                                             .value("most", "e.most")
                                             .value("shift", "log1p(e.rest)")
                                             .then(y, "x - most - shift")
                                       : softmax_rows(x, spec.rows()).then(y, softmax_formula));
  add_descriptor_route(
      forward, [=] { return cudnn_softmax(spec, x, y); }, reduction_job(x, spec.rows()));

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef output = call.input("y", spec.output(), "output");
    const TensorRef dy = declare_dy(call, spec, /*may_be_dx=*/true);
    const TensorRef dx = declare_dx(call, spec);
    const bool adds = call.accumulates();
    add_row_reduction_route(
        call, RowReduction(y.shape(), spec.rows())
                  .input("y", output)
                  .input("dy", dy)
                  .total("all", totals::sum, spec.is_log() ? "dy" : "dy * y")
                  .value("pull", "all.value")
                  .then(dx, spec.is_log() ? "dy - quick_exp(y) * pull" : "y * (dy - pull)", adds));
    add_descriptor_route(
        call, [=] { return cudnn_softmax_backward(spec, output, dy, dx, adds); },
        reduction_job(dy, spec.rows()));
  });
}

SAFEDNN_INLINE HostResults on_host(const SoftmaxSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const SoftmaxSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0], given[1]));
}

}  // namespace safednn::detail
