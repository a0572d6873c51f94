#pragma once

#include "safednn/ops/affine_grid.hpp"
#include "safednn/ops/affine_grid/kernels.hpp"
#include "safednn/ops/affine_grid/reference.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const AffineGridSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef theta = forward.input("theta", spec.input(), "input");
  const TensorRef grid = forward.result("grid", spec.output(), "output");
  if (grid.shape().empty()) {
    add_empty_route(forward, grid);
  } else {
    forward.route("direct", [=](Route& route) {
      route.add(kernel_step("transform", affine_grid_kernel(spec, theta, grid)));
    });
  }

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef d_grid = call.result_gradient(
        "grid", call.parameter("d_grid", Access::read, spec.output_gradient(), "output_gradient"));
    const TensorRef d_theta = declare_gradient(call, "d_theta", "theta", spec.type(),
                                               spec.input_gradient(), "input_gradient");
    if (d_grid.shape().empty()) return add_empty_route(call, d_theta);
    add_row_reduction_route(call, affine_grid_gradient(spec, d_grid, d_theta, call.accumulates()));
  });
}

SAFEDNN_INLINE HostResults on_host(const AffineGridSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const AffineGridSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0]));
}

}  // namespace safednn::detail
