#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/planner/agreement.hpp"
#include "safednn/detail/planner/meter.hpp"
#include "safednn/detail/planner/timed_drafts.hpp"

namespace safednn::detail {

struct Verdict {
  std::optional<std::size_t> winner;  ///< None, if each is wrong or breaks the policy.
  std::string check;                  ///< For `PlanReport::check`.
  bool provisional = false;           ///< Something, such as more memory, could change it.
};

/// Keeps a fast kernel that is wrong from winning. A winner needs one witness: another engine, on
/// another route if there is one, that gives the same values.
class ResultChecker {
 public:
  ResultChecker(Planner& planner, Meter& meter, const TimedDrafts& field)
      : planner_(planner), agreement_(planner.call(), planner.policy(), meter), timed_(field) {}

  /// The first in `order` that has a witness. Where that cannot be settled, the earliest draft
  /// that has the least against it.
  [[nodiscard]] Verdict judge(const std::vector<std::size_t>& order) {
    std::string failure;
    for (const std::size_t i : order) {
      const TimedDraft& contender = timed_[i];
      if (finding_on(contender) != Finding::none) continue;
      if (dropped_.size() == most_hearings) break;
      Comparison comparison;
      failure = Planner::failure_of([&] { comparison = hear(contender); });
      if (!failure.empty()) break;
      if (comparison.finding == Finding::none) return {i, comparison.text};
      planner_.reject([&] { return name_of(contender.draft); }, comparison.text);
      dropped_.push_back({comparison.finding, contender.route_and_engines});
    }
    const auto is_refuted = [](const Dropped& one) { return one.finding == Finding::refuted; };
    if (std::any_of(dropped_.begin(), dropped_.end(), is_refuted))
      return {std::nullopt, "the fastest candidates disagree with the last route",
              !failure.empty()};
    const std::string check = failure.empty()
                                  ? "no two engines agree, so speed did not decide"
                                  : "could not be compared, so speed did not decide: " + failure;
    for (const Finding finding : {Finding::none, Finding::contradicted}) {
      for (std::size_t i = 0; i < timed_.size(); ++i) {
        if (finding_on(timed_[i]) == finding) return {i, check, !failure.empty()};
      }
    }
    return {std::nullopt, "no candidate that was timed repeats its own bits"};
  }

 private:
  static constexpr std::size_t most_witnesses = 3;
  static constexpr std::size_t most_hearings = 8;

  /// In microseconds. The definition can take a thousand times as long.
  static constexpr double affords_the_definition = 500;

  enum class Finding : std::uint8_t {
    none,
    contradicted,
    refuted,  ///< By the last route, which computes the call by its definition.
    unsteady
  };

  struct Comparison {
    Finding finding = Finding::none;
    std::string text;
  };

  /// A finding holds for an engine on a route, whatever its knobs.
  struct Dropped {
    Finding finding;
    std::string route_and_engines;
  };

  [[nodiscard]] Finding finding_on(const TimedDraft& timed) const {
    for (const Dropped& earlier : dropped_) {
      if (earlier.route_and_engines == timed.route_and_engines) return earlier.finding;
    }
    return Finding::none;
  }

  [[nodiscard]] Comparison hear(const TimedDraft& contender) {
    if (planner_.policy().is_deterministic() && !agreement_.repeats(contender.draft)) {
      return {Finding::unsteady,
              "gives other values each time, though it is listed as deterministic"};
    }
    Comparison comparison{Finding::none, "there is no other engine to compare it with"};
    const auto agrees = [&](const Draft& witness) {
      const std::string dispute = agreement_.dispute(contender.draft, witness);
      comparison = dispute.empty()
                       ? Comparison{Finding::none, "agrees with " + name_of(witness)}
                       : Comparison{Finding::contradicted, message("gives wrong values, ", dispute,
                                                                   " from ", name_of(witness))};
      return comparison.finding == Finding::none;
    };
    std::vector<std::size_t> list = witnesses(contender, /*on_its_route=*/false);
    // Witnesses on its own route come into it only if the definition is missing, or too slow.
    std::optional<Draft> definition;
    if (list.empty() && contender.timing.microseconds < affords_the_definition)
      definition = definition_for(*contender.draft.option);
    if (list.empty() && !definition) list = witnesses(contender, /*on_its_route=*/true);
    for (const std::size_t i : list) {
      if (agrees(timed_[i].draft)) return comparison;
    }
    // The definition is slow, so it only settles a dispute, or stands in for a missing witness.
    if (!definition) definition = definition_for(*contender.draft.option);
    if (definition && !agrees(*definition)) comparison.finding = Finding::refuted;
    return comparison;
  }

  /// The call's last route, if that was not timed, and runs only the library's own kernels.
  [[nodiscard]] std::optional<Draft> definition_for(const RouteOption& contender) {
    const RouteOption& last = planner_.call().routes().back();
    if (timed_.has(&last) || last.family != contender.family ||
        !planner_.policy().required_route().empty())
      return std::nullopt;
    Route route(planner_.policy());
    if (!Planner::failure_of([&] { last.write(route); }).empty() || route.needs_library())
      return std::nullopt;
    return planner_.try_route(last);
  }

  /// One on the same route would share a fault in the route's own steps. Another family draws other
  /// random numbers.
  [[nodiscard]] std::vector<std::size_t> witnesses(const TimedDraft& contender,
                                                   bool on_its_route) const {
    std::vector<std::size_t> list;
    for (const std::size_t i : timed_.leaders(&TimedDraft::route_and_engines, 1)) {
      const TimedDraft& other = timed_[i];
      if (list.size() < most_witnesses && other.engines != contender.engines &&
          other.draft.option->family == contender.draft.option->family &&
          (other.route == contender.route) == on_its_route)
        list.push_back(i);
    }
    return list;
  }

  Planner& planner_;
  Agreement agreement_;
  const TimedDrafts& timed_;
  std::vector<Dropped> dropped_;
};

}  // namespace safednn::detail
