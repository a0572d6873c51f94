#pragma once

namespace safednn::detail {

/// Rounding to 16 bits that is right on average.
inline constexpr const char* stochastic_rounding_source = R"cuda(
  // A bijection of which each bit depends on all of `x`.
  unsigned scrambled(unsigned x) {
    x = (x ^ x >> 16) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return x ^ x >> 16;
  }

  // From 0 to under 1, for a generator that moves on by 4 with each call. Each element starts at
  // random and then steps by an irrational number, which covers the range far more evenly than
  // independent numbers do: the error of n equal steps grows as log(n), and not as sqrt(n).
  float dither(int64_t seed, int64_t offset, int64_t element, int draw) {
    const unsigned key =
        scrambled(unsigned(seed) + scrambled(unsigned(seed >> 32) ^ unsigned(offset >> 34)) + draw);
    const unsigned step = draw == 0 ? 0x9e3779b9 : 0x6a09e667;  // The golden ratio, and sqrt(2).
    return ((scrambled(unsigned(element) + key) + unsigned(offset >> 2) * step) >> 8) * 0x1p-24f;
  }

  // One of the two neighbours of `x` in T, and the likelier the nearer it is. A value that T holds,
  // or that is past its range, is rounded as usual.
  template <class T>
  float rounded(float x, float dither) {
    const T bits = narrow<T>(x);
    const float nearest = widen(bits);
    const float other = widen(T{(unsigned short)(bits.bits + (fabs(x) > fabs(nearest) ? 1 : -1))});
    if (other < nearest)
      dither = 1 - dither;  // A low one always rounds up, or the steps would not even out.
    return dither * fabs(other - nearest) < fabs(x - nearest) && isfinite(nearest) ? other : nearest;
  }
)cuda";

}  // namespace safednn::detail
