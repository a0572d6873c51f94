#pragma once

#include "safednn/ops/common/resampling_routes.hpp"
#include "safednn/ops/resize.hpp"
#include "safednn/ops/resize/kernels.hpp"
#include "safednn/ops/resize/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const ResizeSpec& spec, CallList& calls) {
  const auto add_route = [&](CallDefinition& call, const TensorRef& from, const TensorRef& to) {
    const bool backward = call.variant().call == Call::backward;
    add_resampling_route(call, from, to, [spec, backward, from, to](const Sequel& sequel) {
      return resize_kernel(spec, backward, from, to, sequel);
    });
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  add_route(forward, x, forward.result("y", spec.output(), "output"));
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec);
    add_route(call, dy, declare_dx(call, spec));
  });
}

SAFEDNN_INLINE HostResults on_host(const ResizeSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const ResizeSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0]));
}

}  // namespace safednn::detail
