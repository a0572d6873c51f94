#pragma once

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
      Stopwatch stopwatch(context.allocator, context.handle, call.parameters);
      const Timer timer = [&](const Plan& plan) { return stopwatch.microseconds(plan); };
      add(Planner(target, request.policy, timer).plan(call));
    }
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
    plans.push_back(std::move(call.plan));
    report.plans.push_back(std::move(call.report));
  }
};

}  // namespace safednn::detail
