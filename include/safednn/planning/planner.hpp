#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/planning/plan.hpp"
#include "safednn/planning/problem.hpp"
#include "safednn/planning/report.hpp"

namespace safednn::detail {

/// The GPU time of a plan in microseconds, once another has prepared the temporaries that it reads.
/// Throws `Error` if it does not run.
using Timer = std::function<double(const Plan& timed, const Plan& before)>;

struct PlannedCall {
  Plan plan;
  PlanReport report;
  const char* family = nullptr;
};

/// Turns a problem into a plan: route by route, and for each step cuDNN's heuristics before its
/// fallback engines. With no timer it takes the first that works; with one, the fastest.
class Planner {
 public:
  Planner(const Target& target, const Policy& policy, Timer timer = nullptr)
      : target_(target), policy_(policy), timer_(std::move(timer)) {}

  /// Throws `Unsupported`, with every reason, if no route works.
  [[nodiscard]] PlannedCall plan(const Problem& problem) {
    rejected_.clear();
    std::optional<PlannedCall> best;
    for (const Problem::Option& option : problem.routes()) {
      if (best && (!timer_ || option.last_resort)) break;
      if (option.name.find(policy_.required_route()) == std::string::npos) {
        rejected_.push_back({route_name(option.name), "is not the policy's only_route()"});
        continue;
      }
      std::optional<PlannedCall> next;
      attempt([&] { return route_name(option.name); }, [&] { next = plan_route(option); });
      if (!next) continue;
      if (!best || beats(*next->report.microseconds, *best->report.microseconds))
        std::swap(best, next);
      if (next) {
        rejected_.push_back({route_name(next->report.route), slower(*next->report.microseconds)});
      }
    }
    require<Unsupported>(best.has_value(), [&] {
      return message("no route can run ", problem.name(), " under ", policy_, ":\n  ",
                     join(rejected_, "\n  "), '\n');
    });
    best->report.call = problem.name();
    best->report.rejected = std::move(rejected_);
    return std::move(*best);
  }

 private:
  struct Choice {
    Executable executable;
    StepReport report;
  };

  /// Untuned, a precompiled engine this near the top of cuDNN's ranking goes before one that
  /// takes a second to compile.
  static constexpr std::ptrdiff_t about_as_good = 3;

  /// How many engines of each source are timed.
  static constexpr std::size_t most_timed = 12;

  /// Timings differ by about 1% between runs, which must not unseat an earlier choice.
  static bool beats(double challenger, double holder) noexcept {
    return challenger < 0.98 * holder;
  }

  /// Runs `action`, and files an error under `name()`, unless no other attempt could do better.
  void attempt(const std::function<std::string()>& name, const std::function<void()>& action) {
    try {
      action();
    } catch (const CudaError&) {
      throw;
    } catch (const Error& error) {
      const auto* const cudnn = dynamic_cast<const CudnnError*>(&error);
      if (cudnn != nullptr && is_installation_fault(cudnn->status())) throw;
      const auto same =
          std::find_if(rejected_.begin(), rejected_.end(),
                       [&](const Rejection& earlier) { return earlier.reason == error.what(); });
      if (same != rejected_.end()) {
        ++same->others;
      } else {
        rejected_.push_back({name(), error.what()});
      }
    }
  }

  void require_fit(std::size_t bytes) const {
    require<Unsupported>(bytes <= policy_.max_workspace(), [&] {
      return message("needs ", bytes, " bytes of workspace, over the limit");
    });
  }

  PlannedCall plan_route(const Problem::Option& option) {
    Route route(policy_);
    option.write(route);
    require_fit(route.scratch_bytes());
    PlannedCall result;
    result.plan.scratch_bytes = route.scratch_bytes();
    for (const Loop<Step>& loop : route.loops()) {
      result.plan.loops.push_back({loop.trips, {}});
      for (const Step& step : loop.body) {
        Choice choice = choose(step, result.plan);
        if (loop.trips > 1) choice.report.name += message(", ", loop.trips, " times");
        result.plan.loops.back().body.push_back(std::move(choice.executable));
        result.report.steps.push_back(std::move(choice.report));
      }
    }
    result.family = option.family;
    result.report.route = option.name;
    result.report.workspace_bytes = result.plan.workspace_bytes();
    if (timer_) result.report.microseconds = timer_(result.plan, {});
    return result;
  }

  Choice choose(const Step& step, const Plan& so_far) {
    const std::size_t scratch_bytes = so_far.scratch_bytes;
    const bool timed = timer_ && step.ranked;
    std::optional<Choice> best;
    for (const Source source : {Source::heuristics, Source::fallback}) {
      if (best && !timed) break;
      std::size_t left = timed ? most_timed : 1;
      for (const Candidate& candidate : candidates(step, source)) {
        if (left == 0) break;
        attempt(candidate.name, [&] {
          Choice next = prepare(candidate, scratch_bytes);
          next.report.name = step.name;
          if (step.ranked) next.report.chosen_by = timed ? "timing" : source_name(source);
          if (timed)
            next.report.microseconds = timer_({{{1, {next.executable}}}, scratch_bytes}, so_far);
          keep_faster(best, std::move(next));
          --left;
        });
      }
    }
    require<Unsupported>(best.has_value(),
                         [&] { return message("nothing can do its step \"", step.name, '"'); });
    return std::move(*best);
  }

  void keep_faster(std::optional<Choice>& best, Choice next) {
    if (!best) {
      best = std::move(next);
      return;
    }
    if (beats(*next.report.microseconds, *best->report.microseconds)) std::swap(*best, next);
    rejected_.push_back({next.report.engine, slower(*next.report.microseconds)});
  }

  static std::string route_name(const std::string& name) { return message("route \"", name, '"'); }
  static std::string slower(double microseconds) { return message("takes ", microseconds, " us"); }
  static const char* source_name(Source source) noexcept {
    return source == Source::heuristics ? "heuristics" : "fallback";
  }

  std::vector<Candidate> candidates(const Step& step, Source source) {
    std::vector<Candidate> list;
    attempt([&] { return message(source_name(source), " for \"", step.name, '"'); },
            [&] { list = step.candidates(target_, policy_, source); });
    if (timer_) return list;
    auto top = list.begin();
    for (std::ptrdiff_t admitted = 0; top != list.end() && admitted < about_as_good; ++top) {
      if (top->objection.empty()) ++admitted;
    }
    std::stable_partition(list.begin(), top, [](const Candidate& candidate) {
      return candidate.on_profile != StepStatus::offered;
    });
    return list;
  }

  [[nodiscard]] Choice prepare(const Candidate& candidate, std::size_t scratch_bytes) const {
    require<Unsupported>(candidate.objection.empty(), [&] { return candidate.objection; });
    require_fit(scratch_bytes + candidate.workspace_bytes);
    Choice choice;
    if (target_.profile != nullptr) choice.report.status = candidate.on_profile;
    choice.executable = choice.report.status == StepStatus::planned
                            ? candidate.prepare()
                            : Executable{nullptr, candidate.workspace_bytes};
    require_fit(scratch_bytes + choice.executable.workspace_bytes);
    choice.report.engine = candidate.name();
    return choice;
  }

  Target target_;
  Policy policy_;
  Timer timer_;
  std::vector<Rejection> rejected_;
};

}  // namespace safednn::detail
