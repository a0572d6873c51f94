#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <ostream>
#include <string>
#include <utility>

#include "safednn/core/exact_value.hpp"

namespace safednn::detail {

/// `high` and its binary fraction `low`, times 2 to the `exponent`. The last bit of `low` also
/// stands for any that were lost after it.
SAFEDNN_INLINE ExactValue ExactValue::rounded(bool negative, std::uint64_t high, std::uint64_t low,
                                              int exponent) noexcept {
  if (high == 0) return scaled(negative, low, exponent - 64);
  const int shift = leading_zeros(high);
  high = high << shift | low >> 1U >> (63 - shift);
  if (rounds_up(high, low << shift) && ++high == 0)
    return {negative, top_bit, exponent - shift + 1};
  return {negative, high, exponent - shift};
}

SAFEDNN_INLINE bool ExactValue::is_ordinary() const noexcept {
  return is_finite() && significand_ != 0;
}

/// Beside a zero, an infinity or a NaN, only the sign of an ordinary number matters.
SAFEDNN_INLINE double ExactValue::stand_in() const noexcept {
  if (is_ordinary()) return negative_ ? -1 : 1;
  return static_cast<double>(*this);
}

SAFEDNN_INLINE ExactValue ExactValue::sum(ExactValue a, ExactValue b) noexcept {
  if (is_smaller(a, b)) std::swap(a, b);
  if (!a.is_ordinary()) return a.stand_in() + b.stand_in();
  const int shift = a.exponent_ - b.exponent_;
  if (shift > 65) return a;

  std::uint64_t high = b.significand_, low = 0;
  for (int i = 0; i < shift; ++i) {
    low = high << 63U | low >> 1U | (low & 1U);
    high >>= 1U;
  }
  if (a.negative_ != b.negative_) {
    if (shift == 0 && high == a.significand_) return {};
    return rounded(a.negative_, a.significand_ - high - (low != 0 ? 1 : 0), 0 - low, a.exponent_);
  }
  high += a.significand_;
  if (high >= a.significand_) return rounded(a.negative_, high, low, a.exponent_);
  return rounded(a.negative_, top_bit | high >> 1U, high << 63U | (low != 0 ? 1U : 0U),
                 a.exponent_ + 1);
}

SAFEDNN_INLINE ExactValue ExactValue::product(ExactValue a, ExactValue b) noexcept {
  if (!a.is_ordinary() || !b.is_ordinary()) return a.stand_in() * b.stand_in();
  constexpr std::uint64_t half = 0xffff'ffff;
  const std::uint64_t x = a.significand_, y = b.significand_;
  const std::uint64_t first = (x >> 32U) * (y & half) + ((x & half) * (y & half) >> 32U);
  const std::uint64_t second = (x & half) * (y >> 32U) + (first & half);
  const std::uint64_t high = (x >> 32U) * (y >> 32U) + (first >> 32U) + (second >> 32U);
  return rounded(a.negative_ != b.negative_, high, x * y, a.exponent_ + b.exponent_ + 64);
}

SAFEDNN_INLINE ExactValue ExactValue::quotient(ExactValue a, ExactValue b) noexcept {
  if (!a.is_ordinary() || !b.is_ordinary()) return a.stand_in() / b.stand_in();
  std::uint64_t rest = a.significand_;
  bool carried = false;
  const auto next_bits = [&](int count) {  // Long division.
    std::uint64_t bits = 0;
    for (int i = 0; i < count; ++i) {
      const bool goes = carried || rest >= b.significand_;
      if (goes) rest -= b.significand_;
      bits = bits << 1U | (goes ? 1U : 0U);
      carried = rest >= top_bit;
      rest <<= 1U;
    }
    return bits;
  };
  const std::uint64_t high = next_bits(64), low = next_bits(2) << 62U;
  return rounded(a.negative_ != b.negative_, high, low | (carried || rest != 0 ? 1U : 0U),
                 a.exponent_ - b.exponent_ - 63);
}

SAFEDNN_INLINE ExactValue ExactValue::rounded_down(ExactValue a) noexcept {
  if (a.exponent_ >= 0) return a;
  const ExactValue whole = scaled(a.negative_, static_cast<std::uint64_t>(abs(a)), 0);
  return whole > a ? whole - 1 : whole;
}

/// Makes the decimal `digits` into `digits * factor + carry`. Both are below 10^18.
inline void multiply_digits(std::string& digits, std::uint64_t factor, std::uint64_t carry) {
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += static_cast<std::uint64_t>(*digit - '0') * factor;
    *digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  if (carry != 0) digits.insert(0, std::to_string(carry));
}

SAFEDNN_INLINE std::ostream& ExactValue::print(std::ostream& out) const {
  if (const auto real = static_cast<double>(*this); !is_finite() || real == *this)
    return out << real;

  // All its digits. To halve is to multiply by 5, and to move the point.
  std::string digits = std::to_string(significand_);
  for (int left = std::abs(exponent_); left > 0;) {
    std::uint64_t factor = 1;
    for (int i = 0; i < 25 && left > 0; ++i, --left) factor *= exponent_ > 0 ? 2U : 5U;
    multiply_digits(digits, factor, 0);
  }
  int power = static_cast<int>(digits.size()) - 1 + std::min(exponent_, 0);  // Of the first.

  const auto precision = static_cast<std::size_t>(std::max<std::streamsize>(out.precision(), 1));
  const bool is_tie_or_less = digits.find_last_not_of('0') <= precision;
  digits.resize(precision + 1, '0');
  const bool is_even = (digits[precision - 1] - '0') % 2 == 0;
  multiply_digits(digits, 1, is_tie_or_less && is_even ? 4 : 5);
  if (digits.size() > precision + 1) ++power;
  digits.resize(precision);

  const bool scientific = power < -4 || power >= static_cast<int>(precision);
  if (!scientific && power < 0) digits.insert(0, static_cast<std::size_t>(-power), '0');
  digits.insert(scientific || power < 0 ? 1 : static_cast<std::size_t>(power) + 1, ".");
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.back() == '.') digits.pop_back();
  out << (negative_ ? "-" : "") << digits;
  if (!scientific) return out;
  return out << (power < 0 ? "e-" : "e+") << (std::abs(power) < 10 ? "0" : "") << std::abs(power);
}

}  // namespace safednn::detail
