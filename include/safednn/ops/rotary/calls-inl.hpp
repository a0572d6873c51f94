#pragma once

#include <cstdint>
#include <optional>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/rotary.hpp"
#include "safednn/ops/rotary/kernels.hpp"
#include "safednn/ops/rotary/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const RotarySpec& spec, CallList& calls) {
  const auto add_route = [&](CallDefinition& call, const TensorRef& from, const TensorRef& to) {
    RotaryPass pass{from, to, {}, call.variant().call == Call::backward, call.accumulates()};
    if (const std::optional<Layout>& layout = spec.positions())
      pass.positions =
          call.operand({"positions", Access::read, DataType::int32, *layout, 1, "positions"});
    if (to.shape().empty()) return add_empty_route(call, to);
    call.route("direct", [pass, rotation = spec.rotation()](Route& route) {
      route.add(kernel_step("rotate", rotary_kernel(rotation, pass)));
    });
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input_or_result("x", spec.input(), "input");
  add_route(forward, x, forward.result("y", spec.output(), "output"));

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec, /*may_be_dx=*/!call.accumulates());
    add_route(call, dy, declare_dx(call, spec));
  });
}

SAFEDNN_INLINE void bind_operands(RotaryArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
  if (const auto* const named = given.named("positions")) arguments.positions = named->layout;
}

SAFEDNN_INLINE HostResults on_host(const RotarySpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given.named<std::int32_t>("positions")));
}

SAFEDNN_INLINE HostResults training_on_host(const RotarySpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0], given.named<std::int32_t>("positions")));
}

}  // namespace safednn::detail
