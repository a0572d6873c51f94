#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <variant>
#include <vector>

#include "safednn/core/exact_value.hpp"
#include "safednn/specs/rules.hpp"

namespace safednn {
namespace detail {

inline constexpr ExactValue radians_per_turn = ExactValue::scaled(false, 0xc90fdaa22168c235, -61);

struct LinearScaling {
  double factor;
};

struct Llama3Scaling {
  double factor, low, high;
  std::int64_t original_length;
};

struct YarnScaling {
  double factor;
  std::int64_t original_length;
  double beta_fast, beta_slow;
  bool truncate;
};

struct GivenFrequencies {
  std::vector<double> values;
};

using FrequencyRule =
    std::variant<std::monostate, LinearScaling, Llama3Scaling, YarnScaling, GivenFrequencies>;

struct RotationArguments {
  std::optional<double> base, amplitude;
  std::optional<std::int64_t> rotated;
  bool interleaved = false;
  FrequencyRule rule;
};

}  // namespace detail

/// The validated settings of a rotary embedding. At position `p`, pair `i` of a head turns by
/// `p * frequencies()[i]` radians, and is multiplied by `amplitude()`.
class Rotation {
 public:
  /// For heads of `width` elements.
  Rotation(const detail::RotationArguments& arguments, std::int64_t width);

  /// How many elements at the start of each head are in pairs. The rest pass unchanged.
  [[nodiscard]] std::int64_t rotated() const noexcept { return 2 * Integer(frequencies_.size()); }

  /// Whether pair `i` is elements `2i` and `2i + 1`, or else `i` and `i + rotated() / 2`.
  [[nodiscard]] bool is_interleaved() const noexcept { return interleaved_; }

  /// One for each pair, with any scaling applied.
  [[nodiscard]] const std::vector<double>& frequencies() const noexcept { return frequencies_; }
  [[nodiscard]] double amplitude() const noexcept { return amplitude_; }

  friend bool operator==(const Rotation& a, const Rotation& b) noexcept {
    return a.interleaved_ == b.interleaved_ && a.amplitude_ == b.amplitude_ &&
           a.frequencies_ == b.frequencies_;
  }
  friend bool operator!=(const Rotation& a, const Rotation& b) noexcept { return !(a == b); }

  friend std::ostream& operator<<(std::ostream& out, const Rotation& rotation);

 private:
  double base_;
  detail::FrequencyRule rule_;
  std::vector<double> frequencies_;
  double amplitude_ = 1;
  bool interleaved_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/rotary/rotation_spec-inl.hpp"
#endif
