#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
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
    plan_all(request.calls, [&](const Problem& call) {
      return Planner({nullptr, nullptr, &profile}, request.policy).plan(call);
    });
  }

  Plans(const Request& request, ContextState& context) : Plans(request, context.gpu_name) {
    const DeviceScope scope(context.handle.device());
    context.handle.stream().require_not_capturing("building an operation");
    context.require_own_stream();
    const RelaxedCaptureScope relaxed;
    const Target target{context.handle.get(), &context.kernels};
    plan_all(request.calls, [&](const Problem& call) {
      if (!request.policy.is_tuned()) return Planner(target, request.policy).plan(call);
      Stopwatch stopwatch(context.allocator, context.handle, call.parameters());
      const Timer timer = [&](const Plan& plan, const Plan& before) {
        return stopwatch.microseconds(plan, before);
      };
      return Planner(target, request.policy, timer).plan(call);
    });
    if (request.policy.is_tuned()) context.allocator.release_unused();
  }

 private:
  Plans(const Request& request, const std::string& gpu)
      : report{request.description,
               message(gpu, " with cuDNN ", version_text(cudnnGetVersion())),
               request.policy,
               {},
               {}} {}

  /// The first call chooses the family of routes. If a later one has none in it, all start again
  /// without it.
  void plan_all(std::vector<Problem> calls,
                const std::function<PlannedCall(const Problem&)>& plan) {
    std::vector<Rejection> abandoned;
    const auto keep = [](Problem& call, const char* family, bool wanted) {
      auto& routes = call.routes();
      routes.erase(std::remove_if(routes.begin(), routes.end(),
                                  [&](const Problem::Option& route) {
                                    return (route.family != nullptr &&
                                            std::string_view(route.family) == family) != wanted;
                                  }),
                   routes.end());
    };
    const char* family = nullptr;
    while (plans.size() < calls.size()) {
      Problem call = calls[plans.size()];
      if (family != nullptr) keep(call, family, true);
      try {
        PlannedCall planned = plan(call);
        family = planned.family;
        if (plans.empty())
          planned.report.rejected.insert(planned.report.rejected.begin(), abandoned.begin(),
                                         abandoned.end());
        add(std::move(planned));
      } catch (const Unsupported& error) {
        if (family == nullptr) throw;
        abandoned.push_back({message("routes with ", family), error.what()});
        for (Problem& each : calls) keep(each, family, false);
        if (std::none_of(calls[0].routes().begin(), calls[0].routes().end(),
                         [](const auto& route) { return route.family != nullptr; }))
          throw;
        plans.clear();
        report.plans.clear();
        family = nullptr;
      }
    }
  }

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
