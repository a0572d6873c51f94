#pragma once

#include "safednn/ops/common/resampling_routes.hpp"
#include "safednn/ops/depth_to_space.hpp"
#include "safednn/ops/depth_to_space/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const DepthToSpaceSpec& spec, CallList& calls) {
  // The map kernel comes second: one side of its tiles would be only as long as a block's.
  const auto add_routes = [&](CallDefinition& call, TensorRef from, TensorRef to) {
    if (to.shape().empty()) return add_empty_route(call, to);
    from.layout = spec.in_blocks(from.layout);
    to.layout = spec.in_blocks(to.layout);
    add_resampling_route(call, from, to, [=](const Sequel& sequel) {
      return resampling_kernel({"move_blocks"}, from, to, sequel);
    });
    add_map_route(call, to, "x0", {from});
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  add_routes(forward, x, forward.result("y", spec.output(), "output"));
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec);
    add_routes(call, dy, declare_dx(call, spec));
  });
}

SAFEDNN_INLINE HostResults on_host(const DepthToSpaceSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const DepthToSpaceSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0]));
}

}  // namespace safednn::detail
