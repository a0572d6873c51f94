#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <ostream>

#include "safednn/core/error.hpp"
#include "safednn/core/floating_point.hpp"
#include "safednn/core/host_tensor.hpp"

namespace safednn {

/// An element matches when `|actual - expected| <= absolute + relative * |expected|`.
class Tolerance {
 public:
  /// The same number for both.
  Tolerance(double both) : Tolerance(both, both) {}

  /// Throws `InvalidArgument` unless both are finite and not negative.
  Tolerance(double absolute, double relative) : absolute_(absolute), relative_(relative) {
    for (const double part : {absolute, relative}) {
      detail::require(detail::is_finite(part) && part >= 0, [&] {
        return detail::message("the tolerance is ", part, ". Give a finite number, 0 or more.");
      });
    }
  }

  [[nodiscard]] double around(double expected) const noexcept {
    return absolute_ + relative_ * std::abs(expected);
  }

 private:
  double absolute_;
  double relative_;
};

/// What `compare` found. The worst element is the one that uses most of its tolerance.
struct Comparison {
  std::int64_t elements = 0;
  std::int64_t mismatches = 0;
  Integers worst_index;
  double actual = 0;  ///< At the worst element.
  double expected = 0;

  [[nodiscard]] bool ok() const noexcept { return mismatches == 0; }

  friend std::ostream& operator<<(std::ostream& out, const Comparison& result) {
    if (result.ok()) {
      out << "all " << result.elements << " elements match";
    } else {
      out << result.mismatches << " of " << result.elements << " elements differ";
    }
    if (result.elements == 0) return out;
    const auto precision = out.precision(9);
    out << "; the worst is at " << result.worst_index << ": got " << result.actual << ", expected "
        << result.expected;
    out.precision(precision);
    return out;
  }
};

/// Compares element by element. A NaN on either side is a mismatch, and an infinity matches only
/// itself. Throws `InvalidArgument` if the shapes differ.
template <class Actual, class Expected>
[[nodiscard]] Comparison compare(const HostTensor<Actual>& actual,
                                 const HostTensor<Expected>& expected, Tolerance tolerance) {
  detail::require(actual.shape() == expected.shape(), [&] {
    return detail::message("compare: the result is ", actual.shape(), ", but the expected tensor ",
                           "is ", expected.shape(), ". Compute both from the same problem.");
  });
  const auto actual_values = actual.values();
  const auto expected_values = expected.values();
  Comparison result;
  result.elements = actual.shape().element_count();
  double worst_share = -1;
  double worst_error = -1;
  for (std::size_t i = 0; i < actual_values.size(); ++i) {
    const auto got = element_cast<double>(actual_values[i]);
    const auto wanted = element_cast<double>(expected_values[i]);
    constexpr double unbounded = std::numeric_limits<double>::max();
    double error = unbounded;
    if (detail::is_finite(got) && detail::is_finite(wanted)) {
      error = std::abs(got - wanted);
    } else if (!detail::is_nan(got) &&
               detail::magnitude_bits(got) == detail::magnitude_bits(wanted) &&
               std::signbit(got) == std::signbit(wanted)) {
      error = 0;
    }
    double share = error == 0 ? 0 : unbounded;
    if (error < unbounded && detail::is_finite(wanted) && tolerance.around(wanted) > 0)
      share = error / tolerance.around(wanted);
    if (share > 1) ++result.mismatches;
    if (share > worst_share || (share == worst_share && error > worst_error)) {
      worst_share = share;
      worst_error = error;
      result.worst_index = detail::unravel(static_cast<std::int64_t>(i), actual.shape());
      result.actual = got;
      result.expected = wanted;
    }
  }
  return result;
}

}  // namespace safednn
