#pragma once

// Where the plans for a GPU come from: the cache, the nearest shape, the tuner or the heuristics.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <gsl/util>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/io/cache_access.hpp"
#include "safednn/detail/planner/proof.hpp"
#include "safednn/detail/planner/request.hpp"
#include "safednn/detail/planner/testbed.hpp"
#include "safednn/detail/planner/tuner.hpp"

namespace safednn::detail {

/// Under which a cache has the plan. An untuned choice is only as good as the estimates that made
/// it, so their `edition` is a part of its key.
inline std::string entry_key(const Request& request, const std::string& machine) {
  return plan_key(request, machine) + (request.policy.is_tuned() ? "" : message("; ", edition));
}

/// Plans one request on a context.
class Build {
 public:
  Build(ContextState& context, const Request& request)
      : context_(context),
        request_(request),
        cache_(context.handle.cache()     ? &*context.handle.cache()
               : request.hints != nullptr ? &request.hints->cache
                                          : nullptr),
        target_{context.handle.get(),
                &context.kernels,
                nullptr,
                cache_ != nullptr ? &stored_code_ : nullptr,
                request.hints != nullptr,
                context.cublas} {}
  Build(const Build&) = delete;
  Build& operator=(const Build&) = delete;

  [[nodiscard]] Plans run() {
    const auto scope = context_.handle.stream().scope();
    context_.handle.stream().require_not_capturing("building an operation");
    context_.require_own_stream();
    const RelaxedCaptureScope relaxed;
    context_.unload_spare_kernels();
    Plans result = cache_ != nullptr ? through_cache() : decide();
    context_.require_compatible_libraries();

    const Policy& policy = request_.policy;
    const bool arbitrary = policy.is_tuned() || result.report.origin == Origin::borrowed;
    if (policy.is_deterministic() && arbitrary && !on_disk_) {
      notes_.emplace_back(
          "this choice repeats its bits only within this process, because no cache file holds it. "
          "Give the context a PlanCache with a path.");
    }
    if (cache_ != nullptr) {
      for (std::string& problem : cache_->problems()) notes_.push_back(std::move(problem));
    }
    result.report.notes = std::move(notes_);
    return result;
  }

  /// Starts to compile the kernels that `run` is likely to take, each on a thread of its own.
  void anticipate() const {
    if (request_.hints != nullptr && !request_.hints->recipes.empty()) return;
    if (cache_ != nullptr && CacheAccess::find(*cache_, entry_key(request_, context_.machine)))
      return;
    const auto scope = context_.handle.stream().scope();
    for (const CallDefinition& call : request_.calls) {
      if (const auto route = Planner(target_, request_.policy.tuned(false), call).anticipate())
        proof_.anticipate(*route);
    }
  }

 private:
  Plans through_cache() {
    std::string own_key = entry_key(request_, context_.machine);
    std::string borrowed_key = own_key + "; borrowed";
    std::optional<Plans> result;
    if (request_.hints != nullptr && request_.hints->may_borrow)
      result = look_up(borrowed_key, Origin::borrowed);
    if (!result) result = look_up(own_key, Origin::cache);
    CacheAccess::count(*cache_, result.has_value());
    if (!result && cache_->is_read_only()) {
      require<Unsupported>(was_planned_by_older_release(), [&] { return describe_miss(); });
      notes_.emplace_back(
          "an older release wrote the read-only cache, so this has today's untuned choice. "
          "Write the cache again to spare that.");
      result = by_estimates();
    }
    if (result) {
      store_code(*result);
      return std::move(*result);
    }

    result = decide();
    if (provisional_) return std::move(*result);
    CacheAccess::mark_edition(*cache_);
    store_code(*result);
    const bool borrowed = result->report.origin == Origin::borrowed;
    std::string& key = borrowed ? borrowed_key : own_key;
    if (!CacheAccess::put(*cache_, key, recipe_text(result->report), /*replace=*/false)) {
      on_disk_ = CacheAccess::is_on_disk(*cache_, key);
    } else if (auto theirs = look_up(key, borrowed ? Origin::borrowed : Origin::cache)) {
      result = std::move(theirs);  // All take the first choice, and so compute the same bits.
    }
    return std::move(*result);
  }

  /// Such a release had other keys for untuned choices, and cut graphs into other pieces.
  [[nodiscard]] bool was_planned_by_older_release() {
    if (!notes_.empty()) return false;
    std::string key = plan_key(request_, context_.machine);
    if (!request_.policy.is_tuned() && CacheAccess::contains(*cache_, key))
      return look_up(key, Origin::cache).has_value();
    return request_.is_piece && CacheAccess::is_of_older_edition(*cache_);
  }

  /// An entry that fails here may suit others, such as those with another cuBLASLt. So it stays,
  /// and `key` moves on to the entry for those on whom it fails in the same way.
  std::optional<Plans> look_up(std::string& key, Origin origin) {
    std::optional<Plans> result;
    std::string failure;
    while (const std::optional<std::string> entry = CacheAccess::find(*cache_, key)) {
      failure = Planner::failure_of(
          [&] { result = follow(*entry, Origin::cache, origin == Origin::borrowed); });
      if (result) {
        result->report.origin = origin;
        on_disk_ = CacheAccess::is_on_disk(*cache_, key);
        return result;
      }
      key += "; after failure " + Hash().add(failure).text();
    }
    if (!failure.empty()) notes_.push_back("the cache's entry could not be used: " + failure);
    return result;
  }

  /// Throws `Error` unless every call can follow its recipe.
  [[nodiscard]] Plans follow(std::string_view recipes, Origin origin, bool is_borrowed) {
    Plans result(request_, context_.gpu_name);
    result.report.origin = origin;
    for (const CallDefinition& call : request_.calls) {
      const Recipe recipe = take_recipe(recipes);
      Planner planner(target_, request_.policy, call);
      PlannedCall planned = planner.finish(call.is_later_addition && recipe.route.empty()
                                               ? planner.first()
                                               : planner.recall(recipe, origin));
      if (origin == Origin::cache) planned.report.microseconds = recipe.microseconds;
      if (!is_borrowed) {
        if (const auto objection = proof_.objection_to(call, planned))
          throw Unsupported(message(name_of(planned.report), ' ', *objection));
      }
      result.add(std::move(planned));
    }
    return result;
  }

  [[nodiscard]] std::string describe_miss() const {
    std::string text =
        message("the read-only plan cache ", cache_->path(), " has no plan for ", request_.spec,
                ", under ", request_.policy, ", on ", context_.machine,
                ". Build it once with a writable cache, on such a machine.");
    for (const std::string& note : notes_) text += "\n  " + note;
    for (const std::string& problem : cache_->problems()) text += "\n  " + problem;
    return text;
  }

  [[nodiscard]] Plans by_estimates() {
    Plans result(request_, context_.gpu_name);
    result.plan_all(request_.calls, [&](const CallDefinition& call) {
      return proof_.first_sound(call, [&](const std::vector<Suspects>& suspects) {
        return plan_by_heuristics(target_, request_.policy.tuned(false), call, suspects);
      });
    });
    return result;
  }

  Plans decide() {
    if (request_.hints != nullptr && !request_.hints->recipes.empty()) {
      std::optional<Plans> borrowed;
      const std::string failure = Planner::failure_of([&] {
        borrowed = follow(request_.hints->recipes, Origin::borrowed, /*is_borrowed=*/true);
      });
      if (borrowed) return std::move(*borrowed);
      notes_.push_back("the nearest shape's choice does not fit: " + failure);
    }
    if (request_.calls.size() > 1 || (!request_.is_piece && proof_.is_needed())) anticipate();
    if (!request_.policy.is_tuned()) return by_estimates();
    Plans result(request_, context_.gpu_name);
    result.report.origin = Origin::tuning;
    const Handle recorder(Stream::create(context_.handle.device(), cudaStreamNonBlocking));
    result.plan_all(request_.calls, [&](const CallDefinition& call) {
      return proof_.first_sound(call, [&](const std::vector<Suspects>& suspects) {
        return tune(call, suspects, recorder, result.report);
      });
    });
    context_.allocator.release_unused();
    return result;
  }

  PlannedCall tune(const CallDefinition& call, const std::vector<Suspects>& suspects,
                   const Handle& recorder, const Report& so_far) {
    Planner planner(target_, request_.policy, call, suspects);
    const Draft usual = planner.untuned_choice();
    if (!Testbed::can_replay(call.parameters())) return planner.finish(usual);
    std::optional<Testbed> testbed;
    try {
      testbed.emplace(context_, recorder, call);
    } catch (const OutOfMemory&) {
      notes_.push_back(
          message(call.name(), " was not tuned, for want of memory for a set of operands."));
      provisional_ = true;
      return planner.finish(usual);
    }
    const auto observer = [&](TuningProgress progress) {
      progress.problem = so_far.problem;
      if (context_.on_tuning) context_.on_tuning(progress);
    };
    std::optional<Recipe> twin;
    if (call.accumulates() && !so_far.plans.empty()) twin = recipe_of(so_far.plans.back());
    PlannedCall planned = Tuner::tune(planner, *testbed, observer, usual, twin);
    if (planned.provisional) {
      notes_.push_back(message("the tuning of ", call.name(),
                               " was cut short, so no cache will keep it. If memory ran out, free "
                               "some, or set Policy().workspace_limit()."));
      provisional_ = true;
    }
    return planned;
  }

  [[nodiscard]] std::string code_key(const std::string& key) const {
    return code_prefix + context_.machine + "; " + key;
  }

  [[nodiscard]] std::optional<std::string> find_code(const std::string& key) const {
    return CacheAccess::find(*cache_, code_key(key));
  }

  void store_code(const Plans& chosen) {
    for (const Plan& plan : chosen.plans) {
      for (const SharedExecutable& step : plan.steps) {
        if (step->code_key.empty()) continue;
        if (cache_->is_read_only()) {
          if (step->compiled) {
            notes_.push_back(message("the ", step->code_key, " was compiled, since the read-only ",
                                     "cache lacks it. Write the cache again to spare that."));
          }
          continue;
        }
        const std::string key = code_key(step->code_key);
        if (!step->compiled && CacheAccess::contains(*cache_, key)) continue;
        const std::optional<std::string> stored = CacheAccess::find(*cache_, key);
        const std::string failure = Planner::failure_of([&] {
          if (const std::string code = step->code(); code != stored)
            CacheAccess::put(*cache_, key, code, /*replace=*/stored.has_value());
        });
        if (!failure.empty()) {
          notes_.push_back(message(
              "the ", step->code_key,
              " cannot be cached. Exclude that engine, or have it compiled in each process: ",
              failure));
        }
      }
    }
  }

  ContextState& context_;
  const Request& request_;
  const PlanCache* cache_;
  CodeStore stored_code_ = [this](const std::string& key) { return find_code(key); };
  Target target_;
  Proof proof_{context_, request_, target_, cache_};
  std::vector<std::string> notes_;
  bool provisional_ = false;
  bool on_disk_ = false;
};

inline Plans plan_on(ContextState& context, const Request& request) {
  const ThreadGuard guard(context.user);
  return Build(context, request).run();
}

/// Gives the plans for a request.
using Planning = FunctionRef<Plans(const Request&)>;

/// Plans for `context`, and grows its workspace to match. While that would pass the bound of a
/// `Dynamic`, or there is no memory for it, plans again under a lower limit: the last routes of
/// most operations need none. A bound that no route can keep is dropped.
inline Plans plan_and_reserve(const Request& original, ContextState& context, Planning planning) {
  const ThreadGuard guard(context.user);
  const auto no_thread_is_left = gsl::finally([&] { context.kernels.stop_anticipating(); });
  std::optional<Request> limited;
  std::vector<Rejection> too_large;
  std::exception_ptr shortage;
  bool is_bounded = original.hints != nullptr;
  const auto plan = [&] {
    try {
      return planning(limited ? *limited : original);
    } catch (const Unsupported&) {  // The caller must not be blamed for a limit that was set here.
      if (shortage) std::rethrow_exception(shortage);
      if (!limited) throw;
    }
    is_bounded = false;
    too_large.clear();
    return planning(original);
  };
  for (;;) {
    Plans planned = plan();
    // A `Dynamic` builds between calls, and its next shape will want that memory again.
    if (std::exchange(context.has_verified, false) && original.hints == nullptr)
      context.allocator.release_unused();
    const std::size_t bytes = planned.workspace_bytes();
    std::size_t limit = is_bounded ? original.hints->workspace_bound : bytes;
    const char* reason = "over the bound of the range that was warmed up";
    try {
      if (bytes <= limit) {
        if (!original.policy.uses_caller_workspace()) context.reserve_workspace(bytes);
        planned.reject_first(std::move(too_large));
        return planned;
      }
    } catch (const OutOfMemory&) {
      const std::size_t least = original.least_workspace;
      const std::optional<PlanCache>& cache = context.handle.cache();
      if (bytes <= least || (cache && cache->is_read_only())) throw;
      limit = std::max(least + (bytes - least) / 4, context.workspace_bytes());
      reason = "out of memory";
      shortage = std::current_exception();
    }
    too_large.push_back({message("plans with ", bytes, " bytes of workspace"), reason});
    limited = original;
    limited->policy = original.policy.workspace_limit(limit);
  }
}

}  // namespace safednn::detail
