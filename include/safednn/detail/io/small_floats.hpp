#pragma once

// The floats of 8 bits and fewer that quantised models are stored in. They are only ever read.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <limits>

#include "safednn/core/narrowing.hpp"

namespace safednn::detail {

/// The codes that stand for no finite number.
enum class SpecialCodes : std::uint8_t {
  none,
  ieee,              // The largest exponent is infinity or NaN.
  all_ones_nan,      // With either sign.
  negative_zero_nan  // "FNUZ": finite, with an unsigned zero.
};

/// A sign, an exponent and a mantissa, with subnormals.
struct SmallFloat {
  unsigned exponent_bits;
  unsigned mantissa_bits;
  int bias;
  SpecialCodes special;
};

inline constexpr SmallFloat e2m1{2, 1, 1, SpecialCodes::none};
inline constexpr SmallFloat e4m3{4, 3, 7, SpecialCodes::all_ones_nan};
inline constexpr SmallFloat e5m2{5, 2, 15, SpecialCodes::ieee};
inline constexpr SmallFloat e4m3_fnuz{4, 3, 8, SpecialCodes::negative_zero_nan};
inline constexpr SmallFloat e5m2_fnuz{5, 2, 16, SpecialCodes::negative_zero_nan};

inline double value_of_code(const SmallFloat& format, unsigned code) noexcept {
  using Limits = std::numeric_limits<double>;
  const unsigned one = 1U << format.mantissa_bits;
  const unsigned sign = one << format.exponent_bits;
  const unsigned magnitude = code % sign;
  const unsigned exponent = magnitude / one;
  const unsigned mantissa = magnitude % one;

  if (format.special == SpecialCodes::negative_zero_nan && code == sign) return Limits::quiet_NaN();
  if (format.special == SpecialCodes::all_ones_nan && magnitude == sign - 1) {
    return Limits::quiet_NaN();
  }
  const int scale = -format.bias - static_cast<int>(format.mantissa_bits);
  double value = exponent == 0 ? std::ldexp(mantissa, scale + 1)
                               : std::ldexp(one + mantissa, scale + static_cast<int>(exponent));
  if (format.special == SpecialCodes::ieee && magnitude >= sign - one) {
    value = mantissa == 0 ? Limits::infinity() : Limits::quiet_NaN();
  }
  return (code & sign) != 0 ? -value : value;
}

/// Fills `values` from the codes in `bytes`. Of two in one byte, the low bits come first.
template <const SmallFloat& Format>
void decode_small_floats(gsl::span<const std::byte> bytes, gsl::span<ExactValue> values) {
  constexpr unsigned bits = 1 + Format.exponent_bits + Format.mantissa_bits;
  static_assert(8 % bits == 0);
  static const auto table = [] {
    std::array<double, std::size_t{1} << bits> all{};
    for (unsigned code = 0; code < all.size(); ++code) all[code] = value_of_code(Format, code);
    return all;
  }();
  std::size_t bit = 0;
  for (ExactValue& value : values) {
    value = table[std::to_integer<std::size_t>(bytes[bit / 8] >> bit % 8) % table.size()];
    bit += bits;
  }
}

/// E8M0 is a scale: a power of two, with no sign and no zero.
inline void decode_e8m0(gsl::span<const std::byte> bytes, gsl::span<ExactValue> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const int code = std::to_integer<int>(bytes[i]);
    values[i] = code == 255 ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1, code - 127);
  }
}

}  // namespace safednn::detail
