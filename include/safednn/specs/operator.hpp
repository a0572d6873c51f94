#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace safednn {

/// A NaN wins a minimum and a maximum. Where the two sides tie, they share the gradient.
enum class Operator : std::uint8_t { add, subtract, multiply, divide, minimum, maximum, power };

namespace detail {

inline const char* operator_name(Operator kind) {
  constexpr std::array names{"add",     "subtract", "multiply", "divide",
                             "minimum", "maximum",  "power"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace detail

}  // namespace safednn
