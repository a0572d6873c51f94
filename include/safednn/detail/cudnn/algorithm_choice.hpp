#pragma once

// Selecting the algorithm for one pass of a convolution's descriptor.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/core/text.hpp"
#include "safednn/detail/cudnn/checked_convolution.hpp"
#include "safednn/detail/io/cache_access.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

template <class Id>
class AlgorithmChoice {
 public:
  AlgorithmChoice(const Handle& handle, const DescribedConvolution& convolution,
                  const Policy& asked)
      : handle_(handle), convolution_(convolution), policy_(strictest(convolution.policy, asked)) {
    const char* const call = pass_name(Api::pass);
    for (const EngineRule& rule : asked.engine_rules()) {
      require(!rule.pins || pinned_for(asked, call) != nullptr, [&] {
        return message("the policy pins ", rule.engine, " for ", rule.call, ", but this is ", call,
                       ". Call pin_engine(\"", rule.engine, "\", \"", call, "\").");
      });
    }
  }

  [[nodiscard]] Algorithm<Id> make() const {
    static_cast<void>(handle_.get());  // Throws if it was moved from.
    const auto scope = handle_.stream().scope();
    require_some_algorithm(Platform::of_device(handle_.device()),
                           job_of(Api::pass, convolution_.spec));
    return handle_.cache() ? through(*handle_.cache()) : decide();
  }

 private:
  using Api = PassCalls<Id>;

  [[nodiscard]] Algorithm<Id> through(const PlanCache& cache) const {
    const std::string machine = describe_machine(handle_.device());
    const std::string key = message("algorithm on ", machine, "; ", convolution_.spec, "; ",
                                    policy_, "; ", pass_name(Api::pass));
    const std::optional<std::string> entry = CacheAccess::find(cache, key);
    const std::optional<Algorithm<Id>> stored = entry ? follow(*entry) : std::nullopt;
    CacheAccess::count(cache, stored.has_value());
    if (stored) return *stored;
    // Older releases kept no algorithms.
    require<Unsupported>(!cache.is_read_only() || CacheAccess::is_of_older_edition(cache), [&] {
      return message("the read-only plan cache ", cache.path(), " has no ", entry ? "usable " : "",
                     pass_name(Api::pass), " algorithm for ", convolution_.spec, ", under ",
                     policy_, ", on ", machine,
                     ". Select it once with a writable cache, on such a machine.");
    });

    const Algorithm<Id> own = decide();
    CacheAccess::mark_edition(cache);
    const std::string text =
        message(static_cast<int>(own.id), '|', own.deterministic ? 1 : 0, '|', own.engine);
    // All take the first choice, and so compute the same bits.
    const auto earlier = CacheAccess::put(cache, key, text, /*replace=*/entry.has_value());
    return earlier ? follow(*earlier).value_or(own) : own;
  }

  /// From "id|deterministic|engine", if that passes the checks that a new choice would.
  [[nodiscard]] std::optional<Algorithm<Id>> follow(std::string_view entry) const {
    const std::int64_t id = parse_integer(take_field(entry, '|')).value_or(-1);
    const bool deterministic = take_field(entry, '|') == "1";
    if (id < 0 || id >= Api::count || entry.empty() == has_engine_rules(policy_, Api::pass))
      return std::nullopt;
    try {
      return first_admitted<Id>(
          {with_workspace({static_cast<Id>(id), 0, deterministic, std::string(entry)})}, policy_);
    } catch (const Unsupported&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] Algorithm<Id> decide() const {
    Algorithm<Id> best = best_algorithm();
    if (!has_engine_rules(policy_, Api::pass)) return best;
    const StandIn::Chosen chosen = StandIn(handle_, convolution_, Api::pass).choose(policy_);
    return with_workspace({best.id, 0, best.deterministic && chosen.deterministic, chosen.engine});
  }

  /// Enough both for a checked call and for a raw one. Throws `Unsupported` if it may not run.
  [[nodiscard]] Algorithm<Id> with_workspace(Algorithm<Id> algorithm) const {
    algorithm.workspace_bytes = require_usable(handle_, convolution_, algorithm, policy_);
    if (algorithm.engine.empty()) return algorithm;
    algorithm.workspace_bytes =
        std::max(workspace_of(handle_, convolution_, algorithm.id).value_or(0),
                 StandIn(handle_, convolution_, Api::pass, algorithm.engine)
                     .workspace_for_any_blend(policy_.max_workspace()));
    return algorithm;
  }

  [[nodiscard]] std::vector<typename Api::Performance> cudnn_ranking() const {
    if (policy_.is_tuned()) handle_.stream().require_not_capturing("timing algorithms");
    std::vector<typename Api::Performance> results(32);  // Each algorithm, in each math type.
    int count = 0;
    safednn::check(Api::with(convolution_,
                             [&](auto... descriptors) {
                               return (policy_.is_tuned() ? Api::time : Api::rank)(
                                   handle_.get(), descriptors..., static_cast<int>(results.size()),
                                   &count, results.data());
                             }),
                   "ranking cuDNN's algorithms");
    results.resize(static_cast<std::size_t>(count));
    return results;
  }

  [[nodiscard]] Algorithm<Id> best_algorithm() const {
    std::vector<Algorithm<Id>> ranked;
    std::optional<Algorithm<Id>> faulty;  // A raw call would get no stand-in for it.
    std::string objections;
    for (const auto& result : cudnn_ranking()) {
      if (result.status != CUDNN_STATUS_SUCCESS) continue;
      if (const char* const objection =
              objection_to(result.algo, convolution_.spec.type(), policy_)) {
        objections += message("Algorithm ", static_cast<int>(result.algo), ' ', objection, ". ");
        continue;
      }
      // The ranking's own figure may be for another math type than the descriptor's.
      try {
        const auto bytes = workspace_with_stand_in(handle_, convolution_, result.algo);
        if (!bytes) continue;
        ranked.push_back({result.algo, *bytes, result.determinism == CUDNN_DETERMINISTIC});
        if (leaves_the_engine_open(result.algo) &&
            StandIn(handle_, convolution_, Api::pass).is_needed()) {
          faulty = ranked.back();
          ranked.pop_back();
        }
      } catch (const Unsupported& error) {
        objections += message(error.what(), ' ');
      }
    }
    if (faulty) ranked.push_back(*faulty);
    return first_admitted(ranked, policy_, objections);
  }

  const Handle& handle_;
  const DescribedConvolution& convolution_;
  Policy policy_;
};

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
