#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/planner/estimates.hpp"
#include "safednn/detail/planner/plan_report.hpp"
#include "safednn/detail/planner/recipe.hpp"
#include "safednn/planning/report.hpp"

namespace safednn::detail {

/// What does a step that is cuDNN's or cuBLASLt's.
struct Supplier {
  Provider provider;
  std::string name, family;
};

struct PlannedCall {
  Plan plan;
  PlanReport report;
  const char* family = nullptr;
  bool provisional = false;  ///< Its tuning was cut short, so no cache should keep it.
  std::vector<Supplier> suppliers{};
};

/// What a plan that has given wrong values ran on.
struct Suspects {
  /// The same engine may be right with other knobs, or cuBLASLt's algorithm with other splits.
  enum class Scope : std::uint8_t { these, their_families, all_libraries };

  Scope scope;
  std::vector<Supplier> suppliers;
  std::string name, reason;

  [[nodiscard]] bool has(const Candidate& candidate) const {
    return scope == Scope::all_libraries ||
           std::any_of(suppliers.begin(), suppliers.end(), [&](const Supplier& one) {
             return scope == Scope::these ? one.name == candidate.name()
                                          : one.family == candidate.family();
           });
  }
};

/// Makes drafts for one problem that keep the policy, and notes what it rejects on the way.
class Planner {
 public:
  Planner(const Target& target, Policy policy, const CallDefinition& call,
          std::vector<Suspects> suspects = {})
      : target_(target),
        policy_(std::move(policy)),
        call_(call),
        pinned_(pinned_for(policy_, call.name())),
        suspects_(std::move(suspects)) {
    for (const Suspects& some : suspects_) rejected_.push_back({some.name, some.reason});
  }
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }
  [[nodiscard]] const CallDefinition& call() const noexcept { return call_; }

  /// The route with the least estimated time that works, on the first engines that do: cuDNN's
  /// heuristics before its fallback engines. Throws `Unsupported`, with every reason, if there is
  /// none.
  [[nodiscard]] Draft first() {
    for (const Options& rivals : in_turn()) {
      if (std::optional<Draft> draft = cheapest_of(contenders(rivals))) return std::move(*draft);
    }
    throw Unsupported(message("no route can run ", call_.name(), " under ", policy_, ":\n  ",
                              join(rejected_, "\n  "), '\n', advice()));
  }

  /// Starts to compile the kernels of the route that `first` is likely to take, and returns any
  /// such.
  std::shared_ptr<const Route> anticipate() {
    for (const Options& rivals : in_turn()) {
      const std::vector<Contender> all = contenders(rivals);
      if (all.empty()) continue;
      std::shared_ptr<const Route> route = std::min_element(all.begin(), all.end())->draft.route;
      anticipate(*route);
      return route;
    }
    return nullptr;
  }

  /// Whether `Policy::quick_start` puts this route before the others.
  [[nodiscard]] bool prefers(const RouteOption& option) {
    if (!policy_.wants_quick_start()) return false;
    if (!quick_) quick_ = quick_routes(usual_routes(), call_.has_rival_routes());
    return std::find(quick_->begin(), quick_->end(), &option) != quick_->end();
  }

  /// What the tuner has to beat. A policy may leave only engines that need it to be tuned.
  [[nodiscard]] Draft untuned_choice() {
    try {
      return Planner(target_, policy_.tuned(false), call_, suspects_).first();
    } catch (const Unsupported&) {
      return first();
    }
  }

  [[nodiscard]] std::optional<Draft> try_route(const RouteOption& option) {
    std::optional<Contender> contender = enter(option);
    return contender ? complete(std::move(*contender)) : std::nullopt;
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
      // A recipe may leave a kernel's tiling open.
      const bool has_id = step->provider == Provider::tilings
                              ? used < recipe.engines.size() &&
                                    starts_with(recipe.engines[used], KernelStep::tiling_prefix)
                              : step->provider != Provider::own;
      require<Unsupported>(!has_id || used < recipe.engines.size(),
                           [] { return "the route has more steps"; });
      const std::string id = has_id ? recipe.engines[used++] : "";
      // cuBLASLt cannot tell whether an algorithm suits another alignment, and ranks them quickly.
      if (step->provider == Provider::blas && from != Origin::cache) {
        draft.choices.push_back(choose(*step, *draft.route, first_list(*step)));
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
    require_usable(*candidate, step, route);
    const SharedExecutable executable =
        status_of(*candidate, target_) == StepStatus::planned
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
    PlannedCall result{draft.plan(), report_on(draft, target_), draft.option->family};
    for (std::size_t i = 0; i < draft.choices.size(); ++i) {
      const Step& step = *draft.route->steps()[i];
      const Candidate& chosen = *draft.choices[i].candidate;
      if (step.needs_library())
        result.suppliers.push_back({step.provider, chosen.name(), chosen.family()});
      if (Isolator isolate = step.isolator())
        result.plan.products.emplace_back(i, std::move(isolate));
    }
    result.report.call = call_.name();
    result.report.rejected = std::exchange(rejected_, {});
    return result;
  }

 private:
  using Options = std::vector<const RouteOption*>;

  /// With no choices yet, and not yet held to the policy's route, engines or workspace.
  [[nodiscard]] Draft written(const RouteOption& option) const {
    const auto route = std::make_shared<Route>(policy_, target_.platform());
    option.write(*route);
    return {&option, route, {}};
  }

  /// All that can be written, but for the last resorts.
  [[nodiscard]] std::vector<Contender> usual_routes() const {
    std::vector<Contender> all;
    for (const RouteOption& option : call_.routes()) {
      if (option.last_resort) continue;
      static_cast<void>(failure_of([&] {
        const Draft draft = written(option);
        all.push_back({draft, estimate_at_best(*draft.route)});
      }));
    }
    return all;
  }

  [[nodiscard]] std::optional<Contender> enter(const RouteOption& option) {
    std::optional<Contender> contender;
    attempt([&] { return route_name(option); },
            [&] {
              require<Unsupported>(is_allowed(option),
                                   [] { return "is not the policy's only_route()"; });
              const Draft draft = start(option);
              contender = {draft, estimate_at_best(*draft.route)};
            });
    return contender;
  }

  /// Sets of routes, of which each is tried only if none before it works.
  [[nodiscard]] std::vector<Options> in_turn() {
    std::vector<Options> sets;
    for (const bool preferred : {true, false}) {
      const std::size_t rivals = sets.size();
      sets.emplace_back();
      for (const RouteOption& option : call_.routes()) {
        if (prefers(option) != preferred) continue;
        const bool is_rival = call_.has_rival_routes() && !option.last_resort;
        (is_rival ? sets[rivals] : sets.emplace_back()).push_back(&option);
      }
    }
    return sets;
  }

  [[nodiscard]] std::vector<Contender> contenders(const Options& options) {
    std::vector<Contender> all;
    for (const RouteOption* const option : options) {
      if (std::optional<Contender> one = enter(*option)) all.push_back(std::move(*one));
    }
    return all;
  }

  /// Asking cuDNN for its engines takes milliseconds, and can only raise a route's estimate. So it
  /// is asked only about a route that is in the lead.
  [[nodiscard]] std::optional<Draft> cheapest_of(std::vector<Contender> open) {
    while (!open.empty()) {
      const auto leader = std::min_element(open.begin(), open.end());
      if (leader->lists.size() < leader->draft.route->steps().size()) {
        examine(*leader);
        continue;
      }
      if (leader->draft.choices.size() < leader->lists.size()) {
        // Preparing may rule the likely engines out, and leave a far slower one.
        if (std::optional<Draft> draft = complete(*leader)) {
          leader->draft = std::move(*draft);
          leader->microseconds = estimate_of(leader->draft);
        } else {
          open.erase(leader);
        }
        continue;
      }
      Draft draft = std::move(leader->draft);
      open.erase(leader);
      for (const Contender& other : fastest_first(std::move(open))) {
        reject([&] { return route_name(*other.draft.option); },
               other.microseconds == unknown_time
                   ? "has no engine that may run it, or only one that launches for each group"
                   : message("is estimated at ", rounded_time(other.microseconds), " us"));
      }
      return draft;
    }
    return std::nullopt;
  }

  void examine(Contender& contender) {
    const Route& route = *contender.draft.route;
    for (const SharedStep& step : route.steps()) contender.lists.push_back(first_list(*step));
    if (contender.microseconds == unknown_time) return;
    Candidates likely;
    for (std::size_t i = 0; i < route.steps().size(); ++i) {
      const Step& step = *route.steps()[i];
      const auto first_usable = [&](const Candidates& list) -> SharedCandidate {
        for (const SharedCandidate& candidate : list) {
          if (failure_of([&] { require_usable(*candidate, step, route); }).empty())
            return candidate;
        }
        return nullptr;
      };
      likely.push_back(first_usable(contender.lists[i]));
      if (!likely.back()) likely.back() = first_usable(first_list(step, Source::fallback));
    }
    const bool works = std::find(likely.begin(), likely.end(), nullptr) == likely.end();
    contender.microseconds =
        works ? estimate_of(route, [&](std::size_t i) { return likely[i].get(); }) : unknown_time;
  }

  [[nodiscard]] std::optional<Draft> complete(Contender contender) {
    Draft& draft = contender.draft;
    const std::vector<SharedStep>& steps = draft.route->steps();
    if (contender.lists.size() < steps.size()) examine(contender);
    const bool works =
        attempt([&] { return route_name(*draft.option); },
                [&] {
                  if (steps.size() > 1) anticipate(*draft.route);
                  for (std::size_t i = 0; i < steps.size(); ++i)
                    draft.choices.push_back(choose(*steps[i], *draft.route, contender.lists[i]));
                });
    return works ? std::optional(std::move(draft)) : std::nullopt;
  }

  void anticipate(const Route& route) const {
    if (target_.kernels == nullptr) return;
    for (const SharedStep& step : route.steps()) {
      if (step->needs_library()) continue;
      // Preparing it will tell what is wrong.
      static_cast<void>(failure_of([&] { step->recall(target_, policy_, "")->anticipate(); }));
    }
  }

  [[nodiscard]] bool is_allowed(const RouteOption& option) const {
    const auto is_named = [&](const RouteOption& one) {
      return one.name.find(policy_.required_route()) != std::string::npos;
    };
    return is_named(option) || (call_.is_minor() && std::none_of(call_.routes().begin(),
                                                                 call_.routes().end(), is_named));
  }

  /// What to change in a policy that leaves no route.
  [[nodiscard]] std::string advice() const {
    const auto& routes = call_.routes();
    if (std::none_of(routes.begin(), routes.end(), [&](const auto& r) { return is_allowed(r); })) {
      std::string names;
      for (const RouteOption& option : routes) names += message("  ", option.name, '\n');
      return "only_route() names none of this call's routes. Give a part of one of these, in the "
             "same case, or see the manual for the types, layouts and sizes that yours takes:\n" +
             names;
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

  void require_fit(std::size_t bytes) const {
    require<Unsupported>(bytes <= policy_.max_workspace(), [&] {
      return message("needs ", bytes, " bytes of workspace, over the limit");
    });
  }

  /// As far as can be told without preparing it.
  void require_usable(const Candidate& candidate, const Step& step, const Route& route) const {
    if (candidate.objection != nullptr) throw Unsupported(candidate.objection);
    for (const Suspects& some : suspects_) {
      if (step.needs_library() && some.has(candidate)) throw Unsupported(some.reason);
    }
    if (step.provider == Provider::cudnn) require_allowed(candidate);
    require_fit(route.scratch_bytes() + candidate.workspace_bytes);
  }

  void require_allowed(const Candidate& candidate) const {
    if (policy_.engine_rules().empty()) return;
    const EngineId id = EngineId::parse(candidate.id()).value_or(EngineId{-1, {}});
    if (const char* const rule = rule_against(policy_, call_.name(), id)) throw Unsupported(rule);
  }

  /// With no choices yet.
  [[nodiscard]] Draft start(const RouteOption& option) const {
    Draft draft = written(option);
    require_fit(draft.route->scratch_bytes());
    bool may_pin = pinned_ == nullptr || option.name == empty_route;
    for (const SharedStep& step : draft.route->steps())
      may_pin = may_pin || step->provider == Provider::cudnn;
    require<Unsupported>(may_pin, [] { return "runs none of cuDNN's engines, but one is pinned"; });
    return draft;
  }

  [[nodiscard]] Candidates first_list(const Step& step, Source source = Source::heuristics) {
    Candidates list = candidates(step, source);
    put_precompiled_first(list);
    return list;
  }

  Choice choose(const Step& step, const Route& route, const Candidates& suggested) {
    for (const Source source : {Source::heuristics, Source::fallback}) {
      for (const SharedCandidate& candidate :
           source == Source::heuristics ? suggested : first_list(step, source)) {
        Choice choice{};
        if (attempt([&] { return candidate->name(); },
                    [&] {
                      choice = prepare(candidate, step, route,
                                       step.provider == Provider::tilings ? "its estimate"
                                                                          : source_name(source));
                    }))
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
  const EngineId* pinned_;
  std::vector<Suspects> suspects_;
  std::optional<Options> quick_;
  std::vector<Rejection> rejected_;
};

}  // namespace safednn::detail
