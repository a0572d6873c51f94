#pragma once

// Whether a value survives its conversion to an element type. Files, host tensors, constants and
// settings all ask here.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/exact_value.hpp"
#include "safednn/core/floating_point.hpp"
#include "safednn/core/integers.hpp"

namespace safednn::detail {

/// `value` as a `To`. Nothing if that is an integer type that cannot hold it exactly, or a float
/// type that would round it from finite to infinite.
template <class To, class From>
std::optional<To> fitted(From value) noexcept {
  if constexpr (is_floating_point(data_type_of<To>)) {
    const To rounded = element_cast<To>(value);
    if (is_infinite(element_cast<double>(rounded)) && element_cast<ExactValue>(value).is_finite())
      return std::nullopt;
    return rounded;
  } else {
    using Limits =
        std::numeric_limits<std::conditional_t<std::is_same_v<To, std::byte>, std::uint8_t, To>>;
    const std::optional<std::int64_t> whole = element_cast<ExactValue>(value).to_integer();
    if (!whole || *whole < Limits::min() || *whole > Limits::max()) return std::nullopt;
    return static_cast<To>(*whole);
  }
}

inline bool can_hold(DataType type, ExactValue value) {
  return with_element_type(type,
                           [&](auto zero) { return fitted<decltype(zero)>(value).has_value(); });
}

/// As the GPU converts: a float overflows to infinity, and an integer truncates and saturates.
template <class To, class From>
To saturating_cast(From value) noexcept {
  if constexpr (!std::is_integral_v<To>) {
    return element_cast<To>(value);
  } else {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_integral_v<From>) {
      return static_cast<To>(std::clamp<std::int64_t>(value, Limits::min(), Limits::max()));
    } else {
      const auto real = element_cast<double>(value);
      if (is_nan(real)) return 0;
      if (real >= static_cast<double>(Limits::max())) return Limits::max();
      return real <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<To>(real);
    }
  }
}

/// Why `target` cannot hold an element, and the fix. `digits` tell any two `stored` values apart.
[[SAFEDNN_COLD]] inline std::string explain_unfit_value(const Integers& index, const char* stored,
                                                        int digits, ExactValue value,
                                                        DataType target) {
  return message("element ", index, " is the ", stored, ' ', std::setprecision(digits), value,
                 ", but ", target, " holds ", facts_of(target).range,
                 ". Use a type that holds it, or change the values.");
}

/// Throws `InvalidArgument` unless `type` can hold the number that the user calls `name`.
inline void require_fits(std::string_view name, double value, DataType type) {
  require(can_hold(type, value), [&] {
    return message(name, " is ", value, ", but ", type, " holds ", facts_of(type).range,
                   ". Use a type that holds it, or change the value.");
  });
}

}  // namespace safednn::detail
