#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "safednn/detail/kernels/difference.hpp"
#include "safednn/detail/planner/plan.hpp"

namespace safednn::detail {

/// Times one plan, as often as asked.
class Stopwatch : public Interface {
 public:
  /// GPU time of one run, without its launches.
  [[nodiscard]] virtual double microseconds() = 0;
};

/// What the tuner can find out about the plans of one problem. Each function throws `Error` if a
/// plan does not run, or there is no memory for it.
class Meter : public Interface {
 public:
  /// In microseconds. The GPU may have been waiting for as long as the host was launching.
  struct Run {
    double whole;
    double launching;
  };

  [[nodiscard]] virtual Run run_once(const Plan& plan) = 0;

  /// Each of its readings is the mean of `repeats` runs.
  [[nodiscard]] virtual std::unique_ptr<Stopwatch> stopwatch(const Plan& plan, int repeats) = 0;

  /// One for each of their results, on small fractions. With a `density`, that share of each
  /// operand is 1 or -1 instead, and the rest is zero. An element that a plan leaves unwritten is
  /// NaN.
  [[nodiscard]] virtual std::vector<Difference> differences(const Plan& a, const Plan& b,
                                                            std::optional<double> density) = 0;

  /// The clock that the budget runs on.
  [[nodiscard]] virtual std::chrono::duration<double> now() const {
    return std::chrono::steady_clock::now().time_since_epoch();
  }
};

}  // namespace safednn::detail
