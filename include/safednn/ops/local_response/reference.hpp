#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/local_response/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {

namespace detail {

/// Calls `visit(own, near)` with the offsets of each element and of each one in its window.
template <class Visit>
void for_each_neighbour(const LocalResponseSpec& spec, const Visit& visit) {
  const Shape& x = spec.input().shape();
  const std::int64_t pixels = x.with(0, 1).with(1, 1).element_count();
  for (std::int64_t own = 0; own < x.element_count(); ++own) {
    const std::int64_t channel = own / pixels % x[1];
    for (std::int64_t near = std::max<std::int64_t>(channel - spec.channels_before(), 0);
         near <= std::min(channel + spec.channels_after(), x[1] - 1); ++near)
      visit(static_cast<std::size_t>(own),
            static_cast<std::size_t>(own + (near - channel) * pixels));
  }
}

inline std::vector<double> response_bases(const LocalResponseSpec& spec,
                                          const std::vector<double>& x) {
  std::vector<double> bases(x.size(), spec.offset());
  for_each_neighbour(spec, [&](auto own, auto near) {
    bases[own] += spec.alpha() / static_cast<double>(spec.size()) * x[near] * x[near];
  });
  return bases;
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const LocalResponseSpec& spec, const HostTensor<T>& input) {
  std::vector<double> y = detail::exact_values("input", input, spec.input());
  const std::vector<double> bases = detail::response_bases(spec, y);
  for (std::size_t k = 0; k < y.size(); ++k) y[k] /= std::pow(bases[k], spec.beta());
  return detail::rounded<T>(spec.output(), std::move(y));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const LocalResponseSpec& spec, const HostTensor<T>& input,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const std::vector<double> bases = detail::response_bases(spec, x);
  const double rate = 2 * spec.alpha() * spec.beta() / static_cast<double>(spec.size());
  std::vector<double> dx = dy;
  for (std::size_t k = 0; k < dx.size(); ++k) dx[k] /= std::pow(bases[k], spec.beta());
  detail::for_each_neighbour(spec, [&](auto own, auto near) {
    dx[near] -= rate * x[near] * dy[own] * x[own] / std::pow(bases[own], spec.beta() + 1);
  });
  return detail::rounded<T>(spec.input(), std::move(dx));
}

}  // namespace reference

}  // namespace safednn
