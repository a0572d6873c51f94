#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/batch_norm_folding/spec.hpp"
#include "safednn/ops/normalization/reference.hpp"

namespace safednn {

namespace reference {

template <class T>
struct FoldedLayer {
  HostTensor<T> filter, bias;
};

template <class T>
[[nodiscard]] FoldedLayer<T> forward(
    const BatchNormFoldingSpec& spec, const HostTensor<T>& filter, const NormParameters& norm,
    const std::optional<HostTensor<std::decay_t<T>>>& filter_bias = {}) {
  const Layout channels = spec.channels();
  const auto scale = detail::optional_values("scale", norm.scale, channels);
  const auto mean = detail::optional_values("running mean", norm.running_mean, channels);
  const auto variance =
      detail::optional_values("running variance", norm.running_variance, channels);
  const auto own = detail::optional_values(
      "filter bias", filter_bias, spec.has_filter_bias() ? std::optional(channels) : std::nullopt);
  const auto factor = [&](std::size_t c) {
    return scale[c] / std::sqrt(variance[c] + spec.epsilon());
  };
  std::vector<double> w = detail::exact_values("filter", filter, spec.filter());
  std::vector<double> b = detail::optional_values("bias", norm.bias, channels);
  const auto channel_of =
      detail::offsets_in(spec.grouped_channels(), spec.grouped(spec.filter()).shape());
  for (std::size_t k = 0; k < w.size(); ++k) w[k] *= factor(channel_of[k]);
  for (std::size_t c = 0; c < b.size(); ++c)
    b[c] += ((filter_bias ? own[c] : 0) - mean[c]) * factor(c);
  return {detail::rounded<T>(spec.filter(), std::move(w)),
          detail::rounded<T>(channels, std::move(b))};
}

}  // namespace reference

}  // namespace safednn
