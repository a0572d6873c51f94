#pragma once

#include <chrono>
#include <ostream>
#include <string>

#include "safednn/core/floating_point.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE bool EngineRule::holds_for(const std::string& name) const {
  return call.empty() || call == name || starts_with(name, call + " (");
}

SAFEDNN_INLINE const EngineId* pinned_for(const Policy& policy, const std::string& call) {
  const EngineId* pinned = nullptr;
  for (const EngineRule& rule : policy.engine_rules()) {
    if (rule.pins && rule.holds_for(call)) pinned = &rule.engine;
  }
  return pinned;
}

SAFEDNN_INLINE const char* rule_against(const Policy& policy, const std::string& call,
                                        const EngineId& id) {
  const EngineId* const pinned = pinned_for(policy, call);
  if (pinned != nullptr && pinned->is_algorithm == id.is_algorithm && !pinned->covers(id))
    return id.is_algorithm ? "is not the pinned algorithm" : "is not the pinned engine";
  for (const EngineRule& rule : policy.engine_rules()) {
    if (!rule.pins && rule.holds_for(call) && rule.engine.covers(id))
      return "is excluded by the policy";
  }
  return nullptr;
}

}  // namespace detail

SAFEDNN_INLINE Policy Policy::tuning_budget(std::chrono::duration<double> time) const {
  detail::require(detail::is_finite(time.count()) && time.count() >= 0, [&] {
    return detail::message("the tuning budget of ", time.count(), " s is out of range. Give a ",
                           "finite time, 0 or more.");
  });
  return detail::changed(tuned(), &Policy::budget_, time);
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Policy& policy) {
  out << "Policy()";
  if (policy.max_workspace_ != Policy::unlimited) {
    out << ".workspace_limit(" << policy.max_workspace_ << ')';
  }
  if (policy.caller_workspace_) out << ".caller_workspace()";
  if (policy.deterministic_) out << ".deterministic()";
  if (policy.tf32_) out << ".allow_tf32()";
  if (policy.reduced_precision_sums_) out << ".allow_reduced_precision_sums()";
  if (policy.fft_) out << ".allow_fft()";
  if (policy.winograd_) out << ".allow_winograd()";
  if (policy.nan_spread_) out << ".allow_nan_spread()";
  if (policy.tuned_ && policy.budget_ == Policy::default_budget) {
    out << ".tuned()";
  } else if (policy.tuned_) {
    out << ".tuning_budget(" << policy.budget_.count() << "s)";
  }
  if (policy.quick_start_) out << ".quick_start()";
  for (const detail::EngineRule& rule : policy.rules_) {
    out << (rule.pins ? ".pin" : ".exclude") << "_engine(\"" << rule.engine << "\", \"" << rule.call
        << "\")";
  }
  if (!policy.route_.empty()) out << ".only_route(\"" << policy.route_ << "\")";
  return out;
}

SAFEDNN_INLINE Policy Policy::with_rule(bool pins, const std::string& engine,
                                        const std::string& call) const {
  const auto id = detail::EngineId::parse(engine);
  detail::require(id.has_value(), [&] {
    return detail::message(
        '"', engine, "\" names no engine. Spell it as explain() does: \"eng7\", ",
        "or with knobs, \"eng7_k24=2\". An algorithm of the descriptor API is \"algo1\".");
  });
  Policy policy = *this;
  policy.rules_.push_back({pins, *id, call});
  return policy;
}

}  // namespace safednn
