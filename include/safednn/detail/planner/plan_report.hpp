#pragma once

// What `explain()` says of a draft.

#include <cstddef>
#include <string>
#include <vector>

#include "safednn/detail/planner/estimates.hpp"
#include "safednn/planning/report.hpp"

namespace safednn::detail {

inline StepStatus status_of(const Candidate& candidate, const Target& target) noexcept {
  return target.profile != nullptr ? candidate.on_profile : StepStatus::planned;
}

inline std::string name_of(const PlanReport& plan) {
  std::vector<std::string> engines;
  for (const StepReport& step : plan.steps) {
    if (!step.id.empty()) engines.push_back(step.engine);
  }
  return message(join(engines, " + "), engines.empty() ? "" : " on ", "route \"", plan.route, '"');
}

/// All but the call's name and what was rejected.
inline PlanReport report_on(const Draft& draft, const Target& target) {
  const Plan plan = draft.plan();
  PlanReport result;
  result.route = draft.option->name;
  result.workspace_bytes = plan.workspace_bytes();
  if (const double time = estimate_of(draft); time != unknown_time)
    result.estimated_microseconds = time;
  for (const Loop& loop : plan.loops) {
    for (std::size_t i = loop.begin; i < loop.end; ++i) {
      const Step& step = *draft.route->steps()[i];
      const Choice& choice = draft.choices[i];
      StepReport& report = result.steps.emplace_back();
      report.name = loop.trips > 1 ? message(step.name, ", ", loop.trips, " times") : step.name;
      report.engine = choice.candidate->name();
      report.id = choice.candidate->id();
      report.status = status_of(*choice.candidate, target);
      report.inexact = choice.candidate->inexact;
      report.compiled = choice.executable->compiled;
      if (step.provider != Provider::own) report.chosen_by = choice.chosen_by;
    }
  }
  return result;
}

}  // namespace safednn::detail
