#pragma once

#include <cmath>
#include <ostream>
#include <string>

#include "safednn/planning/report.hpp"

namespace safednn {

SAFEDNN_INLINE double detail::rounded_time(double microseconds) {
  const double unit = microseconds < 10 ? 100 : microseconds < 100 ? 10 : 1;
  return std::round(microseconds * unit) / unit;
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, StepStatus status) {
  if (status == StepStatus::planned) return out << "planned";
  return out << (status == StepStatus::offered ? "offered" : "needs a device");
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Rejection& rejection) {
  out << rejection.name;
  if (rejection.others > 0) out << " and " << rejection.others << " more";
  return out << ": " << rejection.reason;
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Trial& trial) {
  const auto rounded = [](double value) { return std::round(value * 100) / 100; };
  out << rounded(trial.timing.microseconds);
  if (trial.timing.samples > 1) out << " +- " << rounded(trial.timing.spread);
  out << " us in " << trial.timing.samples << " sample(s): " << trial.engines << " on route \""
      << trial.route << '"';
  return out << (trial.chosen ? ", chosen" : "") << (trial.untuned ? ", the untuned choice" : "");
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Report& report) {
  if (!report.ok()) return out << report.error << '\n';
  out << report.problem << "\n  on " << report.gpu << ", under " << report.policy << '\n';
  for (const std::string& note : report.notes) out << "  note: " << note << '\n';
  for (const std::string& hint : report.hints) out << "  hint: " << hint << '\n';
  for (const PlanReport& plan : report.plans) {
    out << "  " << plan.call << ": route \"" << plan.route << "\", workspace "
        << plan.workspace_bytes << " bytes";
    if (plan.microseconds) {
      out << ", " << *plan.microseconds << " us";
    } else if (plan.estimated_microseconds) {
      out << ", estimated at " << detail::rounded_time(*plan.estimated_microseconds) << " us";
    }
    out << '\n';
    for (const StepReport& step : plan.steps) {
      out << "    " << step.name << ": " << step.engine << ", " << step.status;
      if (!step.chosen_by.empty()) out << ", chosen by " << step.chosen_by;
      if (step.microseconds) out << ", " << *step.microseconds << " us";
      out << '\n';
    }
    if (!plan.check.empty()) out << "    check: " << plan.check << '\n';
    for (const Trial& trial : plan.trials) out << "    timed " << trial << '\n';
    for (const Rejection& rejected : plan.rejected) out << "    rejected " << rejected << '\n';
  }
  return out;
}

}  // namespace safednn
