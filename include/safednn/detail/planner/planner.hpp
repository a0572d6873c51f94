#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/detail/planner/plan.hpp"
#include "safednn/detail/planner/recipe.hpp"
#include "safednn/planning/report.hpp"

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

struct PlannedCall {
  Plan plan;
  PlanReport report;
  const char* family = nullptr;
  bool provisional = false;  ///< Its tuning was cut short, so no cache should keep it.
};

/// Makes drafts for one problem that keep the policy, and notes what it rejects on the way.
class Planner {
 public:
  Planner(const Target& target, Policy policy, const CallDefinition& call)
      : target_(target), policy_(std::move(policy)), call_(call) {
    for (const EngineRule& rule : policy_.engine_rules()) {
      if (rule.pins && rule.holds_for(call.name())) pinned_ = &rule.engine;
    }
  }
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }
  [[nodiscard]] const CallDefinition& call() const noexcept { return call_; }

  /// The first route that works, on the first engines that do: cuDNN's heuristics before its
  /// fallback engines. Throws `Unsupported`, with every reason, if there is none.
  [[nodiscard]] Draft first() {
    for (const bool preferred : {true, false}) {
      for (const RouteOption& option : call_.routes()) {
        if (prefers(option) != preferred) continue;
        if (std::optional<Draft> draft = try_route(option)) return std::move(*draft);
      }
    }
    throw Unsupported(message("no route can run ", call_.name(), " under ", policy_, ":\n  ",
                              join(rejected_, "\n  "), '\n', advice()));
  }

  /// Whether `Policy::quick_start` puts this route before the others, however fast those are.
  [[nodiscard]] bool prefers(const RouteOption& option) const {
    if (!policy_.wants_quick_start() || option.last_resort) return false;
    Route route(policy_, target_.platform());
    if (!failure_of([&] { option.write(route); }).empty()) return false;
    return std::none_of(route.steps().begin(), route.steps().end(),
                        [](const SharedStep& step) { return step->needs_library(); });
  }

  /// What the tuner has to beat. A policy may leave only engines that need it to be tuned.
  [[nodiscard]] Draft untuned_choice() {
    try {
      return Planner(target_, policy_.tuned(false), call_).first();
    } catch (const Unsupported&) {
      return first();
    }
  }

  [[nodiscard]] std::optional<Draft> try_route(const RouteOption& option) {
    std::optional<Draft> draft;
    if (!is_allowed(option)) {
      rejected_.push_back({route_name(option), "is not the policy's only_route()"});
      return draft;
    }
    attempt([&] { return route_name(option); },
            [&] {
              Draft result = start(option);
              for (const SharedStep& step : result.route->steps())
                result.choices.push_back(choose(*step, *result.route));
              draft = std::move(result);
            });
    return draft;
  }

  /// Follows a recipe that comes `from` the cache, the nearest shape, or the tuning of a twin. Only
  /// the first was made for this very problem. Throws `Error` if it does not fit.
  [[nodiscard]] Draft recall(const Recipe& recipe, Origin from) {
    const std::string& name = recipe.route;
    const char* const chosen_by = from == Origin::cache      ? "the cache"
                                  : from == Origin::borrowed ? "the nearest shape"
                                                             : "timing";
    const RouteOption* option = call_.routes().data();
    const RouteOption* const end = option + call_.routes().size();
    while (option != end && option->name != name) ++option;
    require<Unsupported>(option != end && is_allowed(*option),
                         [&] { return message("there is no route \"", name, '"'); });
    Draft draft = start(*option);
    std::size_t used = 0;
    for (const SharedStep& step : draft.route->steps()) {
      const bool has_id = step->provider != Provider::own;
      require<Unsupported>(!has_id || used < recipe.engines.size(),
                           [] { return "the route has more steps"; });
      const std::string id = has_id ? recipe.engines[used++] : "";
      // cuBLASLt cannot tell whether an algorithm suits another alignment, and ranks them quickly.
      if (step->provider == Provider::blas && from != Origin::cache) {
        draft.choices.push_back(choose(*step, *draft.route));
        continue;
      }
      const SharedCandidate candidate = step->recall(target_, policy_, id);
      require<Unsupported>(candidate->objection == nullptr, [&] {
        return message(candidate->name(), ", on route \"", name, "\", ", candidate->objection);
      });
      draft.choices.push_back(prepare(candidate, *step, *draft.route, chosen_by));
    }
    require<Unsupported>(used == recipe.engines.size(), [] { return "the route has fewer steps"; });
    return draft;
  }

  /// The list, as far as a pinned engine leaves it.
  [[nodiscard]] Candidates candidates(const Step& step, Source source) {
    Candidates list;
    attempt([&] { return message(source_name(source), " for \"", step.name, '"'); },
            [&] {
              if (pinned_ == nullptr || step.provider != Provider::cudnn) {
                list = step.candidates(target_, policy_, source);
                return;
              }
              // Knobs that are left open are best set by the heuristics.
              for (SharedCandidate& candidate : step.candidates(target_, policy_, source)) {
                if (candidate->objection == nullptr && covers(*pinned_, *candidate))
                  list.push_back(std::move(candidate));
              }
              if (source == Source::fallback)
                list.push_back(step.recall(target_, policy_, message(*pinned_)));
            });
    return list;
  }

  /// Throws `Error` if `candidate` breaks the policy, or does not work.
  [[nodiscard]] Choice prepare(const SharedCandidate& candidate, const Step& step,
                               const Route& route, const char* chosen_by) const {
    if (candidate->objection != nullptr) throw Unsupported(candidate->objection);
    if (step.provider == Provider::cudnn) require_allowed(*candidate);
    require_fit(route.scratch_bytes() + candidate->workspace_bytes);
    const SharedExecutable executable =
        status_of(*candidate) == StepStatus::planned
            ? candidate->prepare()
            : Executable::make<Executable>(candidate->workspace_bytes);
    require_fit(route.scratch_bytes() + executable->workspace_bytes);
    return {candidate, executable, chosen_by};
  }

  /// Runs `action`, and files an error under `name()`, unless no other attempt could do better.
  bool attempt(FunctionRef<std::string()> name, FunctionRef<void()> action) {
    const std::string failure = failure_of(action);
    if (!failure.empty()) reject(name, failure);
    return failure.empty();
  }

  /// The text of the error that `action` throws, unless no other attempt could do better.
  [[nodiscard]] static std::string failure_of(FunctionRef<void()> action) {
    try {
      action();
    } catch (const CudaError&) {
      throw;
    } catch (const CudnnError& error) {
      if (ends_planning(error.status())) throw;
      return error.what();
    } catch (const Error& error) {
      return error.what();
    }
    return {};
  }

  void reject(FunctionRef<std::string()> name, const std::string& reason) {
    for (Rejection& earlier : rejected_) {
      if (earlier.reason != reason) continue;
      ++earlier.others;
      return;
    }
    rejected_.push_back({name(), reason});
  }

  [[nodiscard]] PlannedCall finish(const Draft& draft) {
    PlannedCall result{draft.plan(), {}, draft.option->family};
    result.report.call = call_.name();
    result.report.route = draft.option->name;
    result.report.workspace_bytes = result.plan.workspace_bytes();
    result.report.rejected = std::exchange(rejected_, {});
    for (const Loop& loop : result.plan.loops) {
      for (std::size_t i = loop.begin; i < loop.end; ++i) {
        const Step& step = *draft.route->steps()[i];
        const Choice& choice = draft.choices[i];
        StepReport& report = result.report.steps.emplace_back();
        report.name = loop.trips > 1 ? message(step.name, ", ", loop.trips, " times") : step.name;
        report.engine = choice.candidate->name();
        report.id = choice.candidate->id();
        report.status = status_of(*choice.candidate);
        report.inexact = choice.candidate->inexact;
        report.compiled = choice.executable->compiled;
        if (step.provider != Provider::own) report.chosen_by = choice.chosen_by;
      }
    }
    return result;
  }

 private:
  [[nodiscard]] bool is_allowed(const RouteOption& option) const {
    return option.name.find(policy_.required_route()) != std::string::npos;
  }

  /// What to change in a policy that leaves no route.
  [[nodiscard]] const char* advice() const {
    const auto& routes = call_.routes();
    if (std::none_of(routes.begin(), routes.end(), [&](const auto& r) { return is_allowed(r); })) {
      return "only_route() names none of this call's routes. Name one above, or see the manual "
             "for the types, layouts and sizes that yours takes.\n";
    }
    return pinned_ != nullptr ? "Pin an engine that explain() lists for this call on this cuDNN.\n"
                              : "";
  }

  /// A precompiled engine this near the top of cuDNN's ranking goes before one that takes a second
  /// to compile.
  static constexpr int about_as_good = 3;

  static std::string route_name(const RouteOption& option) {
    return message("route \"", option.name, '"');
  }
  static const char* source_name(Source source) noexcept {
    return source == Source::fallback ? "fallback" : "heuristics";
  }

  static bool covers(const EngineId& rule, const Candidate& candidate) {
    const std::optional<EngineId> id = EngineId::parse(candidate.id());
    return id && rule.covers(*id);
  }

  [[nodiscard]] StepStatus status_of(const Candidate& candidate) const noexcept {
    return target_.profile != nullptr ? candidate.on_profile : StepStatus::planned;
  }

  void require_fit(std::size_t bytes) const {
    require<Unsupported>(bytes <= policy_.max_workspace(), [&] {
      return message("needs ", bytes, " bytes of workspace, over the limit");
    });
  }

  void require_allowed(const Candidate& candidate) const {
    if (pinned_ != nullptr && !covers(*pinned_, candidate))
      throw Unsupported("is not the pinned engine");
    for (const EngineRule& rule : policy_.engine_rules()) {
      if (!rule.pins && rule.holds_for(call_.name()) && covers(rule.engine, candidate))
        throw Unsupported("is excluded by the policy");
    }
  }

  /// With no choices yet.
  [[nodiscard]] Draft start(const RouteOption& option) const {
    const auto route = std::make_shared<Route>(policy_, target_.platform());
    option.write(*route);
    require_fit(route->scratch_bytes());
    bool may_pin = pinned_ == nullptr || option.name == empty_route;
    for (const SharedStep& step : route->steps())
      may_pin = may_pin || step->provider == Provider::cudnn;
    require<Unsupported>(may_pin, [] { return "runs none of cuDNN's engines, but one is pinned"; });
    return {&option, route, {}};
  }

  Choice choose(const Step& step, const Route& route) {
    for (const Source source : {Source::heuristics, Source::fallback}) {
      Candidates list = candidates(step, source);
      put_precompiled_first(list);
      for (const SharedCandidate& candidate : list) {
        Choice choice{};
        if (attempt([&] { return candidate->name(); },
                    [&] { choice = prepare(candidate, step, route, source_name(source)); }))
          return choice;
      }
    }
    throw Unsupported(message("nothing can do its step \"", step.name, '"'));
  }

  static void put_precompiled_first(Candidates& list) noexcept {
    std::size_t front = 0;
    int admitted = 0;
    for (std::size_t i = 0; i < list.size() && admitted < about_as_good; ++i) {
      if (list[i]->objection == nullptr) ++admitted;
      if (list[i]->on_profile == StepStatus::offered) continue;
      for (std::size_t j = i; j > front; --j) list[j].swap(list[j - 1]);
      ++front;
    }
  }

  Target target_;
  Policy policy_;
  const CallDefinition& call_;
  const EngineId* pinned_ = nullptr;
  std::vector<Rejection> rejected_;
};

}  // namespace safednn::detail
