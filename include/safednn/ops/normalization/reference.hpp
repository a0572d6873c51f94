#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/normalization/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace reference {

/// Those that the spec has, and no others.
struct NormParameters {
  std::optional<HostTensor<double>> scale{}, bias{}, running_mean{}, running_variance{};
};

/// Those of the parameters are there even if the spec has none.
template <class T>
struct NormGradients {
  HostTensor<T> input;
  HostTensor<double> scale, bias;
};

}  // namespace reference

namespace detail {

/// For each of `count` rows, the sum of the `term(k)` that `row_of` gives it. The sums are
/// compensated, since a gradient subtracts them from terms that may all be equal.
template <class Term>
std::vector<double> row_sums(const std::vector<std::size_t>& row_of, std::size_t count,
                             const Term& term) {
  std::vector<double> sums(count), lost(count);
  for (std::size_t k = 0; k < row_of.size(); ++k) {
    const double before = sums[row_of[k]], next = term(k), after = before + next;
    if (std::isfinite(after))
      lost[row_of[k]] += (before - (after - (after - before))) + (next - (after - before));
    sums[row_of[k]] = after;
  }
  for (std::size_t row = 0; row < count; ++row) sums[row] += lost[row];
  return sums;
}

/// A norm's statistics, and which of them and of the parameters each element has.
struct HostNorm {
  HostNorm(const NormSpec& spec, std::vector<double> input, const reference::NormParameters& given)
      : x(std::move(input)),
        scale(parameter(spec, "scale", given.scale, spec.has_scale(), 1)),
        bias(parameter(spec, "bias", given.bias, spec.has_bias(), 0)),
        running_mean(
            parameter(spec, "running mean", given.running_mean, spec.has_running_statistics(), 0)),
        running_variance(parameter(spec, "running variance", given.running_variance,
                                   spec.has_running_statistics(), 0)),
        row_of(offsets_in(spec.grouped_statistics(), spec.grouped(spec.input()).shape())),
        parameter_of(offsets_in(spec.grouped_parameters(), spec.grouped(spec.input()).shape())),
        mean(spec.measures() ? zeros_for(spec.grouped_statistics()) : running_mean),
        variance(spec.measures() ? mean : running_variance),
        n(static_cast<double>(x.size()) /
          static_cast<double>(std::max<std::size_t>(mean.size(), 1))),
        epsilon(spec.epsilon()) {
    if (!spec.measures()) return;
    if (spec.kind() != NormKind::rms) mean = means_of([&](std::size_t k) { return x[k]; });
    variance = means_of([&](std::size_t k) { return std::pow(x[k] - mean[row_of[k]], 2); });
  }

  template <class Term>
  [[nodiscard]] std::vector<double> means_of(const Term& term) const {
    return row_sums(row_of, mean.size(), [&](std::size_t k) { return term(k) / n; });
  }

  [[nodiscard]] double deviation(std::size_t k) const {
    return std::sqrt(variance[row_of[k]] + epsilon);
  }
  [[nodiscard]] double normalized(std::size_t k) const {
    return (x[k] - mean[row_of[k]]) / deviation(k);
  }

  static std::vector<double> parameter(const NormSpec& spec, const char* name,
                                       const std::optional<HostTensor<double>>& given, bool exists,
                                       double otherwise) {
    std::vector<double> values = optional_values(
        name, given, exists ? std::optional(Layout(spec.parameters())) : std::nullopt);
    values.resize(static_cast<std::size_t>(spec.parameters().element_count()), otherwise);
    return values;
  }

  std::vector<double> x, scale, bias, running_mean, running_variance;
  std::vector<std::size_t> row_of, parameter_of;
  std::vector<double> mean, variance;
  double n, epsilon;
};

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const NormSpec& spec, const HostTensor<T>& input,
                                    const NormParameters& parameters = {}) {
  const detail::HostNorm norm(spec, detail::exact_values("input", input, spec.input()), parameters);
  std::vector<double> y = norm.x;
  for (std::size_t k = 0; k < y.size(); ++k)
    y[k] = norm.normalized(k) * norm.scale[norm.parameter_of[k]] + norm.bias[norm.parameter_of[k]];
  return detail::rounded<T>(spec.output(), std::move(y));
}

/// The means, and `1 / sqrt(variance + epsilon)`.
template <class T>
[[nodiscard]] std::pair<HostTensor<double>, HostTensor<double>> statistics(
    const NormSpec& spec, const HostTensor<T>& input, const NormParameters& parameters = {}) {
  detail::HostNorm norm(spec, detail::exact_values("input", input, spec.input()), parameters);
  for (double& value : norm.variance) value = 1 / std::sqrt(value + spec.epsilon());
  return {{spec.grouped_statistics(), norm.mean}, {spec.grouped_statistics(), norm.variance}};
}

/// The parameters as a forward call leaves them. The running variance takes the unbiased one.
template <class T>
[[nodiscard]] NormParameters updated(const NormSpec& spec, const HostTensor<T>& input,
                                     NormParameters parameters) {
  const detail::HostNorm norm(spec, detail::exact_values("input", input, spec.input()), parameters);
  for (std::size_t c = 0; spec.has_running_statistics() && spec.measures() && c < norm.mean.size();
       ++c) {
    parameters.running_mean->values()[c] += spec.momentum() * (norm.mean[c] - norm.running_mean[c]);
    parameters.running_variance->values()[c] +=
        spec.momentum() * (norm.variance[c] * norm.n / (norm.n - 1) - norm.running_variance[c]);
  }
  return parameters;
}

template <class T>
[[nodiscard]] NormGradients<T> backward(const NormSpec& spec, const HostTensor<T>& input,
                                        const HostTensor<T>& output_gradient,
                                        const NormParameters& parameters = {}) {
  const detail::HostNorm norm(spec, detail::exact_values("input", input, spec.input()), parameters);
  std::vector<double> d = detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> d_scale(norm.scale.size()), d_bias(d_scale), shift(norm.mean.size()),
      tilt(shift);
  for (std::size_t k = 0; k < d.size(); ++k) {
    d_scale[norm.parameter_of[k]] += d[k] * norm.normalized(k);
    d_bias[norm.parameter_of[k]] += d[k];
    d[k] *= norm.scale[norm.parameter_of[k]];
  }
  if (spec.measures()) {
    if (spec.kind() != NormKind::rms) shift = norm.means_of([&](std::size_t k) { return d[k]; });
    tilt = norm.means_of([&](std::size_t k) { return d[k] * norm.normalized(k); });
  }
  for (std::size_t k = 0; k < d.size(); ++k)
    d[k] = (d[k] - shift[norm.row_of[k]] - norm.normalized(k) * tilt[norm.row_of[k]]) /
           norm.deviation(k);
  return {detail::rounded<T>(spec.input(), std::move(d)),
          {spec.parameters(), d_scale},
          {spec.parameters(), d_bias}};
}

}  // namespace reference
}  // namespace safednn
