#pragma once

// The tuner's decisions. What it knows of a GPU, it knows through a `Meter`.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/planner/meter.hpp"
#include "safednn/detail/planner/planner.hpp"
#include "safednn/detail/planner/result_checker.hpp"
#include "safednn/detail/planner/timed_drafts.hpp"

namespace safednn::detail {

/// Finds the fastest draft of one problem that gives the right values. It always times whole
/// plans, so a route's copies count against it.
class Tuner {
 public:
  using Observer = FunctionRef<void(const TuningProgress&)>;

  /// `usual` is the untuned choice. With the recipe of a `twin`, only that is tried against it.
  [[nodiscard]] static PlannedCall tune(Planner& planner, Meter& meter, Observer observer,
                                        const Draft& usual,
                                        const std::optional<Recipe>& twin = {}) {
    return Tuner(planner, meter, observer).run(usual, twin);
  }

 private:
  // How many times slower than the best a draft may be, and still be worth more time.
  static constexpr double worth_timing = 3;
  static constexpr double worth_other_engines = 2.5;
  static constexpr double worth_turning_knobs = 1.4;

  static constexpr std::size_t most_climbs = 6;
  static constexpr std::size_t most_challengers = 5;

  /// Further down a list than this, an engine is not worth a second of compiling.
  static constexpr std::size_t worth_compiling = 10;

  /// Some engines ask for more than any GPU has. Lacking this much may be a passing state.
  static constexpr std::size_t modest_workspace = std::size_t{1} << 30U;

  /// The share of the budget after which each stage gives way to the next.
  static constexpr double end_of_lists = 0.7;
  static constexpr double end_of_search = 1;

  Tuner(Planner& planner, Meter& meter, Observer observer)
      : planner_(planner), meter_(meter), observer_(observer) {}

  PlannedCall run(const Draft& usual, const std::optional<Recipe>& twin) {
    enter(usual);
    has_usual_ = !timed_.empty();
    twin ? follow(*twin) : search();
    if (timed_.empty()) {
      PlannedCall result = planner_.finish(usual);
      result.report.check = "not tuned, since nothing could be timed";
      result.provisional = true;
      return result;
    }
    const Verdict verdict = ResultChecker(planner_, meter_, timed_).judge(hold_final());
    PlannedCall result = verdict.winner ? report(*verdict.winner) : last_resort(verdict);
    result.report.check = verdict.check;
    result.provisional = verdict.provisional || starved_;
    tell(result.report.microseconds.value_or(0), /*finished=*/true);
    return result;
  }

  void search() {
    const bool only_preferred = has_usual_ && planner_.prefers(*timed_[0].draft.option);
    for (const RouteOption& option : planner_.call().routes()) {
      if (only_preferred && !planner_.prefers(option)) continue;
      if (option.last_resort || timed_.has(&option) || !(timed_.empty() || has_time(end_of_lists)))
        continue;
      if (const std::optional<Draft> draft = planner_.try_route(option)) enter_route(*draft);
    }
    std::vector<Deferred> to_compile;
    for (const std::size_t leader : timed_.leaders(&TimedDraft::route, 1)) {
      if (is_within(worth_other_engines, leader)) try_lists(leader, to_compile);
    }
    std::size_t climbs = 0;
    for (const std::size_t start : timed_.leaders(&TimedDraft::route_and_engines, 2)) {
      if (climbs++ < most_climbs && is_within(worth_turning_knobs, start)) climb(start);
    }
    for (const Deferred& late : to_compile) {
      if (has_time(end_of_search))
        vary(timed_[late.base].draft, late.step, late.candidate, /*listed=*/true);
    }
  }

  /// A route whose first engine does not run may have another that does.
  void enter_route(const Draft& first) {
    enter(first);
    for (std::size_t step = 0; step < first.choices.size(); ++step) {
      for (const Source source : {Source::heuristics, Source::fallback}) {
        if (timed_.has(first.option)) return;
        for (const SharedCandidate& other :
             planner_.candidates(*first.route->steps()[step], source)) {
          if (vary(first, step, other, /*listed=*/true)) return;
        }
      }
    }
  }

  /// An accumulating call has its twin's route, and that route with the sum fused.
  void follow(const Recipe& twin) {
    for (const RouteOption& option : planner_.call().routes()) {
      if (!starts_with(option.name, twin.route)) continue;
      const Recipe here{option.name, twin.engines, {}};
      std::optional<Draft> draft;
      static_cast<void>(
          Planner::failure_of([&] { draft = planner_.recall(here, Origin::tuning); }));
      if (!draft) draft = planner_.try_route(option);
      if (draft) enter(*draft);
    }
  }

  struct Deferred {
    std::size_t base;
    std::size_t step;
    SharedCandidate candidate;
  };

  /// Step by step, keeping the best so far for the others.
  void try_lists(std::size_t best, std::vector<Deferred>& to_compile) {
    const std::shared_ptr<const Route> route = timed_[best].draft.route;
    for (std::size_t step = 0; step < route->steps().size(); ++step) {
      if (route->steps()[step]->provider == Provider::own) continue;
      for (const Source source : {Source::heuristics, Source::slow_heuristics, Source::fallback}) {
        if (!has_time(end_of_lists)) return;
        const Candidates list = planner_.candidates(*route->steps()[step], source);
        for (std::size_t rank = 0; rank < list.size() && has_time(end_of_lists); ++rank) {
          if (list[rank]->on_profile != StepStatus::offered) {
            best = faster_of(best, vary(timed_[best].draft, step, list[rank], /*listed=*/true));
          } else if (source != Source::fallback && rank < worth_compiling) {
            to_compile.push_back({best, step, list[rank]});
            static_cast<void>(Planner::failure_of([&] { list[rank]->anticipate(); }));
          }
        }
      }
    }
  }

  /// Takes the best turn of one knob, until none helps.
  void climb(std::size_t best) {
    for (std::size_t step = 0; step < timed_[best].draft.choices.size(); ++step) {
      for (std::optional<std::size_t> from; from != best && has_time(end_of_search);) {
        from = best;
        const SharedCandidate candidate = timed_[best].draft.choices[step].candidate;
        if (candidate->on_profile == StepStatus::offered) break;  // Each turn would compile.
        for (const SharedCandidate& turned : candidate->neighbours()) {
          if (has_time(end_of_search))
            best = faster_of(best, vary(timed_[*from].draft, step, turned, /*listed=*/false));
        }
      }
    }
  }

  /// Enters `draft` with `candidate` for one step. Most turns of a knob are refused, which is no
  /// news, so only the refusal of a `listed` candidate is reported.
  std::optional<std::size_t> vary(Draft draft, std::size_t step, const SharedCandidate& candidate,
                                  bool listed) {
    Choice& choice = draft.choices[step];
    choice.candidate = candidate;
    if (has_tried(draft)) return std::nullopt;
    const std::string failure = Planner::failure_of([&] {
      choice = planner_.prepare(candidate, *draft.route->steps()[step], *draft.route, "timing");
    });
    if (failure.empty()) return time(draft);
    if (listed) planner_.reject([&] { return candidate->name(); }, failure);
    return std::nullopt;
  }

  void enter(const Draft& draft) {
    if (!has_tried(draft)) time(draft);
  }

  bool has_tried(const Draft& draft) {
    Hash hash = Hash().add(draft.option->name);
    for (const Choice& choice : draft.choices) hash.add(choice.candidate->id()).add("|");
    if (std::find(tried_.begin(), tried_.end(), hash.value()) != tried_.end()) return true;
    tried_.push_back(hash.value());
    return false;
  }

  /// One run tells a clear loser, if it loses even without its launches. The rest get two replays.
  std::optional<std::size_t> time(const Draft& draft) {
    constexpr double latency = 10;          // From the host's last launch to the GPU's start on it.
    constexpr double slowest_launch = 150;  // A step that needs more has many kernels to launch.
    constexpr double launches_do_not_matter = 2000;
    const Plan plan = draft.plan();
    std::vector<double> samples;
    const bool ran = planner_.attempt(
        [&] { return name_of(draft); },
        [&] {
          const Meter::Run first = run_once(plan);
          samples = {first.whole};
          if (first.whole > launches_do_not_matter) return;
          const double excused = slowest_launch * static_cast<double>(plan.steps.size());
          const double at_least = first.whole - std::min(first.launching, excused) - latency;
          if (timed_.empty())
            repeats_ = repeats_for(150, meter_.stopwatch(plan, 2)->microseconds());
          if (!timed_.empty() && at_least > worth_timing * timed_.best()) return;
          const std::unique_ptr<Stopwatch> stopwatch = meter_.stopwatch(plan, repeats_);
          samples = {stopwatch->microseconds(), stopwatch->microseconds()};
        });
    if (!ran) return std::nullopt;
    timed_.add(draft, timing_of(samples));
    tell(timed_.best(), /*finished=*/false);
    return timed_.size() - 1;
  }

  Meter::Run run_once(const Plan& plan) {
    try {
      return meter_.run_once(plan);
    } catch (const OutOfMemory&) {
      starved_ = starved_ || plan.workspace_bytes() <= modest_workspace;
      throw;
    }
  }

  /// Times the best few and the usual choice again, in turns, so that a drifting clock treats them
  /// alike. Returns them in the order in which they deserve to win.
  std::vector<std::size_t> hold_final() {
    std::vector<std::size_t> hopefuls{0};
    for (const std::size_t i : timed_.ranking()) {
      if (i != 0 && hopefuls.size() <= most_challengers) hopefuls.push_back(i);
    }
    std::vector<std::size_t> finalists;
    std::vector<std::unique_ptr<Stopwatch>> stopwatches;
    const int repeats = repeats_for(400, timed_.best());
    for (const std::size_t i : hopefuls) {
      if (!is_within(worth_timing, i)) continue;
      const Draft& draft = timed_[i].draft;
      if (planner_.attempt([&] { return name_of(draft); },
                           [&] { stopwatches.push_back(meter_.stopwatch(draft.plan(), repeats)); }))
        finalists.push_back(i);
    }
    const int rounds = timed_.best() > 5000 ? 3 : 9;
    std::vector<std::vector<double>> samples(finalists.size());
    for (int round = 0; round < rounds; ++round) {
      for (std::size_t i = 0; i < finalists.size(); ++i)
        samples[i].push_back(stopwatches[i]->microseconds());
    }
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      timed_[finalists[i]].timing = timing_of(samples[i]);
      timed_[finalists[i]].finalist = true;
    }

    std::vector<std::size_t> order = timed_.ranking();
    for (std::size_t i = order.size(); i-- > 1;) {
      if (order[i] == 0 && !beats(timed_[order[i - 1]].timing, timed_[0].timing))
        std::swap(order[i], order[i - 1]);
    }
    return order;
  }

  PlannedCall last_resort(const Verdict& verdict) {
    const RouteOption& last = planner_.call().routes().back();
    const std::optional<Draft> draft = timed_.has(&last) ? std::nullopt : planner_.try_route(last);
    require<Unsupported>(draft.has_value(), [&] {
      return message(planner_.call().name(), ": ", verdict.check,
                     ". Allow other routes and engines, or leave deterministic() out.");
    });
    return planner_.finish(*draft);
  }

  PlannedCall report(std::size_t winner) {
    Draft draft = timed_[winner].draft;
    for (Choice& choice : draft.choices) choice.chosen_by = "timing";
    PlannedCall result = planner_.finish(draft);
    result.report.microseconds = timed_[winner].timing.microseconds;
    for (const std::size_t i : timed_.ranking()) {
      const TimedDraft& timed = timed_[i];
      result.report.trials.push_back({timed.route, engine_names(timed.draft), timed.timing,
                                      i == winner, i == 0 && has_usual_});
    }
    time_steps(result);
    return result;
  }

  void time_steps(PlannedCall& call) {
    std::vector<StepReport>& steps = call.report.steps;
    if (steps.size() == 1) steps[0].microseconds = call.report.microseconds;
    if (steps.size() <= 1) return;
    static_cast<void>(Planner::failure_of([&] {
      static_cast<void>(meter_.run_once(call.plan));  // Fills the temporaries.
      for (std::size_t i = 0; i < steps.size(); ++i) {
        Plan alone = call.plan;
        alone.loops = {{1, i, i + 1}};
        steps[i].microseconds = meter_.stopwatch(alone, repeats_)->microseconds();
      }
    }));
  }

  /// Enough runs to fill `span`, both in microseconds.
  static int repeats_for(double span, double one) noexcept {
    return static_cast<int>(std::clamp(span / std::max(one, 1.0), 1.0, 20.0));
  }

  [[nodiscard]] std::size_t faster_of(std::size_t holder,
                                      std::optional<std::size_t> challenger) const {
    const bool wins = challenger && timed_[*challenger].timing.microseconds <
                                        (1 - least_gain) * timed_[holder].timing.microseconds;
    return wins ? *challenger : holder;
  }

  [[nodiscard]] bool is_within(double factor, std::size_t timed) const {
    return timed_[timed].timing.microseconds <= factor * timed_.best();
  }

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return meter_.now() - start_; }
  [[nodiscard]] bool has_time(double share) const {
    return elapsed() < share * planner_.policy().max_tuning_time();
  }

  void tell(double best, bool finished) const {
    observer_({{},
               planner_.call().name(),
               timed_.size(),
               timed_[0].timing.microseconds,
               best,
               elapsed(),
               planner_.policy().max_tuning_time(),
               finished});
  }

  Planner& planner_;
  Meter& meter_;
  Observer observer_;
  std::chrono::duration<double> start_ = meter_.now();
  TimedDrafts timed_;
  bool has_usual_ = false;
  bool starved_ = false;
  std::vector<std::uint64_t> tried_;
  int repeats_ = 1;  // The same for all, so that they share the cost of a replay alike.
};

}  // namespace safednn::detail
