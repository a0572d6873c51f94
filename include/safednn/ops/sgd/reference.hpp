#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/sgd/spec.hpp"
#include "safednn/reference/optimizer.hpp"

namespace safednn::reference {

template <class T>
struct SgdState {
  HostTensor<T> parameter;
  HostTensor<T> velocity;  ///< Without momentum, its values do not matter.
};

/// `learning_rate` is needed only if the spec has none.
template <class T>
[[nodiscard]] SgdState<T> step(const SgdSpec& spec, const SgdState<T>& state,
                               const HostTensor<T>& gradient,
                               std::optional<double> learning_rate = {}, double loss_scale = 1) {
  const double rate = detail::rate_of(spec, learning_rate);
  const detail::HostGradient dw(spec, gradient, loss_scale);
  if (dw.overflowed) return state;
  std::vector<double> w = detail::exact_values("parameter", state.parameter, spec.parameter());
  std::vector<double> v = detail::exact_values("velocity", state.velocity, spec.parameter());
  for (std::size_t k = 0; k < w.size(); ++k) {
    const double g = dw.values[k] + detail::decay_at(spec, k) * w[k];
    v[k] = spec.momentum() * v[k] + g;
    w[k] -= rate * (spec.is_nesterov() ? g + spec.momentum() * v[k] : v[k]);
  }
  return {detail::rounded<T>(spec.parameter(), std::move(w)),
          detail::rounded<T>(spec.parameter(), std::move(v))};
}

}  // namespace safednn::reference
