#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/rotary/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// `direction` is 1, or -1 for the transpose.
inline std::vector<double> rotated_values(const RotarySpec& spec, std::vector<double> values,
                                          const std::optional<HostTensor<std::int32_t>>& positions,
                                          int direction) {
  const Shape& shape = spec.input().shape();
  const Rotation& rotation = spec.rotation();
  static_cast<void>(optional_values("positions", positions, spec.positions()));
  const auto position_of = [&](std::int64_t batch, std::int64_t token) {
    if (!positions) return token;
    const Shape& own = positions->shape();
    if (own.rank() == 1) return positions->at({batch}) + token;
    return std::int64_t{positions->at({batch % own[0], token})};
  };
  const std::size_t pairs = rotation.frequencies().size();
  for (std::int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const ExactValue position = direction * position_of(row / shape[2] / shape[1], row % shape[2]);
    double* const head = values.data() + row * shape[3];
    for (std::size_t pair = 0; pair < pairs; ++pair) {
      // One double would lose the last digits of an angle of millions of radians.
      const ExactValue angle = position * rotation.frequencies()[pair];
      const auto most = static_cast<double>(angle), rest = static_cast<double>(angle - most);
      const double c = rotation.amplitude() * std::cos(most), c_rest = std::cos(rest);
      const double s = rotation.amplitude() * std::sin(most), s_rest = std::sin(rest);
      const double cosine = c * c_rest - s * s_rest, sine = s * c_rest + c * s_rest;
      double& u = head[rotation.is_interleaved() ? 2 * pair : pair];
      double& v = head[rotation.is_interleaved() ? 2 * pair + 1 : pair + pairs];
      v = std::exchange(u, u * cosine - v * sine) * sine + v * cosine;
    }
  }
  return values;
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const RotarySpec& spec, const HostTensor<T>& input,
                                    const std::optional<HostTensor<std::int32_t>>& positions = {}) {
  return detail::rounded<T>(
      spec.output(), detail::rotated_values(
                         spec, detail::exact_values("input", input, spec.input()), positions, 1));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(
    const RotarySpec& spec, const HostTensor<T>& dy,
    const std::optional<HostTensor<std::int32_t>>& positions = {}) {
  return detail::rounded<T>(
      spec.input(),
      detail::rotated_values(spec, detail::exact_values("dy", dy, spec.output()), positions, -1));
}

}  // namespace reference
}  // namespace safednn
