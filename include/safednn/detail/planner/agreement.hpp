#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/planner/meter.hpp"
#include "safednn/detail/planner/planner.hpp"

namespace safednn::detail {

/// Tells whether two drafts of one problem compute the same values.
class Agreement {
 public:
  Agreement(const CallDefinition& call, const Policy& policy, Meter& meter)
      : meter_(meter), is_product_(call.is_product()), has_chain_(call.has_chain) {
    for (const Parameter& parameter : call.parameters()) {
      if (!is_floating_point(parameter.type)) continue;
      const bool is_tf32 =
          parameter.type == DataType::float32 && policy.allows_tf32();  // It has half's precision.
      narrow_to(facts_of(is_tf32 ? DataType::float16 : parameter.type).tolerance,
                std::ldexp(1, facts_of(parameter.type).precision));
    }
  }

  /// Whether two runs give the same bits.
  [[nodiscard]] bool repeats(const Draft& draft) {
    const Plan plan = draft.plan();
    const Difference found = worst_of(meter_.differences(plan, plan, std::nullopt));
    return found.largest == 0 && found.unlike == 0;
  }

  /// How far apart they are. Empty if they agree.
  [[nodiscard]] std::string dispute(const Draft& a, const Draft& b) {
    std::string text = dispute_on_fractions(a.plan(), b.plan());
    if (!text.empty() || a.is_inexact() || b.is_inexact()) return text;
    return dispute_on_whole_numbers(a.plan(), b.plan()).text;
  }

  /// The same in as few runs as will do. A product gets fractions only if an activation blurs its
  /// whole numbers, and never before a chain.
  [[nodiscard]] std::string quick_dispute(const Plan& a, const Plan& b, bool is_inexact) {
    if (is_product_ && !is_inexact) {
      const OnWholeNumbers found = dispute_on_whole_numbers(a, b);
      if (!found.text.empty() || found.was_exact || has_chain_) return found.text;
    }
    return dispute_on_fractions(a, b);
  }

 private:
  struct OnWholeNumbers {
    std::string text{};
    bool was_exact = false;
  };

  static constexpr int most_thinnings = 8;
  static constexpr const char* unlike = "with NaN, infinities or unwritten elements that differ";

  /// Whole numbers that differ at all differ by more.
  static constexpr double half_a_term = 0.5;

  void narrow_to(double tolerance, double exact_up_to) noexcept {
    tolerance_ = std::max(tolerance_, tolerance);
    exact_up_to_ = std::min(exact_up_to_, exact_up_to);
  }

  [[nodiscard]] std::string dispute_on_fractions(const Plan& a, const Plan& b) {
    const std::vector<Difference> all = meter_.differences(a, b, std::nullopt);
    // A result may cancel to nothing but rounding, as a query's gradient does beside one key.
    const float least = worst_of(all).magnitude / 128;
    for (const Difference& found : all) {
      if (found.unlike > 0) return unlike;
      if (found.largest > tolerance_ * std::max(found.magnitude, least))
        return message("off by ", found.largest, " in values of up to ", found.magnitude);
    }
    return "";
  }

  /// Among fractions, one term of a long sum is lost in the rounding. So the terms become 1 and -1,
  /// and as many of them zero as it takes for the sums to be exact.
  [[nodiscard]] OnWholeNumbers dispute_on_whole_numbers(const Plan& a, const Plan& b) {
    for (int i = 0; i < most_thinnings; ++i) {
      const Difference found = worst_of(meter_.differences(a, b, density_));
      // On such large operands, a softmax or a recurrence would magnify any rounding.
      if (found.fraction > 0 && !is_product_) break;
      // A partial sum can be larger than the largest total.
      const double limit = found.fraction > 0 ? half_a_term / tolerance_ : exact_up_to_ / 2;
      if (found.magnitude <= limit) {
        if (found.unlike > 0 && is_product_) return {unlike};
        if (found.largest < half_a_term) return {"", found.fraction == 0};
        return {message("off by ", found.largest, " on whole numbers")};
      }
      density_ *= 0.6 * limit / found.magnitude;
    }
    return {};
  }

  static Difference worst_of(const std::vector<Difference>& all) noexcept {
    Difference worst;
    for (const Difference& one : all) {
      worst = {std::max(worst.largest, one.largest), std::max(worst.magnitude, one.magnitude),
               std::max(worst.fraction, one.fraction), std::max(worst.unlike, one.unlike)};
    }
    return worst;
  }

  Meter& meter_;
  bool is_product_, has_chain_;
  double tolerance_ = facts_of(DataType::float64).tolerance;
  double exact_up_to_ = 0x1p53;
  double density_ = 1;  // What the last comparison needed.
};

}  // namespace safednn::detail
