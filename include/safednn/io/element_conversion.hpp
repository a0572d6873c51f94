#pragma once

// From the elements that a file holds to the ones that were asked for, in any format.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <gsl/span>
#include <iomanip>
#include <limits>
#include <string>
#include <type_traits>

#include "safednn/core/data_type.hpp"
#include "safednn/core/floating_point.hpp"
#include "safednn/core/integers.hpp"
#include "safednn/core/message.hpp"

namespace safednn::detail {

inline constexpr bool host_is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;

/// How many elements a reader converts at a time.
inline constexpr std::size_t conversion_block = 8192;

/// Reverses the byte order of each element of `size` bytes.
inline void swap_bytes(gsl::span<std::byte> bytes, std::size_t size) {
  for (std::size_t at = 0; at + size <= bytes.size(); at += size) {
    std::reverse(bytes.data() + at, bytes.data() + at + size);
  }
}

/// Holds every value of every stored type, so one function per type stands in for one per pair.
using ExactValue = long double;
static_assert(std::numeric_limits<ExactValue>::digits >= 64);

/// Fills `values` from `bytes`, which hold `Stored` elements in this machine's byte order.
template <class Stored>
void decode_as(gsl::span<const std::byte> bytes, gsl::span<ExactValue> values) {
  const std::byte* next = bytes.first(values.size() * sizeof(Stored)).data();
  for (ExactValue& value : values) {
    if constexpr (std::is_same_v<Stored, bool>) {
      value = *next == std::byte{0} ? 0 : 1;  // Copying any other byte into a bool is undefined.
    } else {
      Stored stored{};
      std::memcpy(static_cast<void*>(&stored), next, sizeof stored);
      value = element_cast<ExactValue>(stored);
    }
    next += sizeof(Stored);
  }
}

/// Scaled down first, since a finite value may be too large for a double.
inline bool is_exactly_infinite(ExactValue value) noexcept {
  return is_infinite(
      static_cast<double>(std::ldexp(value, -std::numeric_limits<ExactValue>::max_exponent)));
}

template <class T>
std::size_t encode_as(gsl::span<const ExactValue> values, gsl::span<std::byte> bytes) {
  std::byte* const first = bytes.first(values.size() * sizeof(T)).data();
  std::size_t count = 0;
  for (const ExactValue value : values) {
    T element{};
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (is_nan(static_cast<double>(value)) || value < Limits::min() || value > Limits::max())
        break;
      element = static_cast<T>(value);
      if (static_cast<ExactValue>(element) != value) break;
    } else {
      element = element_cast<T>(value);
      if (is_infinite(element_cast<double>(element)) && !is_exactly_infinite(value)) break;
    }
    std::memcpy(first + count++ * sizeof element, &element, sizeof element);
  }
  return count;
}

/// Writes `values` to `bytes` as elements of `type`, and returns how many it wrote. It stops at a
/// value that an integer type cannot hold exactly, or that a float type would round to infinity.
[[nodiscard]] inline std::size_t encode(DataType type, gsl::span<const ExactValue> values,
                                        gsl::span<std::byte> bytes) {
  return with_element_type(type,
                           [&](auto zero) { return encode_as<decltype(zero)>(values, bytes); });
}

inline bool can_hold(DataType type, ExactValue value) {
  std::array<std::byte, sizeof(double)> element{};
  return encode(type, {&value, 1}, element) == 1;
}

/// The values that `encode` takes for `type`, in words.
constexpr const char* range_of(DataType type) noexcept {
  switch (type) {
    case DataType::float16: return "magnitudes up to 65504";
    case DataType::bfloat16: return "magnitudes up to 3.39e+38";
    case DataType::float32: return "magnitudes up to 3.40e+38";
    case DataType::float64: return "magnitudes up to 1.797e+308";
    case DataType::int8: return "whole numbers from -128 to 127";
    case DataType::uint8: return "whole numbers from 0 to 255";
    case DataType::int32: return "whole numbers from -2147483648 to 2147483647";
    case DataType::int64: break;
  }
  return "whole numbers from -9223372036854775808 to 9223372036854775807";
}

/// Why `encode` stopped at `value`, and the fix. `digits` tell any two `stored` values apart.
[[gnu::cold]] inline std::string explain_unfit_value(const Integers& index, const char* stored,
                                                     int digits, ExactValue value,
                                                     DataType target) {
  return message("element ", index, " is the ", stored, ' ', std::setprecision(digits), value,
                 ", but ", target, " holds ", range_of(target),
                 ". Load it as a type that holds it, or change the values.");
}

}  // namespace safednn::detail
