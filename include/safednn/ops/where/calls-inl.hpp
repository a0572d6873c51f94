#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "safednn/ops/common/elementwise.hpp"
#include "safednn/ops/where.hpp"
#include "safednn/ops/where/reference.hpp"

namespace safednn::detail {

/// Both sides are computed first, so a chain has no branch.
inline std::string selected(DataType type, const std::vector<std::string>& operands) {
  return message("[](uint8_t x0, ", accumulator_of(type), " x1, ", accumulator_of(type),
                 " x2) { return x0 != 0 ? x1 : x2; }(", join(operands, ", "), ')');
}

SAFEDNN_INLINE void describe_calls(const WhereSpec& spec, CallList& calls) {
  const auto declare_condition = [&](CallDefinition& call) {
    return declare_booleans(call, spec, "condition", Access::read, spec.condition(), "condition");
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const std::vector operands{declare_condition(forward),
                             forward.input_or_result("left", spec.left(), "left"),
                             forward.input_or_result("right", spec.right(), "right")};
  add_map_route(forward, forward.result("y", spec.output(), "output"),
                selected(spec.type(), {"x0", "x1", "x2"}), operands);

  calls.add_gradient(Call::backward_left, spec, [&](CallDefinition& call) {
    const std::vector inputs{declare_condition(call), declare_dy(call, spec)};
    add_broadcast_gradient_route(call, declare_d_left(call, spec), "x0 != 0 ? x1 : 0", inputs);
  });
  calls.add_gradient(Call::backward_right, spec, [&](CallDefinition& call) {
    const std::vector inputs{declare_condition(call), declare_dy(call, spec)};
    add_broadcast_gradient_route(call, declare_d_right(call, spec), "x0 != 0 ? 0 : x1", inputs);
  });
}

SAFEDNN_INLINE void bind_operands(WhereArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.condition, &arguments.left, &arguments.right},
             "the condition and the two sides");
}

SAFEDNN_INLINE HostResults on_host(const WhereSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0].cast<std::uint8_t>(), given[1], given[2]));
}

SAFEDNN_INLINE HostResults training_on_host(const WhereSpec& spec, Call call,
                                            const HostOperands& given) {
  auto both = reference::backward(spec, given[0].cast<std::uint8_t>(), given[1]);
  return only_result(std::move(call == Call::backward_left ? both.left : both.right));
}

SAFEDNN_INLINE void describe_pointwise(const WhereSpec& spec, Pointwise& into) {
  into = {"where",
          [type = spec.type()](const std::vector<std::string>& x) { return selected(type, x); }};
}

}  // namespace safednn::detail
