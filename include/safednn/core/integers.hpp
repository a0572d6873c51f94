#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/assert>
#include <initializer_list>
#include <ostream>
#include <type_traits>
#include <utility>

#include "safednn/core/error.hpp"

namespace safednn {

/// The most dimensions that a tensor may have, which is cuDNN's limit.
inline constexpr std::size_t max_rank = 8;

namespace detail {

template <class T>
inline constexpr bool is_integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <class Range>
using if_integer_range =
    std::enable_if_t<is_integer<std::decay_t<decltype(*std::begin(std::declval<const Range&>()))>>,
                     int>;

/// `a / b` rounded up, for `a >= 0` and `b > 0`.
template <class T>
constexpr T divide_up(T a, T b) noexcept {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class T>
constexpr T round_up(T value, T multiple) noexcept {
  return divide_up(value, multiple) * multiple;
}

/// The largest power of two that divides `value`, which is not 0.
template <class T>
constexpr T lowest_bit(T value) noexcept {
  return value & (~value + 1);
}

}  // namespace detail

/// A parameter that takes any integer type, so that `{n, 3, size()}` is no narrowing error.
/// Throws `InvalidArgument` for an unsigned value past `int64_t`.
class Integer {
 public:
  template <class T, std::enable_if_t<detail::is_integer<T>, int> = 0>
  Integer(T value) : value_(static_cast<std::int64_t>(value)) {
    if constexpr (std::is_unsigned_v<T>) {
      detail::require(value_ >= 0, [&] {
        return detail::message(value, " does not fit a signed 64-bit integer. Look for an ",
                               "unsigned subtraction that wrapped around.");
      });
    }
  }

  operator std::int64_t() const noexcept { return value_; }

 private:
  std::int64_t value_;
};

/// Up to `max_rank` integers, one per axis, held without allocation. Prints as `[2,3,8,8]`.
class Integers {
 public:
  Integers() = default;
  Integers(std::initializer_list<Integer> values) { assign(values); }

  template <class Range, detail::if_integer_range<Range> = 0>
  Integers(const Range& values) {
    assign(values);
  }

  [[nodiscard]] static Integers filled(std::size_t count, std::int64_t value) {
    Integers result;
    while (result.size() < count) result.push_back(value);
    return result;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] const std::int64_t* data() const noexcept { return values_.data(); }
  [[nodiscard]] const std::int64_t* begin() const noexcept { return data(); }
  [[nodiscard]] const std::int64_t* end() const noexcept { return data() + size_; }

  [[nodiscard]] std::int64_t* begin() noexcept { return values_.data(); }
  [[nodiscard]] std::int64_t* end() noexcept { return values_.data() + size_; }

  /// Throws `InvalidArgument` past the end.
  std::int64_t operator[](std::size_t axis) const { return values_[checked(axis)]; }
  std::int64_t& operator[](std::size_t axis) { return values_[checked(axis)]; }

  void push_back(std::int64_t value) { insert(size_, value); }

  void insert(std::size_t axis, std::int64_t value) {
    Expects(axis <= size_);
    require_rank(size_ + 1);
    for (std::size_t i = size_++; i > axis; --i) values_[i] = values_[i - 1];
    values_[axis] = value;
  }

  friend bool operator==(const Integers& a, const Integers& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(const Integers& a, const Integers& b) noexcept { return !(a == b); }
  friend std::ostream& operator<<(std::ostream& out, const Integers& values) {
    return out << '[' << detail::join(values, ",") << ']';
  }

 private:
  template <class Range>
  void assign(const Range& values) {
    require_rank(static_cast<std::size_t>(std::distance(std::begin(values), std::end(values))));
    for (const auto& value : values) values_[size_++] = Integer(value);
  }

  static void require_rank(std::size_t rank) {
    detail::require(rank <= max_rank, [&] {
      return detail::message("rank ", rank, " is over the limit of ", max_rank,
                             ". Merge neighbouring dimensions.");
    });
  }

  [[nodiscard]] std::size_t checked(std::size_t axis) const {
    if (axis >= size_) refuse_axis(axis);
    return axis;
  }

  [[noreturn, SAFEDNN_COLD]] void refuse_axis(std::size_t axis) const {
    throw InvalidArgument(detail::message("there is no axis ", static_cast<std::int64_t>(axis),
                                          " in ", *this, ", of rank ", size_,
                                          ". Axes count from 0."));
  }

  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

namespace detail {

/// The permutation that undoes `order`.
[[nodiscard]] inline Integers inverse_of(const Integers& order) {
  Integers back = order;
  for (std::size_t i = 0; i < order.size(); ++i)
    back[static_cast<std::size_t>(order[i])] = Integer(i);
  return back;
}

}  // namespace detail
}  // namespace safednn
