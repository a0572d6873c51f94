#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/detail/planner/plan.hpp"

namespace safednn::detail {

/// What does one step.
struct Choice {
  SharedCandidate candidate;
  SharedExecutable executable;
  const char* chosen_by;
};

/// A route with a choice for each step: a plan that can still be changed.
struct Draft {
  const RouteOption* option;
  std::shared_ptr<const Route> route;
  std::vector<Choice> choices;

  [[nodiscard]] Plan plan() const {
    Plan result{{}, route->loops(), route->scratch_bytes()};
    for (const Choice& choice : choices) result.steps.push_back(choice.executable);
    return result;
  }

  /// Whether a step rounds even small integers, so that results cannot be compared for equality.
  [[nodiscard]] bool is_inexact() const {
    return std::any_of(choices.begin(), choices.end(),
                       [](const Choice& choice) { return choice.candidate->inexact; });
  }
};

/// Those of the steps that had a choice.
inline std::string engine_names(const Draft& draft) {
  std::string names;
  for (const Choice& choice : draft.choices) {
    if (!choice.candidate->id().empty())
      names += (names.empty() ? "" : " + ") + choice.candidate->name();
  }
  return names.empty() && !draft.choices.empty() ? draft.choices.back().candidate->name() : names;
}

inline std::string name_of(const Draft& draft) {
  return message(engine_names(draft), " on route \"", draft.option->name, '"');
}

}  // namespace safednn::detail
