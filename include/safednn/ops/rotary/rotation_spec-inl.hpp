#pragma once

// The rules and their names are those of Hugging Face's transformers.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <variant>
#include <vector>

#include "safednn/ops/rotary/rotation_spec.hpp"

namespace safednn {
namespace detail {

inline std::int64_t valid_rotated(const RotationArguments& arguments, std::int64_t width) {
  const std::int64_t rotated = arguments.rotated.value_or(width);
  require(rotated >= 2 && rotated <= width && rotated % 2 == 0, [&] {
    return message("it cannot rotate ", rotated, " of a head's ", width, " elements in pairs. ",
                   "Call .rotated(n) with an even number from 2 to the width of a head.");
  });
  return rotated;
}

/// From `frequency / factor` where `kept` is 0 or less, to `frequency` where it is 1 or more.
inline double partly_scaled(double frequency, double factor, double kept) {
  kept = std::clamp(kept, 0.0, 1.0);
  return frequency * (kept + (1 - kept) / factor);
}

/// Checks a rule, and applies it to the powers of `base`.
struct FrequencyScaler {
  double base;
  std::vector<double>& frequencies;
  double& amplitude;

  void operator()(std::monostate /*none*/) const {}

  void operator()(const LinearScaling& rule) const {
    within("linear_scaling", rule.factor, 1);
    for (double& frequency : frequencies) frequency /= rule.factor;
  }

  void operator()(const Llama3Scaling& rule) const {
    check("llama3_scaling", rule.factor, rule.original_length);
    check_band("llama3_scaling", "low", rule.low, "high", rule.high);
    for (double& frequency : frequencies) {
      const double turns = turns_in(rule.original_length) * frequency;
      frequency =
          partly_scaled(frequency, rule.factor, (turns - rule.low) / (rule.high - rule.low));
    }
  }

  void operator()(const YarnScaling& rule) const {
    check("yarn_scaling", rule.factor, rule.original_length);
    check_band("yarn_scaling", "beta_slow", rule.beta_slow, "beta_fast", rule.beta_fast);
    const auto pairs = static_cast<double>(frequencies.size());
    const auto pair_that_makes = [&](double turns) {
      return pairs * std::log(turns_in(rule.original_length) / turns) / std::log(base);
    };
    double fast = pair_that_makes(rule.beta_fast), slow = pair_that_makes(rule.beta_slow);
    fast = std::max(rule.truncate ? std::floor(fast) : fast, 0.0);
    slow = std::min(rule.truncate ? std::ceil(slow) : slow, 2 * pairs - 1);
    const double ramp = slow == fast ? 0.001 : slow - fast;
    double pair = 0;
    for (double& frequency : frequencies)
      frequency = partly_scaled(frequency, rule.factor, 1 - (pair++ - fast) / ramp);
    amplitude = 1 + 0.1 * std::log(rule.factor);
  }

  void operator()(const GivenFrequencies& rule) const {
    require(rule.values.size() == frequencies.size(), [&] {
      return message("frequencies() has ", rule.values.size(), " values, but ",
                     2 * frequencies.size(), " elements are rotated. Give one for each of the ",
                     frequencies.size(), " pairs, or change .rotated(n).");
    });
    for (const double value : rule.values) within("frequencies", value, 0);
    frequencies = rule.values;
  }

 private:
  /// At one radian per position.
  static double turns_in(std::int64_t length) {
    return static_cast<double>(length / radians_per_turn);
  }

  static void check(const char* setter, double factor, std::int64_t original_length) {
    require(is_finite(factor) && factor >= 1 && original_length >= 1, [&] {
      return message(setter, " has the factor ", factor, " and the original length ",
                     original_length, ". Give at least 1 for each.");
    });
  }

  static void check_band(const char* setter, const char* low_name, double low,
                         const char* high_name, double high) {
    require(is_finite(low) && is_finite(high) && low > 0 && low < high, [&] {
      return message(setter, " has ", low_name, ' ', low, " and ", high_name, ' ', high,
                     ". Give finite numbers with 0 < ", low_name, " < ", high_name, '.');
    });
  }
};

}  // namespace detail

SAFEDNN_INLINE Rotation::Rotation(const detail::RotationArguments& arguments, std::int64_t width)
    : base_(detail::within("base", arguments.base.value_or(10000), 2)),
      rule_(arguments.rule),
      interleaved_(arguments.interleaved) {
  detail::require(!arguments.base || !std::holds_alternative<detail::GivenFrequencies>(rule_),
                  [] { return "base() has no effect beside frequencies(). Leave one out."; });
  const std::int64_t pairs = detail::valid_rotated(arguments, width) / 2;
  for (std::int64_t pair = 0; pair < pairs; ++pair)
    frequencies_.push_back(
        std::pow(base_, -static_cast<double>(pair) / static_cast<double>(pairs)));
  std::visit(detail::FrequencyScaler{base_, frequencies_, amplitude_}, rule_);
  amplitude_ = detail::within("amplitude", arguments.amplitude.value_or(amplitude_), 0);
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Rotation& rotation) {
  out << rotation.rotated() << (rotation.interleaved_ ? " interleaved" : " in halves");
  if (rotation.amplitude_ != 1) out << ", amplitude " << rotation.amplitude_;
  const detail::FrequencyRule* const rule = &rotation.rule_;
  if (std::holds_alternative<detail::GivenFrequencies>(*rule)) {
    out << ", frequencies";
    for (const double frequency : rotation.frequencies_) out << ' ' << frequency;
    return out;
  }
  out << ", base " << rotation.base_;
  if (const auto* const linear = std::get_if<detail::LinearScaling>(rule))
    out << ", linear scaling " << linear->factor;
  if (const auto* const llama = std::get_if<detail::Llama3Scaling>(rule)) {
    out << ", Llama 3 scaling (" << llama->factor << ',' << llama->low << ',' << llama->high << ','
        << llama->original_length << ')';
  }
  if (const auto* const yarn = std::get_if<detail::YarnScaling>(rule)) {
    out << ", YaRN scaling (" << yarn->factor << ',' << yarn->original_length << ','
        << yarn->beta_fast << ',' << yarn->beta_slow << (yarn->truncate ? ")" : ",untruncated)");
  }
  return out;
}

}  // namespace safednn
