#pragma once

#include <cstddef>
#include <exception>
#include <gsl/util>
#include <initializer_list>
#include <memory>
#include <vector>

#include "safednn/detail/planner/operation_state.hpp"
#include "safednn/detail/planner/saved_parts.hpp"
#include "safednn/planning/operation.hpp"

namespace safednn::detail {

inline Request request_for(const BuildRequest& build) {
  CallList calls;
  build.describe_calls(calls);
  return {build.operation, build.spec, calls.take(), build.policy, build.hints};
}

SAFEDNN_INLINE Report try_planning(const Context& gpu, const BuildRequest& request) {
  const ThreadGuard guard(gpu.state()->user);
  const auto no_thread_is_left = gsl::finally([&] { gpu.state()->kernels.stop_anticipating(); });
  return plan_on(*gpu.state(), request_for(request)).report;
}

SAFEDNN_INLINE Report try_planning(const GpuProfile& profile, const BuildRequest& request) {
  return plan_on(profile, request_for(request)).report;
}

SAFEDNN_INLINE Report report_of(const char* operation, SourceLocation where,
                                FunctionRef<Report()> plan) {
  try {
    return with_error_location(operation, where, plan);
  } catch (const std::exception& error) {
    Report failure;
    failure.error = error.what();
    return failure;
  }
}

SAFEDNN_INLINE Report Operation::explain() const { return state().report(); }

SAFEDNN_INLINE std::size_t Operation::workspace_bytes() const { return state().workspace_bytes(); }

SAFEDNN_INLINE Operation::Operation(const Context& gpu, const BuildRequest& request)
    : state_(std::make_shared<OperationState>(
          gpu.state(), request_for(request),
          [&](const Request& one) { return plan_on(*gpu.state(), one); })) {}

SAFEDNN_INLINE Report Operation::verify_calls(FunctionRef<void(CallList&)> describe_calls) const {
  CallList list;
  describe_calls(list);
  const std::vector<CallDefinition> calls = list.take();
  const OperationState& own = state();
  return verified(own.context(), own.report(), [&](std::size_t i) {
    return Verifier(own.context(), Verifier::Extent::whole)
        .check(calls.at(i), own.plan(i), own.report().plans[i], own.report().policy);
  });
}

SAFEDNN_INLINE const char* Operation::name() const { return state().name(); }

SAFEDNN_INLINE const Allocator& Operation::allocator() const { return state().context().allocator; }

SAFEDNN_INLINE Allocation Operation::allocate(DataType type, const Layout& layout) const {
  const ThreadGuard guard(state().context().user);
  return {ViewAccess::allocate(allocator(), type, layout)};
}

SAFEDNN_INLINE std::size_t Operation::bytes_to_save() const {
  return bytes_for(state().saved_parameters());
}

SAFEDNN_INLINE const SavedParts& Operation::filled_parts(const SavedMemory& saved) const {
  return state().parts_of(saved, /*read=*/true);
}

SAFEDNN_INLINE SavedParts Operation::saved_parts_in(std::initializer_list<AnyView> memory) const {
  return parts_in(state().saved_parameters(), {memory.begin(), memory.size()});
}

SAFEDNN_INLINE void Operation::run(Call call, std::initializer_list<Operands> positional,
                                   const NamedValues& named) const {
  state().run(call, positional, named);
}

}  // namespace safednn::detail
