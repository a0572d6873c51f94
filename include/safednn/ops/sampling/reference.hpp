#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <gsl/span>
#include <optional>
#include <vector>

#include "safednn/core/philox.hpp"
#include "safednn/ops/dropout/reference.hpp"
#include "safednn/ops/sampling/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// The least logit that a row keeps, and the share of its probability that each such token keeps.
struct LogitCut {
  double least;
  double share = 1;

  [[nodiscard]] double share_of(double logit) const noexcept {
    return logit > least ? 1 : logit == least ? share : 0;
  }
};

inline LogitCut cut_of(const SamplingSpec& spec, gsl::span<const double> row) {
  std::vector<double> kept;
  for (const double logit : row) {
    require(!is_nan(logit) && (is_finite(logit) || logit < 0), [&] {
      return message("reference: a logit is ", logit, ". Give finite ones, or -infinity.");
    });
    if (is_finite(logit)) kept.push_back(logit);
  }
  require(!kept.empty(), [] { return "reference: a row has no finite logit. Give it one."; });
  std::sort(kept.begin(), kept.end(), std::greater<>());
  const auto equal_to = [&](double logit) {
    return std::equal_range(kept.begin(), kept.end(), logit, std::greater<>());
  };
  if (const auto k = static_cast<std::size_t>(spec.top_k().value_or(0)); k > 0 && k < kept.size())
    kept.erase(equal_to(kept[k - 1]).second, kept.end());
  if (!spec.top_p()) return {kept.back()};

  const auto weight = [&](double logit) {
    return std::exp((logit - kept[0]) / spec.temperature());
  };
  double total = 0;
  for (const double logit : kept) total += weight(logit);
  auto last = kept.begin();
  for (double sum = 1; sum < *spec.top_p() * total && last + 1 != kept.end();)
    sum += weight(*++last);
  const auto ties = equal_to(*last);
  return {*last, static_cast<double>(last + 1 - ties.first) /
                     static_cast<double>(ties.second - ties.first)};
}

/// Calls `visit(row, logits, cut)` for each row.
template <class T, class Visit>
void for_each_cut(const SamplingSpec& spec, const HostTensor<T>& logits, const Visit& visit) {
  const std::vector<double> all = exact_values("input", logits, spec.input());
  const auto length = static_cast<std::size_t>(spec.vocabulary());
  for (std::size_t row = 0; row < all.size() / length; ++row) {
    const gsl::span<const double> own(&all[row * length], length);
    visit(row, own, cut_of(spec, own));
  }
}

}  // namespace detail

namespace reference {

/// The ids that the GPU chooses, except where two tokens are within a rounding error of winning.
/// `state` is the generator's before the call, and defaults to the start of the spec's seed. Throws
/// `InvalidArgument` for the rows that the GPU reports.
template <class T>
[[nodiscard]] HostTensor<std::int32_t> forward(const SamplingSpec& spec,
                                               const HostTensor<T>& logits,
                                               const std::optional<RandomState>& state = {}) {
  const RandomState start =
      spec.draws() ? detail::starting_state(state, spec.seed()) : RandomState{};
  HostTensor<std::int32_t> ids(spec.output().shape());
  detail::for_each_cut(spec, logits, [&](std::size_t row, auto own, const detail::LogitCut& cut) {
    const std::uint64_t first =
        start.offset + row * static_cast<std::uint64_t>(spec.draws_per_row());
    std::optional<double> best;
    for (std::size_t id = 0; id < own.size(); ++id) {
      const double share = cut.share_of(own[id]);
      if (share == 0) continue;
      // The Gumbel-max trick: the largest sum with this noise is a draw from the softmax.
      const double uniform = (detail::philox(start.seed, first + id) + 0.5) * 0x1p-32;
      const double score = own[id] - spec.temperature() * std::log(-std::log1p(-uniform) / share);
      if (best && score <= *best) continue;
      best = score;
      ids.values()[row] = static_cast<std::int32_t>(id);
    }
  });
  return ids;
}

/// The probability with which each token is chosen.
template <class T>
[[nodiscard]] HostTensor<double> probabilities(const SamplingSpec& spec,
                                               const HostTensor<T>& logits) {
  HostTensor<double> all(spec.input().shape());
  detail::for_each_cut(spec, logits, [&](std::size_t row, auto own, const detail::LogitCut& cut) {
    const gsl::span<double> out = all.values().subspan(row * own.size(), own.size());
    const auto most = std::max_element(own.begin(), own.end());
    if (!spec.draws()) {
      out[static_cast<std::size_t>(most - own.begin())] = 1;
      return;
    }
    double total = 0;
    for (std::size_t id = 0; id < own.size(); ++id)
      total += out[id] = cut.share_of(own[id]) * std::exp((own[id] - *most) / spec.temperature());
    for (double& probability : out) probability /= total;
  });
  return all;
}

}  // namespace reference
}  // namespace safednn
