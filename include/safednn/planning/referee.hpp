#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/planning/field.hpp"
#include "safednn/planning/meter.hpp"

namespace safednn::detail {

struct Verdict {
  std::size_t winner;
  std::string check;  ///< For `PlanReport::check`.
};

/// Keeps a fast kernel that is wrong from winning. A winner needs one witness: another engine that
/// gives the same values.
class Referee {
 public:
  Referee(Planner& planner, Meter& meter, const Field& field) noexcept
      : planner_(planner), meter_(meter), field_(field) {}

  /// The first in `order` that has a witness. Where that cannot be settled, the usual choice stays.
  [[nodiscard]] Verdict judge(const std::vector<std::size_t>& order) {
    std::vector<std::string> wrong;
    std::vector<Rejection> dropped;
    for (const std::size_t i : order) {
      const Entrant& contender = field_[i];
      if (std::find(wrong.begin(), wrong.end(), contender.engines) != wrong.end()) continue;
      if (wrong.size() == most_witnesses) break;
      Hearing hearing;
      const std::string failure = Planner::failure_of([&] { hearing = hear(contender); });
      if (!failure.empty())
        return {0, "could not be compared, so the untuned choice stays: " + failure};
      if (!hearing.upheld) {
        wrong.push_back(contender.engines);
        dropped.push_back({name_of(contender.draft), hearing.text});
        continue;
      }
      for (const Rejection& one : dropped) planner_.reject([&] { return one.name; }, one.reason);
      return {i, hearing.text};
    }
    return {0, message("no two engines agree, so the untuned choice stays (", join(dropped, "; "),
                       ')')};
  }

 private:
  static constexpr std::size_t most_witnesses = 4;

  struct Hearing {
    bool upheld = false;
    std::string text;
  };

  [[nodiscard]] Hearing hear(const Entrant& contender) {
    const Plan plan = contender.draft.plan();
    if (planner_.policy().is_deterministic() && meter_.difference(plan, plan) > 0) {
      return {false, "gives other values each time, though it is listed as deterministic"};
    }
    Hearing hearing{true, "there is no other engine to compare it with"};
    const auto agrees = [&](const Draft& witness) {
      const double difference = meter_.difference(plan, witness.plan());
      hearing.upheld = difference <= tolerance();
      hearing.text = hearing.upheld ? "agrees with " + name_of(witness)
                                    : message("gives wrong values, off by ", difference,
                                              " of the largest from ", name_of(witness));
      return hearing.upheld;
    };
    std::size_t heard = 0;
    for (const std::size_t i : field_.leaders(&Entrant::engines, 1)) {
      if (field_[i].engines == contender.engines) continue;
      if (heard++ == most_witnesses) break;
      if (agrees(field_[i].draft)) return hearing;
    }
    // The last route is a plain kernel of our own. It is slow, so it only settles a dispute.
    const Problem::Option& last = planner_.problem().routes().back();
    if (heard > 0 && last.last_resort && &last != contender.draft.option) {
      if (const std::optional<Draft> draft = planner_.try_route(last)) agrees(*draft);
    }
    return hearing;
  }

  /// Far above what rounding does, and far below what a missing term or a wrong index does.
  [[nodiscard]] double tolerance() const {
    double most = 1e-8;
    for (const Parameter& parameter : planner_.problem().parameters()) {
      if (parameter.type == DataType::bfloat16) most = std::max(most, 0.04);
      if (parameter.type == DataType::float16) most = std::max(most, 0.01);
      if (parameter.type == DataType::float32)
        most = std::max(most, planner_.policy().allows_tf32() ? 0.01 : 0.001);
    }
    return most;
  }

  Planner& planner_;
  Meter& meter_;
  const Field& field_;
};

}  // namespace safednn::detail
