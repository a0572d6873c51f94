#pragma once

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/ops/elementwise_loss/spec.hpp"
#include "safednn/reference/loss.hpp"

namespace safednn::reference {

/// What `forward` and `backward` both compute.
template <class T, class Target>
[[nodiscard]] LossAndGradient<T> loss(const ElementwiseLossSpec& spec, const HostTensor<T>& input,
                                      const HostTensor<Target>& target) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  const std::vector<double> t = detail::exact_values("target", target, spec.labels());
  std::vector<double> losses(x.size()), gradient(x.size());
  for (std::size_t k = 0; k < x.size(); ++k) {
    if (spec.kind() == ElementLoss::squared_error) {
      losses[k] = (x[k] - t[k]) * (x[k] - t[k]);
      gradient[k] = 2 * (x[k] - t[k]);
    } else {
      const double wrong = x[k] > 0 ? 1 - t[k] : t[k];  // The target's share against the sign.
      losses[k] = (wrong == 0 ? 0 : wrong * std::abs(x[k])) + std::log1p(std::exp(-std::abs(x[k])));
      gradient[k] = (x[k] > 0 ? 1 : -1) * (wrong - 1 / (1 + std::exp(std::abs(x[k]))));
    }
  }
  return detail::totalled<T>(spec, std::move(losses), static_cast<double>(x.size()),
                             std::move(gradient));
}

}  // namespace safednn::reference
