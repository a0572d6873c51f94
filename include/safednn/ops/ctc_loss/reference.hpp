#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "safednn/ops/ctc_loss/spec.hpp"
#include "safednn/ops/softmax/reference.hpp"
#include "safednn/reference/loss.hpp"

namespace safednn {

namespace detail {

/// The log-probabilities of reaching each state at each frame, having emitted its class there.
inline std::vector<std::vector<double>> ctc_paths(const std::vector<std::vector<double>>& frames,
                                                  const std::vector<std::size_t>& states) {
  constexpr double impossible = -std::numeric_limits<double>::infinity();
  const auto log_sum = [](double a, double b) {
    return is_infinite(a) ? b : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  };
  std::vector<double> now(states.size(), impossible);
  now[0] = 0;
  std::vector<std::vector<double>> paths;
  for (const std::vector<double>& frame : frames) {
    for (std::size_t s = states.size(); s-- > 0;) {
      if (s > 0) now[s] = log_sum(now[s], now[s - 1]);
      if (s > 1 && states[s] != states[s - 2]) now[s] = log_sum(now[s], now[s - 2]);
      now[s] += frame[states[s]];
    }
    paths.push_back(now);
  }
  now.back() = states.size() > 1 ? log_sum(now.back(), now[now.size() - 2]) : now.back();
  paths.push_back({now.back()});  // Last, the probability of the whole.
  return paths;
}

/// Turns the log-probabilities of one sequence's frames into their logits' gradients.
inline double ctc_sequence(std::vector<std::vector<double>>& frames,
                           const std::vector<std::size_t>& states) {
  const auto forward = ctc_paths(frames, states);
  const auto backward =
      ctc_paths({frames.rbegin(), frames.rend()}, {states.rbegin(), states.rend()});
  const double loss = -forward.back()[0];
  for (std::size_t t = 0; t < frames.size(); ++t) {
    const std::vector<double> emitted = frames[t];
    for (double& value : frames[t]) value = is_infinite(loss) ? 0 : std::exp(value);
    for (std::size_t s = 0; s < states.size() && !is_infinite(loss); ++s) {
      if (is_infinite(emitted[states[s]])) continue;
      frames[t][states[s]] -=
          std::exp(forward[t][s] + backward[frames.size() - 1 - t][states.size() - 1 - s] -
                   emitted[states[s]] + loss);
    }
  }
  return loss;
}

}  // namespace detail

namespace reference {

template <class T, class Label>
[[nodiscard]] LossAndGradient<T> loss(const CtcSpec& spec, const HostTensor<T>& input,
                                      const HostTensor<Label>& labels,
                                      const HostTensor<std::int32_t>& lengths,
                                      const HostTensor<std::int32_t>& label_lengths) {
  const Shape& x = spec.input().shape();
  detail::require_shape("labels", labels.shape(), spec.labels());
  detail::require_shape("lengths", lengths.shape(), {x[0]});
  detail::require_shape("label lengths", label_lengths.shape(), {x[0]});
  const detail::HostRows rows(x, x.with(2, 1));
  auto all = rows.split(detail::exact_values("input", input, spec.input()));
  std::vector<double> losses;
  for (std::int64_t b = 0; b < x[0]; ++b) {
    const auto first = all.begin() + b * x[1];
    std::vector<std::vector<double>> frames(
        first, first + std::clamp<std::int64_t>(lengths.at({b}), 0, x[1]));
    for (std::vector<double>& frame : frames) frame = detail::log_probabilities(frame);
    const auto blank = static_cast<std::size_t>(spec.blank());
    std::vector<std::size_t> states{blank};
    bool valid = true;
    for (std::int64_t i = 0; i < std::min<std::int64_t>(label_lengths.at({b}), labels.shape()[1]);
         ++i) {
      const auto label = static_cast<std::int64_t>(labels.at({b, i}));
      valid = valid && label >= 0 && label < x[2] && label != spec.blank();
      states.insert(states.end(), {static_cast<std::size_t>(label), blank});
    }
    const double own = valid ? detail::ctc_sequence(frames, states) : detail::spoiled;
    losses.push_back(detail::is_infinite(own) && spec.zeroes_infinity() ? 0 : own);
    if (!valid) frames.assign(frames.size(), std::vector<double>(first->size(), own));
    frames.resize(static_cast<std::size_t>(x[1]), std::vector<double>(first->size()));
    std::copy(frames.begin(), frames.end(), first);
  }
  return detail::totalled<T>(spec, std::move(losses), static_cast<double>(x[0]), rows.join(all));
}

}  // namespace reference

}  // namespace safednn
