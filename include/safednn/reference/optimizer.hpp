#pragma once

// What the references of the optimisers share.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "safednn/reference/operands.hpp"
#include "safednn/specs/optimizer.hpp"

namespace safednn::detail {

/// A gradient as the rule gets it: without its scales, and clipped.
struct HostGradient {
  template <class T>
  HostGradient(const OptimizerSpec& spec, const HostTensor<T>& gradient, double loss_scale)
      : values(exact_values("gradient", gradient, spec.parameter())) {
    for (double& value : values) {
      value *= spec.gradient_scale() / loss_scale;
      norm = std::hypot(norm, value);
    }
    overflowed = spec.growth_interval() && !is_finite(norm);
    if (!spec.clip_norm()) return;
    for (double& value : values) value *= std::min(1.0, *spec.clip_norm() / (norm + 1e-6));
  }

  std::vector<double> values;
  double norm = 0;  ///< Before the clipping.
  bool overflowed = false;
};

inline double rate_of(const OptimizerSpec& spec, const std::optional<double>& at_call) {
  return given(at_call ? at_call : spec.learning_rate(), "learning_rate");
}

inline double decay_at(const OptimizerSpec& spec, std::size_t element) {
  return Integer(element) < spec.decayed() ? spec.weight_decay() : 0;
}

}  // namespace safednn::detail
