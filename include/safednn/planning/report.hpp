#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "safednn/core/message.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn {

/// How far a step got. On a GPU every step is planned; on a profile nothing is compiled.
enum class StepStatus : std::uint8_t {
  planned,
  offered,      ///< It would be compiled at run time.
  needs_device  ///< Only a GPU can tell.
};

inline std::ostream& operator<<(std::ostream& out, StepStatus status) {
  if (status == StepStatus::planned) return out << "planned";
  return out << (status == StepStatus::offered ? "offered" : "needs a device");
}

struct StepReport {
  std::string name;    ///< What it computes.
  std::string engine;  ///< What computes it.
  StepStatus status = StepStatus::planned;
  std::string chosen_by;  ///< "heuristics", "fallback" or "timing"; empty if there was no choice.
  std::optional<double> microseconds{};  ///< If it was chosen by timing.
};

/// A route or an engine that was passed over.
struct Rejection {
  std::string name;
  std::string reason;
  std::size_t others = 0;  ///< Further ones, not named, with the same reason.

  friend std::ostream& operator<<(std::ostream& out, const Rejection& rejection) {
    out << rejection.name;
    if (rejection.others > 0) out << " and " << rejection.others << " more";
    return out << ": " << rejection.reason;
  }
};

/// The plan for one call of an operation, such as `forward`.
struct PlanReport {
  std::string call;
  std::string route;
  std::size_t workspace_bytes = 0;
  std::optional<double> microseconds;  ///< If it was tuned.
  std::vector<StepReport> steps;
  std::vector<Rejection> rejected;
};

/// What `explain()` and `check()` return: what was planned, or why nothing could be.
struct Report {
  std::string problem;
  std::string gpu;
  Policy policy;
  std::vector<PlanReport> plans;
  std::string error;  ///< What `build()` would throw while it validates and plans.

  [[nodiscard]] bool ok() const noexcept { return error.empty(); }
  [[nodiscard]] std::string to_string() const { return detail::message(*this); }

  friend std::ostream& operator<<(std::ostream& out, const Report& report) {
    if (!report.ok()) return out << report.error << '\n';
    out << report.problem << "\n  on " << report.gpu << ", under " << report.policy << '\n';
    for (const PlanReport& plan : report.plans) {
      out << "  " << plan.call << ": route \"" << plan.route << "\", workspace "
          << plan.workspace_bytes << " bytes";
      if (plan.microseconds) out << ", " << *plan.microseconds << " us";
      out << '\n';
      for (const StepReport& step : plan.steps) {
        out << "    " << step.name << ": " << step.engine << ", " << step.status;
        if (!step.chosen_by.empty()) out << ", chosen by " << step.chosen_by;
        if (step.microseconds) out << ", " << *step.microseconds << " us";
        out << '\n';
      }
      for (const Rejection& rejected : plan.rejected) out << "    rejected " << rejected << '\n';
    }
    return out;
  }
};

}  // namespace safednn
