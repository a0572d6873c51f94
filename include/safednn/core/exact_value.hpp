#pragma once

// `long double` would do on Linux, but MSVC's is only a double.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <ostream>
#include <type_traits>

#include "safednn/core/config.hpp"

namespace safednn::detail {

/// Of a `word` that is not 0.
constexpr int leading_zeros(std::uint64_t word) noexcept {
  int count = 0;
  for (int half = 32; half > 0; half /= 2) {
    if (word >> (64 - half) != 0) continue;
    word <<= half;
    count += half;
  }
  return count;
}

/// A float with a significand of 64 bits, which holds every double, `int64_t` and `uint64_t`. It
/// rounds to nearest even, as x86's `long double` does, but does not overflow. It is computed in
/// integers, so every compiler gives the same results, under -ffast-math too.
class ExactValue {
 public:
  constexpr ExactValue() noexcept = default;

  template <class Whole, std::enable_if_t<std::is_integral_v<Whole>, int> = 0>
  constexpr ExactValue(Whole whole) noexcept {
    const auto bits = static_cast<std::uint64_t>(whole);
    const bool negative = std::is_signed_v<Whole> && bits >> 63U != 0;
    *this = scaled(negative, negative ? 0 - bits : bits, 0);
  }
  constexpr explicit ExactValue(std::byte bits) noexcept : ExactValue(std::to_integer<int>(bits)) {}

  ExactValue(double real) noexcept {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &real, sizeof bits);
    const auto biased = static_cast<int>(bits >> 52U & 0x7ffU);
    *this = biased == 0 ? scaled(bits >> 63U != 0, bits << 12U, -1074 - 12)
                        : ExactValue(bits >> 63U != 0, top_bit | bits << 11U,
                                     biased == 0x7ff ? not_finite : biased - 1023 - 63);
  }

  /// `magnitude` times 2 to the `exponent`.
  static constexpr ExactValue scaled(bool negative, std::uint64_t magnitude,
                                     int exponent) noexcept {
    if (magnitude == 0) return {negative, 0, of_zero};
    const int shift = leading_zeros(magnitude);
    return {negative, magnitude << shift, exponent - shift};
  }

  [[nodiscard]] constexpr bool is_finite() const noexcept { return exponent_ != not_finite; }
  [[nodiscard]] constexpr bool is_nan() const noexcept {
    return !is_finite() && significand_ != top_bit;
  }

  /// Nothing unless it is a whole number that an `int64_t` holds.
  [[nodiscard]] constexpr std::optional<std::int64_t> to_integer() const noexcept {
    if (significand_ == 0) return 0;
    if (exponent_ == 0 && negative_ && significand_ == top_bit)
      return std::numeric_limits<std::int64_t>::min();
    if (exponent_ >= 0 || exponent_ <= -64 || significand_ << (64 + exponent_) != 0)
      return std::nullopt;
    const auto magnitude = static_cast<std::int64_t>(significand_ >> -exponent_);
    return negative_ ? -magnitude : magnitude;
  }

  /// Rounds once.
  explicit operator double() const noexcept { return rounded_to<double, std::uint64_t>(); }
  explicit operator float() const noexcept { return rounded_to<float, std::uint32_t>(); }

  /// Truncates a finite value. One that `Whole` cannot hold wraps around.
  template <class Whole, std::enable_if_t<std::is_integral_v<Whole>, int> = 0>
  constexpr explicit operator Whole() const noexcept {
    if (exponent_ <= -64 || exponent_ >= 64) return 0;
    const std::uint64_t bits =
        exponent_ < 0 ? significand_ >> -exponent_ : significand_ << exponent_;
    return static_cast<Whole>(negative_ ? 0 - bits : bits);
  }

  friend ExactValue operator-(ExactValue a) noexcept {
    return {!a.negative_, a.significand_, a.exponent_};
  }
  friend ExactValue operator+(ExactValue a, ExactValue b) noexcept { return sum(a, b); }
  friend ExactValue operator-(ExactValue a, ExactValue b) noexcept { return sum(a, -b); }
  friend ExactValue operator*(ExactValue a, ExactValue b) noexcept { return product(a, b); }
  friend ExactValue operator/(ExactValue a, ExactValue b) noexcept { return quotient(a, b); }
  friend ExactValue abs(ExactValue a) noexcept { return {false, a.significand_, a.exponent_}; }
  friend ExactValue floor(ExactValue a) noexcept { return rounded_down(a); }

  // NaN is unordered, and the two zeros are equal.
  friend bool operator==(ExactValue a, ExactValue b) noexcept { return a <= b && b <= a; }
  friend bool operator!=(ExactValue a, ExactValue b) noexcept { return !(a == b); }
  friend bool operator<(ExactValue a, ExactValue b) noexcept { return a <= b && !(b <= a); }
  friend bool operator>(ExactValue a, ExactValue b) noexcept { return b < a; }
  friend bool operator>=(ExactValue a, ExactValue b) noexcept { return b <= a; }
  friend bool operator<=(ExactValue a, ExactValue b) noexcept {
    if (a.is_nan() || b.is_nan()) return false;
    if (a.negative_ != b.negative_) return a.negative_ || (a.significand_ | b.significand_) == 0;
    return a.negative_ ? !is_smaller(a, b) : !is_smaller(b, a);
  }

  /// As a built-in float prints, at the stream's precision.
  friend std::ostream& operator<<(std::ostream& out, ExactValue a) { return a.print(out); }

 private:
  static constexpr std::uint64_t top_bit = std::uint64_t{1} << 63U;

  // Exponents that put these in order among the other magnitudes.
  static constexpr int not_finite = 1 << 29, of_zero = -not_finite;

  constexpr ExactValue(bool negative, std::uint64_t significand, int exponent) noexcept
      : significand_(significand), exponent_(exponent), negative_(negative) {}

  /// In magnitude.
  static bool is_smaller(ExactValue a, ExactValue b) noexcept {
    return a.exponent_ != b.exponent_ ? a.exponent_ < b.exponent_ : a.significand_ < b.significand_;
  }

  /// Whether `kept` is rounded up for the bits that follow it, which lead `rest`.
  static constexpr bool rounds_up(std::uint64_t kept, std::uint64_t rest) noexcept {
    return rest > top_bit - (kept & 1U);
  }

  template <class Real, class Bits>
  [[nodiscard]] Real rounded_to() const noexcept {
    constexpr int fraction = std::numeric_limits<Real>::digits - 1;  // Bits.
    constexpr int bias = std::numeric_limits<Real>::max_exponent - 1;
    const int biased = exponent_ + 63 + bias;
    std::uint64_t bits = 0;
    if (biased > 2 * bias) {
      bits = std::uint64_t{2 * bias + 1} << fraction;
      if (is_nan()) bits |= (significand_ << 1U | top_bit) >> (64 - fraction);
    } else if (biased >= -fraction) {
      // The leading bit, and a carry out of the fraction, each add one to the exponent.
      const int dropped = 63 - fraction + (biased > 0 ? 0 : 1 - biased);
      bits = significand_ >> 1U >> (dropped - 1);
      bits += rounds_up(bits, significand_ << (64 - dropped)) ? 1U : 0U;
      if (biased > 0) bits += static_cast<std::uint64_t>(biased - 1) << fraction;
    }
    const auto all = static_cast<Bits>(bits | (negative_ ? top_bit >> (64 - 8 * sizeof(Bits)) : 0));
    Real real = 0;
    std::memcpy(&real, &all, sizeof real);
    return real;
  }

  static ExactValue rounded(bool negative, std::uint64_t high, std::uint64_t low,
                            int exponent) noexcept;
  static ExactValue sum(ExactValue a, ExactValue b) noexcept;
  static ExactValue product(ExactValue a, ExactValue b) noexcept;
  static ExactValue quotient(ExactValue a, ExactValue b) noexcept;
  static ExactValue rounded_down(ExactValue a) noexcept;
  [[nodiscard]] bool is_ordinary() const noexcept;
  [[nodiscard]] double stand_in() const noexcept;
  std::ostream& print(std::ostream& out) const;

  std::uint64_t significand_ = 0;  // Its top bit is set, unless it is 0.
  int exponent_ = of_zero;         // Of its last bit.
  bool negative_ = false;
};

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/core/exact_value-inl.hpp"
#endif
