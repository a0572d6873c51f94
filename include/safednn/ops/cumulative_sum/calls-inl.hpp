#pragma once

#include <optional>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/cumulative_sum.hpp"
#include "safednn/ops/cumulative_sum/kernels.hpp"
#include "safednn/ops/cumulative_sum/reference.hpp"

namespace safednn::detail {

inline void add_scan_routes(CallDefinition& call, const Scan& scan) {
  if (scan.y.shape().empty()) return add_empty_route(call, scan.y);
  const ScanKernels kernels(scan);
  if (kernels.best_segments() > 1) {
    call.route("in segments", [=](Route& route) {
      const TensorRef totals = route.scratch(kernels.totals_type(), kernels.totals_shape());
      route.add(kernel_step("totals", kernels.total(totals)));
      route.add(kernel_step("scan", kernels.scan(totals)));
    });
  }
  call.route("direct",
             [=](Route& route) { route.add(kernel_step("scan", kernels.scan(std::nullopt))); });
}

SAFEDNN_INLINE void describe_calls(const CumulativeSumSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_scan_routes(
      forward, {x, y, spec.axis(), spec.is_exclusive(), spec.is_reversed(), /*accumulates=*/false});

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec), dx = declare_dx(call, spec);
    add_scan_routes(
        call, {dy, dx, spec.axis(), spec.is_exclusive(), !spec.is_reversed(), call.accumulates()});
  });
}

SAFEDNN_INLINE HostResults on_host(const CumulativeSumSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const CumulativeSumSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0]));
}

}  // namespace safednn::detail
