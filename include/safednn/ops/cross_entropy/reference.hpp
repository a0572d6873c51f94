#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "safednn/ops/cross_entropy/spec.hpp"
#include "safednn/ops/softmax/reference.hpp"
#include "safednn/reference/loss.hpp"

namespace safednn {

namespace reference {

/// What `forward` and `backward` both compute.
template <class T, class Label>
[[nodiscard]] LossAndGradient<T> loss(const CrossEntropySpec& spec, const HostTensor<T>& input,
                                      const HostTensor<Label>& labels) {
  detail::require_shape("labels", labels.shape(), spec.labels());
  const detail::HostRows rows(spec.input().shape(), spec.rows());
  auto all = rows.split(detail::exact_values("input", input, spec.input()));
  std::vector<double> losses(all.size());
  double counted = 0;
  for (std::size_t r = 0; r < all.size(); ++r) {
    const auto label = static_cast<std::int64_t>(labels.values()[r]);
    const std::vector<double> logs = detail::log_probabilities(all[r]);
    const bool ignored = label == spec.ignored_label();
    counted += ignored ? 0 : 1;
    if (ignored || label < 0 || label >= Integer(logs.size())) {
      all[r].assign(logs.size(), losses[r] = ignored ? 0 : detail::spoiled);
      continue;
    }
    for (std::size_t c = 0; c < logs.size(); ++c) {
      const double target = spec.label_smoothing() / static_cast<double>(logs.size()) +
                            (Integer(c) == label ? 1 - spec.label_smoothing() : 0);
      if (target > 0) losses[r] -= target * logs[c];
      all[r][c] = std::exp(logs[c]) - target;
    }
  }
  return detail::totalled<T>(spec, std::move(losses), counted, rows.join(all));
}

}  // namespace reference

}  // namespace safednn
