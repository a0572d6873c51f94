#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "safednn/ops/softmax/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

inline std::vector<double> log_probabilities(std::vector<double> logits) {
  if (logits.empty()) return logits;
  const double* const largest = &*std::max_element(logits.begin(), logits.end());
  const double most = *largest;
  double rest = 0;  // Beside the 1 of the largest, a small one would round away.
  for (const double& x : logits) rest += &x == largest ? std::expm1(x - most) : std::exp(x - most);
  for (double& x : logits) x = x - most - std::log1p(rest);
  return logits;
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const SoftmaxSpec& spec, const HostTensor<T>& input) {
  const detail::HostRows rows(spec.input().shape(), spec.rows());
  auto y = rows.split(detail::exact_values("input", input, spec.input()));
  for (std::vector<double>& row : y) {
    row = detail::log_probabilities(row);
    for (double& value : row) value = spec.is_log() ? value : std::exp(value);
  }
  return detail::rounded<T>(spec.output(), rows.join(y));
}

/// From the output, as the operation's own.
template <class T>
[[nodiscard]] HostTensor<T> backward(const SoftmaxSpec& spec, const HostTensor<T>& output,
                                     const HostTensor<T>& output_gradient) {
  const detail::HostRows rows(spec.input().shape(), spec.rows());
  const auto y = rows.split(detail::exact_values("output", output, spec.output()));
  auto d = rows.split(detail::exact_values("output gradient", output_gradient, spec.output()));
  for (std::size_t r = 0; r < y.size(); ++r) {
    double pull = 0;
    for (std::size_t i = 0; i < y[r].size(); ++i) pull += d[r][i] * (spec.is_log() ? 1 : y[r][i]);
    for (std::size_t i = 0; i < y[r].size(); ++i)
      d[r][i] = spec.is_log() ? d[r][i] - std::exp(y[r][i]) * pull : y[r][i] * (d[r][i] - pull);
  }
  return detail::rounded<T>(spec.input(), rows.join(d));
}

}  // namespace reference
}  // namespace safednn
