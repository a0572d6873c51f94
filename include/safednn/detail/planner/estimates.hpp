#pragma once

// What a route is expected to take, and how routes rank by that.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/planner/draft.hpp"

namespace safednn::detail {

inline constexpr double unknown_time = std::numeric_limits<double>::infinity();

/// In microseconds, or `unknown_time`. `candidate_of` a step may be null.
inline double estimate_of(const Route& route,
                          FunctionRef<const Candidate*(std::size_t)> candidate_of) {
  double total = 0;
  for (const Loop& loop : route.loops()) {
    for (std::size_t i = loop.begin; i < loop.end; ++i) {
      const Candidate* const candidate = candidate_of(i);
      const std::optional<double> one =
          candidate != nullptr && candidate->microseconds
              ? candidate->microseconds
              : route.steps()[i]->estimate(route.platform(), route.policy());
      if (!one) return unknown_time;
      total += counted(loop.trips) * *one;
    }
  }
  return total;
}

inline double estimate_of(const Draft& draft) {
  return estimate_of(*draft.route, [&](std::size_t i) { return draft.choices[i].candidate.get(); });
}

/// Before any library is asked.
inline double estimate_at_best(const Route& route) {
  return estimate_of(route, [](std::size_t /*step*/) -> const Candidate* { return nullptr; });
}

/// A route that is written. Its estimate sharpens as it is examined, and then given its choices.
struct Contender {
  Draft draft;
  double microseconds;
  std::vector<Candidates> lists{};  ///< The first for each step, once it has been examined.

  /// Memory has a price too: a GiB of scratch has to save a fifth of the time.
  [[nodiscard]] double price() const noexcept {
    const Route::Handicap& handicap = draft.route->handicap();
    return (microseconds * handicap.factor + handicap.microseconds) *
           (1 + static_cast<double>(draft.route->scratch_bytes()) / 0x1p32);
  }
  bool operator<(const Contender& other) const noexcept { return price() < other.price(); }
};

/// Those that `Policy::quick_start` puts before the others: each that needs no library, unless one
/// of its rivals should be several times faster.
inline std::vector<const RouteOption*> quick_routes(const std::vector<Contender>& all,
                                                    bool are_rivals) {
  constexpr double several = 3, trifle = 10;
  double least = unknown_time;
  for (const Contender& one : all) least = std::min(least, one.microseconds);
  std::vector<const RouteOption*> quick;
  for (const Contender& one : all) {
    if (!one.draft.route->needs_library() &&
        (!are_rivals || one.microseconds <= several * least + trifle))
      quick.push_back(one.draft.option);
  }
  return quick;
}

}  // namespace safednn::detail
