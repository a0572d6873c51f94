#pragma once

#include <algorithm>
#include <cstddef>
#include <iomanip>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/cudnn/installation.hpp"
#include "safednn/detail/planner/planner.hpp"
#include "safednn/io/plan_cache.hpp"

namespace safednn::detail {

/// What an operation for one shape gets from the `Dynamic` that builds it.
struct DynamicHints {
  PlanCache cache;  ///< For want of the context's.
  bool may_borrow = false;
  std::string recipes;  ///< Of the nearest shape, if one is near enough.
  std::size_t workspace_bound = std::numeric_limits<std::size_t>::max();
};

/// Everything that a spec asks of the planner.
struct Request {
  const char* operation;
  Printable spec;
  std::vector<CallDefinition> calls;
  Policy policy;
  const DynamicHints* hints = nullptr;
  std::size_t least_workspace = 0;  ///< That no choice of routes can spare.
  bool is_piece = false;            ///< Of a graph.
};

/// All that the choice depends on. `machine` is `ContextState::machine`.
inline std::string plan_key(const Request& request, const std::string& machine) {
  std::string key =
      message(std::setprecision(17), "plan on ", machine, "; ", request.spec, "; ", request.policy);
  for (const CallDefinition& call : request.calls) {
    if (call.is_later_addition) continue;
    key += "; " + call.name() + ':';
    for (const Parameter& operand : call.parameters()) {
      // A cache file knows a `Saved` by this alignment. The spec has the true one.
      key += message(' ', operand.type, operand.layout, '@',
                     operand.role == Role::saved ? 16 : operand.alignment);
    }
  }
  return key;
}

inline void add_new(std::vector<std::string>& texts, const std::vector<std::string>& more) {
  for (const std::string& text : more) {
    if (std::find(texts.begin(), texts.end(), text) == texts.end()) texts.push_back(text);
  }
}

/// The plans for a request, and their report.
struct Plans {
  std::vector<Plan> plans;
  Report report;

  /// With no call planned yet. Throws `InvalidArgument` if the policy names a call that is not
  /// there.
  Plans(const Request& request, const std::string& gpu) {
    report.problem = message(request.spec);
    report.gpu = message(gpu, " with ", describe_cudnn());
    report.policy = request.policy;
    for (const EngineRule& rule : request.policy.engine_rules()) require_call(rule, request.calls);
    for (const CallDefinition& call : request.calls) add_new(report.hints, call.hints());
  }

  [[nodiscard]] std::size_t workspace_bytes() const {
    std::size_t most = 0;
    for (const Plan& plan : plans) most = std::max(most, plan.workspace_bytes());
    return most;
  }

  /// The first call chooses the family of routes. If a later one has none in it, all start again
  /// without it.
  void plan_all(std::vector<CallDefinition> calls,
                FunctionRef<PlannedCall(const CallDefinition&)> plan) {
    std::vector<Rejection> abandoned;
    const char* family = nullptr;
    while (plans.size() < calls.size()) {
      CallDefinition call = calls[plans.size()];
      if (family != nullptr) keep_routes(call, family, true);
      try {
        PlannedCall planned = plan(call);
        family = planned.family;
        add(std::move(planned));
      } catch (const Unsupported& error) {
        if (family == nullptr) throw;
        abandoned.push_back({message("routes with ", family), error.what()});
        for (CallDefinition& each : calls) keep_routes(each, family, false);
        bool has_another = false;
        for (const RouteOption& route : calls[0].routes())
          has_another = has_another || route.family != nullptr;
        if (!has_another) throw;
        plans.clear();
        report.plans.clear();
        family = nullptr;
      }
    }
    reject_first(std::move(abandoned));
  }

  void add(PlannedCall call) {
    last_cudnn_reason();  // Discards cuDNN's notes on engines, which a later error would repeat.
    plans.push_back(std::move(call.plan));
    report.plans.push_back(std::move(call.report));
  }

  /// Reports what was rejected before these plans were begun.
  void reject_first(std::vector<Rejection> earlier) {
    std::vector<Rejection>& rejected = report.plans.front().rejected;
    for (const Rejection& later : rejected) earlier.push_back(later);
    rejected.swap(earlier);
  }

 private:
  static void keep_routes(CallDefinition& call, std::string_view family, bool in_it) {
    std::vector<RouteOption> kept;
    for (RouteOption& route : call.routes()) {
      if ((route.family != nullptr && route.family == family) == in_it)
        kept.push_back(std::move(route));
    }
    call.routes().swap(kept);
  }

  static void require_call(const EngineRule& rule, const std::vector<CallDefinition>& calls) {
    require(!rule.engine.is_algorithm, [&] {
      return message("the policy names \"", rule.engine, "\", but only descriptors have ",
                     "algorithms. Name an engine as explain() does, such as \"eng7\".");
    });
    std::string names;
    for (const CallDefinition& call : calls) {
      if (rule.holds_for(call.name())) return;
      names += message(names.empty() ? "\"" : ", \"", call.name(), '"');
    }
    throw InvalidArgument(message("the policy has an engine for the call \"", rule.call,
                                  "\", but the calls are ", names,
                                  ". Name one of those; gradients need .training()."));
  }
};

/// The plan of one call, with nothing timed.
inline PlannedCall plan_by_heuristics(const Target& target, const Policy& policy,
                                      const CallDefinition& call,
                                      const std::vector<Suspects>& suspects = {}) {
  Planner planner(target, policy, call, suspects);
  return planner.finish(planner.first());
}

/// A profile cannot be timed, so it shows the choice that the tuner would have to beat.
inline Plans plan_on(const GpuProfile& profile, const Request& request) {
  require_recent(profile.name(), profile.architecture(), CUDART_VERSION, CUDART_VERSION);
  Plans result(request, profile.name());
  const Target target{nullptr, nullptr, &profile};
  result.plan_all(request.calls, [&](const CallDefinition& call) {
    try {
      return plan_by_heuristics(target, request.policy.tuned(false), call);
    } catch (const Unsupported&) {
      if (!request.policy.is_tuned()) throw;
      return plan_by_heuristics(target, request.policy, call);
    }
  });
  require_compatible_cudnn();
  return result;
}

}  // namespace safednn::detail
