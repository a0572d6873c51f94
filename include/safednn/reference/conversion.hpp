#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "safednn/core/floating_point.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/reference/operands.hpp"
#include "safednn/specs/conversion.hpp"

namespace safednn {
namespace detail {

template <class To, class From>
To saturating_cast(From value) {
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

}  // namespace detail

namespace reference {

template <class To, class From>
[[nodiscard]] HostTensor<To> forward(const ConversionSpec& spec, const HostTensor<From>& input) {
  detail::require_shape("input", input.shape(), spec.input());
  HostTensor<To> output(input.shape());
  const auto values = input.values();
  std::transform(values.begin(), values.end(), output.values().begin(),
                 detail::saturating_cast<To, From>);
  return output;
}

}  // namespace reference
}  // namespace safednn
