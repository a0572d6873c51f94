#pragma once

// The references that a convolution and a linear layer share.

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/ops/activation/reference.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// For each of the two specs: its `weight`, its `channel_axis`, and `for_each` term of its sums.
template <class Spec>
struct HostWeighting {};

template <class Spec>
std::vector<std::size_t> channels_of(const Spec& spec) {
  const Shape& y = spec.output().shape();
  const std::size_t axis = HostWeighting<Spec>::channel_axis(spec);
  return offsets_in(along_axis(y, axis), y);
}

template <class T, class Spec, class Layer = HostWeighting<Spec>>
[[nodiscard]] HostTensor<T> weight_gradient(const Spec& spec, const HostTensor<T>& input,
                                            const HostTensor<T>& output_gradient) {
  const std::vector<double> x = exact_values("input", input, spec.input());
  const std::vector<double> dy = exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> dw = zeros_for(Layer::weight(spec));
  Layer::for_each(spec, [&](auto i, auto j, auto k) { dw[j] += dy[k] * x[i]; });
  return rounded<T>(Layer::weight(spec), std::move(dw));
}

}  // namespace detail

/// Every spec computed on the host, in double, by plain loops, and rounded to `T` once. `T` need
/// not be the spec's type. A wrong shape throws `InvalidArgument`.
namespace reference {

template <class T, class Spec, class Layer = detail::HostWeighting<Spec>,
          class = decltype(&Layer::weight)>
[[nodiscard]] HostTensor<T> forward(
    const Spec& spec, const HostTensor<T>& input, const HostTensor<T>& filter,
    const std::optional<HostTensor<std::decay_t<T>>>& bias = {},
    const std::optional<HostTensor<std::decay_t<T>>>& residual = {}) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  const std::vector<double> w = detail::exact_values("filter", filter, Layer::weight(spec));
  const std::vector<double> b = detail::optional_values("bias", bias, spec.bias());
  const std::vector<double> z = detail::optional_values("residual", residual, spec.residual());
  std::vector<double> y = detail::zeros_for(spec.output());
  Layer::for_each(spec, [&](auto i, auto j, auto k) { y[k] += x[i] * w[j]; });
  const std::vector<std::size_t> channel_of = detail::channels_of(spec);
  for (std::size_t k = 0; k < y.size(); ++k) {
    if (bias) y[k] += b[channel_of[k]];
    if (residual) y[k] += z[k];
    y[k] = detail::activate(spec.activation(), y[k]);
  }
  return detail::rounded<T>(spec.output(), std::move(y));
}

/// The gradient before the activation, which the other gradients start from. Throws
/// `InvalidArgument` if the activation is not monotonic.
template <class T, class Spec, class Layer = detail::HostWeighting<Spec>,
          class = decltype(&Layer::weight)>
[[nodiscard]] HostTensor<T> backward_activation(const Spec& spec, const HostTensor<T>& output,
                                                const HostTensor<T>& output_gradient) {
  detail::require(spec.activation().is_monotonic(), [&] {
    return detail::message("reference: the gradient of ", spec.activation(),
                           " does not follow from its result. Apply it separately.");
  });
  const std::vector<double> y = detail::exact_values("output", output, spec.output());
  std::vector<double> dz = detail::exact_values("output gradient", output_gradient, spec.output());
  for (std::size_t k = 0; k < y.size(); ++k)
    dz[k] *= detail::slope_at_result(spec.activation(), y[k]);
  return detail::rounded<T>(spec.output(), std::move(dz));
}

template <class T, class Spec, class Layer = detail::HostWeighting<Spec>,
          class = decltype(&Layer::weight)>
[[nodiscard]] HostTensor<T> backward_data(const Spec& spec, const HostTensor<T>& output_gradient,
                                          const HostTensor<T>& filter) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const std::vector<double> w = detail::exact_values("filter", filter, Layer::weight(spec));
  std::vector<double> dx = detail::zeros_for(spec.input());
  Layer::for_each(spec, [&](auto i, auto j, auto k) { dx[i] += dy[k] * w[j]; });
  return detail::rounded<T>(spec.input(), std::move(dx));
}

template <class T, class Spec, class Layer = detail::HostWeighting<Spec>,
          class = decltype(&Layer::weight)>
[[nodiscard]] HostTensor<T> backward_bias(const Spec& spec, const HostTensor<T>& output_gradient) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const Layout bias{spec.output().shape()[Layer::channel_axis(spec)]};
  const std::vector<std::size_t> channel_of = detail::channels_of(spec);
  std::vector<double> db = detail::zeros_for(bias);
  for (std::size_t k = 0; k < dy.size(); ++k) db[channel_of[k]] += dy[k];
  return detail::rounded<T>(bias, std::move(db));
}

}  // namespace reference
}  // namespace safednn
