#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/sgd/spec.hpp"
#include "safednn/reference/operands.hpp"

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
                               std::optional<double> learning_rate = {}) {
  const double rate =
      detail::given(learning_rate ? learning_rate : spec.learning_rate(), "learning_rate");
  const std::vector<double> dw = detail::exact_values("gradient", gradient, spec.parameter());
  std::vector<double> w = detail::exact_values("parameter", state.parameter, spec.parameter());
  std::vector<double> v = detail::exact_values("velocity", state.velocity, spec.parameter());
  for (std::size_t k = 0; k < w.size(); ++k) {
    const double g = spec.gradient_scale() * dw[k] + spec.weight_decay() * w[k];
    v[k] = spec.momentum() * v[k] + g;
    w[k] -= rate * (spec.is_nesterov() ? g + spec.momentum() * v[k] : v[k]);
  }
  return {detail::rounded<T>(spec.parameter(), std::move(w)),
          detail::rounded<T>(spec.parameter(), std::move(v))};
}

}  // namespace safednn::reference
