#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

/// Collects the calls of an operation, in the order by which it runs them.
class CallList {
 public:
  explicit CallList(const ResultSpec& spec) noexcept : spec_(spec) {}

  /// Valid until the next is added.
  CallDefinition& add(const char* name, Access result = Access::write) {
    return all_.emplace_back(name, spec_.type(), spec_.alignment(), result);
  }

  /// For training: a call that overwrites its result, and its twin that adds to it.
  void add_gradient(const char* name, FunctionRef<void(CallDefinition&)> describe) {
    if (!spec_.trains()) return;
    describe(add(name));
    describe(add(name, Access::accumulate));
  }

  [[nodiscard]] std::vector<CallDefinition> take() noexcept { return std::move(all_); }

 private:
  const ResultSpec& spec_;
  std::vector<CallDefinition> all_;
};

inline TensorRef declare_dy(CallDefinition& call, const ResultSpec& spec) {
  return call.input("dy", spec.output_gradient(), "output_gradient");
}

/// A `dy` that `dx` may overwrite.
inline TensorRef declare_dy_or_dx(CallDefinition& call, const ResultSpec& spec) {
  return call.input_or_result("dy", spec.output_gradient(), "output_gradient");
}

inline TensorRef declare_dx(CallDefinition& call, const UnarySpec& spec) {
  return call.result("dx", spec.input_gradient(), "input_gradient");
}

/// A result that may have another `type` than the operands before it, and is aligned as the first.
inline TensorRef declare_parameter_gradient(CallDefinition& call, const char* name, DataType type,
                                            const Layout& layout, const char* setter = nullptr) {
  return call.operand({name, call.accumulates() ? Access::accumulate : Access::write, type, layout,
                       call.parameters().front().alignment, setter});
}

inline TensorRef declare_d_left(CallDefinition& call, const BinarySpec& spec) {
  return declare_parameter_gradient(call, "d_left", spec.left_gradient_type(), spec.left_gradient(),
                                    "left_gradient");
}

inline TensorRef declare_d_right(CallDefinition& call, const BinarySpec& spec) {
  return declare_parameter_gradient(call, "d_right", spec.right_gradient_type(),
                                    spec.right_gradient(), "right_gradient");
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
