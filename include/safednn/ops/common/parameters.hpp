#pragma once

// The parameters that many calls have, with their roles.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

/// The gradient of the forward call's `y`. With `may_be_dx`, the call's result may overwrite it.
inline TensorRef declare_dy(CallDefinition& call, const ResultSpec& spec, bool may_be_dx = false) {
  Parameter dy = call.parameter("dy", Access::read, spec.output_gradient(), "output_gradient");
  dy.may_be_output = may_be_dx;
  return call.result_gradient("y", dy);
}

/// The call's first gradient, which is that of the forward call's operand `of`.
inline TensorRef declare_gradient(CallDefinition& call, const char* name, const char* of,
                                  DataType type, const Layout& layout,
                                  const char* setter = nullptr) {
  Parameter gradient = call.parameter(name, gradient_access(call.accumulates()), layout, setter);
  gradient.type = type;
  return call.operand_gradient(of, gradient);
}

inline TensorRef declare_dx(CallDefinition& call, const UnarySpec& spec) {
  return declare_gradient(call, "dx", "x", spec.type(), spec.input_gradient(), "input_gradient");
}

inline TensorRef declare_d_left(CallDefinition& call, const BinarySpec& spec) {
  return declare_gradient(call, "d_left", "left", spec.left_gradient_type(), spec.left_gradient(),
                          "left_gradient");
}
inline TensorRef declare_d_right(CallDefinition& call, const BinarySpec& spec) {
  return declare_gradient(call, "d_right", "right", spec.right_gradient_type(),
                          spec.right_gradient(), "right_gradient");
}

/// Declares a call's `Saved` of `bytes`, and returns what lays tensors out in it.
inline Arena declare_saved(CallDefinition& call, Access access, std::size_t bytes) {
  constexpr auto alignment = static_cast<std::size_t>(default_alignment);
  Parameter saved{"saved", access, DataType::uint8, {bytes}, alignment};
  saved.role = Role::saved;
  return {call.operand(saved).buffer, alignment};
}

/// Declares one part of a call's `Saved` that is nothing but statistics of this `shape`.
inline TensorRef declare_statistics(CallDefinition& call, Access access, const char* name,
                                    const ResultSpec& spec, const Shape& shape) {
  const DataType type = accumulator_of(spec.type());
  const auto alignment =
      std::clamp<std::size_t>(spec.alignment(), size_of(type), default_alignment);
  Parameter part{name, access, DataType::uint8, {span_bytes(type, shape)}, alignment};
  part.role = Role::saved;
  part.statistics_type = type;
  return {call.operand(part).buffer, type, shape, alignment};
}

inline TensorRef declare_generator(CallDefinition& call) {
  return call.held({"the generator", Access::accumulate, DataType::int64, {2}, 16});
}

/// A route of one call of the descriptor API, which `describe` may refuse, and so may an erratum
/// for its `job`.
inline void add_descriptor_route(CallDefinition& call, std::function<CudnnCall()> describe,
                                 const std::optional<ReductionJob>& job = {}) {
  call.route("cuDNN's descriptor API", [describe = std::move(describe), job](Route& route) {
    if (job) require_sound(route.platform(), *job);
    route.add(descriptor_step(describe()));
  });
}

}  // namespace safednn::detail
