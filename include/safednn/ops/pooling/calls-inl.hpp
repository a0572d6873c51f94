#pragma once

#include <optional>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/pooling.hpp"
#include "safednn/ops/pooling/reference.hpp"
#include "safednn/ops/pooling/routes.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const PoolingSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  add_pooling_routes(forward, spec, x, forward.result("y", spec.output(), "output"));
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    std::optional<TensorRef> input;
    if (spec.mode() == PoolingMode::max) input = call.input("x", spec.input(), "input");
    const TensorRef dy = declare_dy(call, spec);
    add_pooling_backward_routes(call, spec, input, dy, declare_dx(call, spec));
  });
}

SAFEDNN_INLINE HostResults on_host(const PoolingSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const PoolingSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  const auto x = given.named("x").value_or(HostTensor<double>(spec.input().shape()));
  return only_result(reference::backward(spec, x, *given.named("dy")));
}

}  // namespace safednn::detail
