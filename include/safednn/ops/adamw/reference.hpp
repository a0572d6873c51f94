#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/adamw/spec.hpp"
#include "safednn/reference/optimizer.hpp"

namespace safednn::reference {

template <class T>
struct AdamWState {
  HostTensor<T> parameter, mean, mean_square;
  std::int64_t steps = 0;
};

/// `learning_rate` is needed only if the spec has none.
template <class T>
[[nodiscard]] AdamWState<T> step(const AdamWSpec& spec, const AdamWState<T>& state,
                                 const HostTensor<T>& gradient,
                                 std::optional<double> learning_rate = {}, double loss_scale = 1) {
  const double rate = detail::rate_of(spec, learning_rate);
  const detail::HostGradient dw(spec, gradient, loss_scale);
  if (dw.overflowed) return state;
  const Layout& layout = spec.parameter();
  std::vector<double> w = detail::exact_values("parameter", state.parameter, layout);
  std::vector<double> m = detail::exact_values("mean", state.mean, layout);
  std::vector<double> v = detail::exact_values("mean square", state.mean_square, layout);
  const double b1 = spec.first_beta(), b2 = spec.second_beta();
  const auto t = static_cast<double>(state.steps + 1);
  for (std::size_t k = 0; k < w.size(); ++k) {
    m[k] = b1 * m[k] + (1 - b1) * dw.values[k];
    v[k] = b2 * v[k] + (1 - b2) * dw.values[k] * dw.values[k];
    w[k] -= rate * (detail::decay_at(spec, k) * w[k] +
                    m[k] / (1 - std::pow(b1, t)) /
                        (std::sqrt(v[k] / (1 - std::pow(b2, t))) + spec.epsilon()));
  }
  return {detail::rounded<T>(layout, std::move(w)), detail::rounded<T>(layout, std::move(m)),
          detail::rounded<T>(layout, std::move(v)), state.steps + 1};
}

}  // namespace safednn::reference
