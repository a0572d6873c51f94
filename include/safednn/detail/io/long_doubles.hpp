#pragma once

// NumPy's longdouble. A header calls both x86's 80 bits, padded to 16 bytes, and Arm's 128 bits
// "f16". They are decoded from their bits, since MSVC has neither type.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <gsl/span>
#include <limits>

#include "safednn/core/error.hpp"
#include "safednn/core/exact_value.hpp"

namespace safednn::detail {

enum class LongDoubleFormat : std::uint8_t { x86, arm };

inline constexpr LongDoubleFormat own_long_double_format =
    std::numeric_limits<long double>::digits == 113 ? LongDoubleFormat::arm : LongDoubleFormat::x86;

/// Throws `FileError` for an element that is in the other format.
inline ExactValue long_double_of(std::uint64_t low, std::uint64_t high, LongDoubleFormat format) {
  constexpr int bias = 16383, all_ones = 0x7fff;
  const bool is_arm = format == LongDoubleFormat::arm;
  const std::uint64_t head = is_arm ? high >> 48U : high, other_head = is_arm ? high : high >> 48U;

  // The formats keep their exponents in different bytes, and only those of the saving machine's
  // are in double's range.
  const auto exponent_in = [](std::uint64_t bits) { return static_cast<int>(bits & 0x7fffU); };
  const int biased = exponent_in(head);
  require<FileError>(
      std::abs(biased - bias) <= 1074 || std::abs(exponent_in(other_head) - bias) > 1074, [] {
        return "its longdouble is that of another kind of processor. Save it there as "
               "a.astype(np.float64).";
      });

  std::uint64_t significand = low;
  if (is_arm) {
    // The last bit stands for all that are dropped, so a later rounding is still right.
    significand = std::uint64_t{biased != 0} << 63U | high << 16U >> 1U | low >> 49U |
                  std::uint64_t{low << 15U != 0};
  }
  const bool negative = (head & 0x8000U) != 0;
  if (biased != all_ones)
    return ExactValue::scaled(negative, significand, (biased == 0 ? 1 : biased) - bias - 63);
  using Limits = std::numeric_limits<double>;
  const ExactValue special = significand << 1U == 0 ? Limits::infinity() : Limits::quiet_NaN();
  return negative ? -special : special;
}

/// As `decode_as`.
inline void decode_long_doubles(gsl::span<const std::byte> bytes, gsl::span<ExactValue> values) {
  for (ExactValue& value : values) {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), bytes.first(sizeof words).data(), sizeof words);
    bytes = bytes.subspan(sizeof words);
    value = long_double_of(words[0], words[1], own_long_double_format);
  }
}

}  // namespace safednn::detail
