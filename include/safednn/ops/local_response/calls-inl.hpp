#pragma once

#include <optional>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/local_response.hpp"
#include "safednn/ops/local_response/kernels.hpp"
#include "safednn/ops/local_response/reference.hpp"

namespace safednn::detail {

/// cuDNN's call is no route: a NaN misses some of its windows there, and spoils others.
SAFEDNN_INLINE void describe_calls(const LocalResponseSpec& spec, CallList& calls) {
  const auto add_direct_route = [&](CallDefinition& call, const TensorRef& x,
                                    const std::optional<TensorRef>& dy, const TensorRef& result) {
    if (x.shape().empty()) return add_empty_route(call, result);
    call.route("direct", [=, adds = call.accumulates()](Route& route) {
      route.add(kernel_step(dy ? "backward" : "forward",
                            local_response_kernel(spec, x, dy, result, adds)));
    });
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  add_direct_route(forward, x, std::nullopt, forward.result("y", spec.output(), "output"));
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef input = call.input("x", spec.input(), "input");
    const TensorRef dy = declare_dy(call, spec);
    add_direct_route(call, input, dy, declare_dx(call, spec));
  });
}

SAFEDNN_INLINE HostResults on_host(const LocalResponseSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const LocalResponseSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0], given[1]));
}

}  // namespace safednn::detail
