#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/core/message.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn {

namespace detail {
/// To three digits.
double rounded_time(double microseconds);
}  // namespace detail

/// How far a step got. On a GPU every step is planned; on a profile nothing is compiled.
enum class StepStatus : std::uint8_t {
  planned,
  offered,      ///< It would be compiled at run time.
  needs_device  ///< Only a GPU can tell.
};

std::ostream& operator<<(std::ostream& out, StepStatus status);

struct StepReport {
  std::string name;    ///< What it computes.
  std::string engine;  ///< What computes it.
  std::string id;      ///< Its name in a cache. Of cuDNN's, what `Policy::pin_engine` takes.
  StepStatus status = StepStatus::planned;
  bool compiled = false;  ///< For this build.

  /// "heuristics", "fallback", "timing", "the cache" or "the nearest shape"; empty if there was no
  /// choice.
  std::string chosen_by;
  std::optional<double> microseconds{};  ///< Of the step alone, if it was just tuned.
  bool inexact = false;  ///< It uses an FFT or Winograd's transform, as the policy allowed.
};

/// A route or an engine that was passed over.
struct Rejection {
  std::string name;
  std::string reason;
  std::size_t others = 0;  ///< Further ones, not named, with the same reason.

  friend std::ostream& operator<<(std::ostream& out, const Rejection& rejection);
};

/// GPU time. A single sample is of a clear loser or a long kernel, and includes the launches.
struct Timing {
  double microseconds = 0;  ///< The median.
  double spread = 0;        ///< Half the distance between the quartiles.
  std::size_t samples = 0;
};

/// One candidate of the tuner's: a whole route, with an engine for each step.
struct Trial {
  std::string route;
  std::string engines;
  Timing timing;
  bool chosen = false;
  bool untuned = false;  ///< What would be chosen without tuning.

  friend std::ostream& operator<<(std::ostream& out, const Trial& trial);
};

/// The plan for one call of an operation, such as `forward`.
struct PlanReport {
  std::string call;
  std::string route;
  std::size_t workspace_bytes = 0;
  std::optional<double> microseconds;  ///< If it was timed, now or for the cache.

  /// From its bytes, its arithmetic and its launches. The default choice is the route with the
  /// least.
  std::optional<double> estimated_microseconds;
  std::vector<StepReport> steps;
  std::vector<Rejection> rejected;
  std::vector<Trial> trials;  ///< If it was just tuned: the finalists, then the rest, each by time.
  std::string check;          ///< How its values were checked, if they were.
};

/// Where the choices of a build came from.
enum class Origin : std::uint8_t {
  heuristics,
  tuning,
  cache,
  borrowed  ///< From the nearest shape of a `Dynamic`.
};

/// What `explain()` and `check()` return: what was planned, or why nothing could be.
struct Report {
  std::string problem;
  std::string gpu;
  Policy policy;
  Origin origin = Origin::heuristics;
  std::vector<PlanReport> plans;
  std::vector<std::string>
      notes;  ///< What went less well than asked, such as trouble with a cache.
  std::vector<std::string> hints;  ///< Changes to the problem that would make it faster.
  std::string error;  ///< What `build()` would throw while it validates and plans, or what
                      ///< `verify()` found.

  [[nodiscard]] bool ok() const noexcept { return error.empty(); }
  [[nodiscard]] std::string to_string() const { return detail::message(*this); }

  friend std::ostream& operator<<(std::ostream& out, const Report& report);
};

/// What `Context::on_tuning` is told after each candidate, and once more when a call is settled.
/// The texts last only until the callback returns.
struct TuningProgress {
  std::string_view problem;
  std::string_view call;
  std::size_t candidates;  ///< Timed so far.
  double untuned_microseconds;
  double best_microseconds;
  std::chrono::duration<double> elapsed;
  std::chrono::duration<double> budget;
  bool finished;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/planning/report-inl.hpp"
#endif
