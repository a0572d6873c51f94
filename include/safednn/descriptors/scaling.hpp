#pragma once

// The factors of a checked call's `y = alpha * result + beta * y`. They are plain numbers for every
// element type.

#include <limits>

#include "safednn/cuda/extras.hpp"
#include "safednn/specs/rules.hpp"

namespace safednn {
namespace detail {

inline Extra<void> finite_number(const char* name, double value) {
  constexpr double most = std::numeric_limits<double>::max();
  return {name, within(name, value, -most, most)};
}

}  // namespace detail

/// 1 by default. Throws `InvalidArgument` unless it is finite.
[[nodiscard]] inline Extra<void> alpha(double value) {
  return detail::finite_number("alpha", value);
}

/// 0 by default. With any other, the result's memory is read, and so must have been written.
[[nodiscard]] inline Extra<void> beta(double value) { return detail::finite_number("beta", value); }

}  // namespace safednn
