#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/core/text.hpp"
#include "safednn/planning/report.hpp"

namespace safednn::detail {

/// What was chosen for one call: enough to plan it again with no heuristics and no timing.
struct Recipe {
  std::string route;
  std::vector<std::string> engines;  ///< The `id` of each step that has one.
  std::optional<double> microseconds;
};

inline Recipe recipe_of(const PlanReport& plan) {
  Recipe recipe{plan.route, {}, plan.microseconds};
  for (const StepReport& step : plan.steps) {
    if (!step.id.empty()) recipe.engines.push_back(step.id);
  }
  return recipe;
}

/// "route|nanoseconds|id|id;" for each call, with 0 for a time that was not measured.
inline std::string recipe_text(const Report& report) {
  std::string text;
  for (const PlanReport& plan : report.plans) {
    const Recipe recipe = recipe_of(plan);
    text += message(recipe.route, '|', std::llround(recipe.microseconds.value_or(0) * 1000));
    for (const std::string& engine : recipe.engines) text += '|' + engine;
    text += ';';
  }
  return text;
}

/// Takes one call's recipe off `text`. Whatever it finds there, the planner checks.
inline Recipe take_recipe(std::string_view& text) {
  std::string_view fields = take_field(text, ';');
  Recipe recipe{std::string(take_field(fields, '|')), {}, {}};
  const std::int64_t nanoseconds = parse_integer(take_field(fields, '|')).value_or(0);
  if (nanoseconds > 0) recipe.microseconds = static_cast<double>(nanoseconds) / 1000;
  while (!fields.empty()) recipe.engines.emplace_back(take_field(fields, '|'));
  return recipe;
}

}  // namespace safednn::detail
