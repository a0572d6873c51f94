#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "safednn/planning/context.hpp"
#include "safednn/planning/planner.hpp"
#include "safednn/planning/stopwatch.hpp"

namespace safednn::detail {

/// Everything that a spec asks of the planner.
struct Request {
  const char* operation;
  std::string description;
  std::vector<Problem> calls;
  Policy policy;
};

/// The plans for a request, and their report.
struct Plans {
  std::vector<Plan> plans;
  Report report;

  [[nodiscard]] std::size_t workspace_bytes() const {
    std::size_t most = 0;
    for (const Plan& plan : plans) most = std::max(most, plan.workspace_bytes());
    return most;
  }

  /// A profile cannot be timed, so it shows the untuned choice.
  Plans(const Request& request, const GpuProfile& profile) : Plans(request, profile.name()) {
    for (const Problem& call : request.calls) {
      add(Planner({nullptr, nullptr, &profile}, request.policy).plan(call));
    }
  }

  Plans(const Request& request, ContextState& context) : Plans(request, context.gpu_name) {
    const DeviceScope scope(context.handle.device());
    context.handle.stream().require_not_capturing("building an operation");
    context.require_own_stream();
    const RelaxedCaptureScope relaxed;
    const Target target{context.handle.get(), &context.kernels};
    for (const Problem& call : request.calls) {
      if (!request.policy.is_tuned()) {
        add(Planner(target, request.policy).plan(call));
        continue;
      }
      Stopwatch stopwatch(context.allocator, context.handle, call.parameters());
      const Timer timer = [&](const Plan& plan) { return stopwatch.microseconds(plan); };
      add(Planner(target, request.policy, timer).plan(call));
    }
    if (request.policy.is_tuned()) context.allocator.release_unused();
  }

 private:
  Plans(const Request& request, const std::string& gpu)
      : report{request.description,
               message(gpu, " with cuDNN ", version_text(cudnnGetVersion())),
               request.policy,
               {},
               {}} {}

  void add(PlannedCall call) {
    require_compatible_cudnn();
    last_cudnn_reason();  // Discards cuDNN's notes on engines, which a later error would repeat.
    plans.push_back(std::move(call.plan));
    report.plans.push_back(std::move(call.report));
  }
};

/// Plans for `context`, and grows its workspace to match. While there is no memory for that, plans
/// again under a lower limit: the last routes need none.
inline Plans plan_and_reserve(Request request, ContextState& context) {
  std::vector<Rejection> too_large;
  for (;;) {
    Plans planned(request, context);
    const std::size_t bytes = planned.workspace_bytes();
    try {
      if (!request.policy.uses_caller_workspace()) context.reserve_workspace(bytes);
    } catch (const OutOfMemory&) {
      too_large.push_back({message("plans with ", bytes, " bytes of workspace"), "out of memory"});
      request.policy =
          request.policy.workspace_limit(std::max(bytes / 4, context.workspace_bytes()));
      continue;
    }
    std::vector<Rejection>& rejected = planned.report.plans.front().rejected;
    rejected.insert(rejected.begin(), too_large.begin(), too_large.end());
    return planned;
  }
}

}  // namespace safednn::detail
