#pragma once

// What a row reduction can gather over a row.

#include <array>

namespace safednn::detail {

/// Each kind starts as the total of nothing, is made `of` one term and its index, and merges with
/// another in any order. A NaN term reaches every total.
inline constexpr const char* totals_source = R"cuda(
#define INFINITE Real(__int_as_float(0x7f800000))

  // The hardware's approximation is far finer than 16 bits.
  Real quick_exp(Real x) { return SIXTEEN_BITS ? __expf(x) : exp(x); }

  // For a count, which is never so large that the short form fails.
  Real over_count(Real x, Real count) { return sizeof(Real) == 4 ? __fdividef(x, count) : x / count; }

  struct Sum {
    Real value = 0;
    static Sum of(Real x, index) { return {x}; }
    void merge(Sum other) { value += other.value; }
    Sum times(Real factor) const { return {value * factor}; }
  };

  struct Product {
    Real value = 1;
    static Product of(Real x, index) { return {x}; }
    void merge(Product other) { value *= other.value; }
  };

  struct Maximum {
    Real value = -INFINITE;
    static Maximum of(Real x, index) { return {x}; }
    void merge(Maximum other) {
      value = other.value > value || other.value != other.value ? other.value : value;
    }
  };

  // Where the first largest term is, or the first NaN.
  struct FirstMaximum {
    Real value = -INFINITE;
    int64_t at = ~0ull >> 1;
    static FirstMaximum of(Real x, index i) { return {x, i}; }
    void merge(FirstMaximum other) {
      const bool mine_is_nan = value != value, theirs_is_nan = other.value != other.value;
      const bool ties = other.value == value || (mine_is_nan && theirs_is_nan);
      if (ties ? other.at < at : theirs_is_nan || other.value > value) *this = other;
    }
  };

  // The sum of exp(term - most), in one pass. `most` starts finite, for terms of minus infinity.
  struct Exponentials {
    Real most = sizeof(Real) == 8 ? Real(__longlong_as_double(0xffefffffffffffff))
                                  : Real(__int_as_float(0xff7fffff));
    Real sum = 0;
    static Exponentials of(Real x, index) { return {x, 1}; }
    void merge(Exponentials other) {
      const Real shrink = quick_exp(-fabs(other.most - most));
      sum = other.most > most ? sum * shrink + other.sum : sum + other.sum * shrink;
      most = fmax(most, other.most);
    }
  };

  // The same without the 1 of the largest term, beside which a small rest would round away.
  struct LesserExponentials {
    Real most = Exponentials().most, rest = -1;
    static LesserExponentials of(Real x, index) { return {x, 0}; }
    void merge(LesserExponentials other) {
      const Real shrink = quick_exp(-fabs(other.most - most));
      rest = other.most > most ? (1 + rest) * shrink + other.rest : rest + (1 + other.rest) * shrink;
      most = fmax(most, other.most);
    }
  };

  // Moments about 0.
  struct Squares {
    static constexpr Real mean = 0;
    Real squares = 0;
    static Squares of(Real x, index) { return {x * x}; }
    void merge(Squares other) { squares += other.squares; }
    Squares times(Real factor) const { return {squares * factor * factor}; }
  };

  // `squares` is the sum of the squared distances from the mean, merged by Chan's formula.
  struct Moments {
    Real count = 0, mean = 0, squares = 0;
    void merge(Moments other) {
      const Real share = count == 0 ? 1 : over_count(other.count, count + other.count),
                 step = other.mean - mean;
      squares += other.squares + step * share * count * step;
      mean += step * share;
      count += other.count;
    }
    Moments times(Real factor) const { return {count, mean * factor, squares * factor * factor}; }
  };

  // A row whose squares are over MOST takes its terms again, in a unit of 1 / LEAP. Then no sum of
  // 2^34 squares overflows, and what underflows is below the rounding of the rest. LEAST is the
  // twin.
  constexpr Real LEAP = sizeof(Real) == 8 ? 0x1p600 : 0x1p82,
                 MOST = sizeof(Real) == 8 ? 0x1p960 : 0x1p88,
                 LEAST = sizeof(Real) == 8 ? 0x1p-800 : 0x1p-76;

  template <class Kind>
  Real unit_for(const Kind& total, bool may_grow) {
    const Real size = total.mean * total.mean + total.squares;
    return !(size <= MOST) ? 1 / LEAP : may_grow && size < LEAST ? LEAP : 1;
  }

  Real unit_for(const Sum& total, bool) { return !(fabs(total.value) <= MOST) ? 1 / LEAP : 1; }

  Real unscaled(Real x, Real unit) { return x * (unit < 1 ? LEAP : unit > 1 ? 1 / LEAP : 1); }

  // Epsilon may underflow in a small unit, and is all that equal terms have.
  Real inverse_deviation(Real variance, Real epsilon, Real unit) {
    if (variance == 0) unit = 1;
    return rsqrt(variance + epsilon * unit * unit) * unit;
  }

  // One thread's total so far.
  template <class Kind>
  struct Running {
    Kind all;
    void add(Real x, index i) { all.merge(Kind::of(x, i)); }
    void add(Kind part, index) { all.merge(part); }
    Kind total() const { return all; }
  };

  // Distances from the thread's first term need no division, and do not cancel under a large mean.
  template <>
  struct Running<Moments> {
    Moments parts;
    index count = 0;
    Real origin = 0, sum = 0, squares = 0;
    void add(Real x, index) {
      if (count++ == 0) origin = x;
      sum += x - origin;
      squares += (x - origin) * (x - origin);
    }
    void add(Moments part, index) { parts.merge(part); }
    Moments total() const {
      if (count == 0) return parts;
      const Real shift = over_count(sum, count), spread = squares - sum * shift;
      return {Real(count), origin + shift, spread < 0 ? 0 : spread};
    }
  };
)cuda";

/// A struct of `totals_source`. A field that is called "at" is an integer.
struct TotalKind {
  const char* name;
  std::array<const char*, 3> fields;  ///< Null past the last.
};

namespace totals {

inline constexpr TotalKind sum{"Sum", {"value"}};
inline constexpr TotalKind product{"Product", {"value"}};
inline constexpr TotalKind maximum{"Maximum", {"value"}};
inline constexpr TotalKind first_maximum{"FirstMaximum", {"value", "at"}};
inline constexpr TotalKind exponentials{"Exponentials", {"most", "sum"}};
inline constexpr TotalKind lesser_exponentials{"LesserExponentials", {"most", "rest"}};
inline constexpr TotalKind squares{"Squares", {"squares"}};
inline constexpr TotalKind moments{"Moments", {"count", "mean", "squares"}};

}  // namespace totals
}  // namespace safednn::detail
