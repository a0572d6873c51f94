#pragma once

// What the elementwise operations can compute.

#include <array>
#include <cstddef>
#include <cstdint>

namespace safednn {

/// A NaN wins a minimum and a maximum. Where the two sides tie, they share the gradient. Integers
/// wrap around, and an integer division by zero gives 0, as does its remainder.
enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,  ///< Integers truncate towards zero.
  minimum,
  maximum,
  power,
  remainder,    ///< With the sign of the divisor, as in Python.
  fmod,         ///< With the sign of the dividend, as in C++.
  prelu,        ///< The left side, times the right where it is not positive. Only for floats.
  bitwise_and,  ///< This and the rest are only for integers.
  bitwise_or,
  bitwise_xor,
  shift_left,  ///< A count that is negative, or at least the type's width, shifts every bit out.
  shift_right
};

/// It gives a `uint8_t` of 0 or 1. Any value but zero is true, and a NaN is only `not_equal`.
enum class Relation : std::uint8_t {
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  logical_and,
  logical_or,
  logical_xor
};

enum class Function : std::uint8_t {
  abs,  ///< From here to `trunc` they take every element type.
  negate,
  sign,
  floor,
  ceil,
  round,  ///< Ties go to the even neighbour.
  trunc,
  exp,  ///< From here to `atanh` they take only floats.
  expm1,
  log,
  log1p,
  sqrt,
  rsqrt,
  reciprocal,
  erf,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  bitwise_not,  ///< Only for integers.
  is_nan,       ///< This and the rest take every element type, and give a `uint8_t` of 0 or 1.
  is_infinite,
  logical_not
};

namespace detail {

inline const char* operator_name(Operator kind) {
  constexpr std::array names{"add",         "subtract",   "multiply",    "divide",
                             "minimum",     "maximum",    "power",       "remainder",
                             "fmod",        "prelu",      "bitwise_and", "bitwise_or",
                             "bitwise_xor", "shift_left", "shift_right"};
  return names.at(static_cast<std::size_t>(kind));
}

inline const char* relation_name(Relation kind) {
  constexpr std::array names{"equal",         "not_equal",   "less",       "less_equal", "greater",
                             "greater_equal", "logical_and", "logical_or", "logical_xor"};
  return names.at(static_cast<std::size_t>(kind));
}

inline const char* function_name(Function function) {
  constexpr std::array names{
      "abs",   "negate", "sign",        "floor",  "ceil",        "round",      "trunc", "exp",
      "expm1", "log",    "log1p",       "sqrt",   "rsqrt",       "reciprocal", "erf",   "sin",
      "cos",   "tan",    "asin",        "acos",   "atan",        "sinh",       "cosh",  "asinh",
      "acosh", "atanh",  "bitwise_not", "is_nan", "is_infinite", "logical_not"};
  return names.at(static_cast<std::size_t>(function));
}

constexpr bool takes_integers(Operator kind) noexcept { return kind != Operator::prelu; }
constexpr bool takes_floats(Operator kind) noexcept { return kind < Operator::bitwise_and; }

constexpr bool takes_integers(Function function) noexcept {
  return function < Function::exp || function > Function::atanh;
}
constexpr bool takes_floats(Function function) noexcept {
  return function != Function::bitwise_not;
}
constexpr bool gives_booleans(Function function) noexcept { return function >= Function::is_nan; }

}  // namespace detail

}  // namespace safednn
