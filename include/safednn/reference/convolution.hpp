#pragma once

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/core/host_tensor.hpp"
#include "safednn/reference/activation.hpp"
#include "safednn/reference/operands.hpp"
#include "safednn/reference/window.hpp"
#include "safednn/specs/convolution.hpp"

namespace safednn {
namespace detail {

/// Calls `visit(x, w, y)` with the row-major offsets of every term of `y += x * w`.
template <class Visit>
void for_each_product(const ConvolutionSpec& spec, const Visit& visit) {
  const WindowWalk walk(spec.window());
  const std::size_t taps = walk.taps();
  const auto batch = static_cast<std::size_t>(spec.input().shape()[0]);
  const auto groups = static_cast<std::size_t>(spec.groups());
  const auto filters = static_cast<std::size_t>(spec.filter().shape()[0]);
  const auto group_channels = static_cast<std::size_t>(spec.filter().shape()[1]);
  for (std::size_t n = 0; n < batch; ++n) {
    for (std::size_t k = 0; k < filters; ++k) {
      const std::size_t group = k / (filters / groups);
      for (std::size_t c = 0; c < group_channels; ++c) {
        const std::size_t x = ((n * groups + group) * group_channels + c) * walk.inputs();
        const std::size_t w = (k * group_channels + c) * taps;
        const std::size_t y = (n * filters + k) * walk.outputs();
        walk.for_each_tap([&](std::size_t input, std::size_t tap, std::size_t output) {
          const std::size_t weight = w + (spec.flips_filter() ? taps - 1 - tap : tap);
          spec.is_transposed() ? visit(y + output, weight, x + input)
                               : visit(x + input, weight, y + output);
        });
      }
    }
  }
}

/// The channel of the element at a row-major `offset` in `image`.
inline std::size_t channel_at(std::size_t offset, const Shape& image) {
  const auto pixels = static_cast<std::size_t>(image.with(0, 1).with(1, 1).element_count());
  return offset / pixels % static_cast<std::size_t>(image[1]);
}

}  // namespace detail

/// Every spec computed on the host, in double, by plain loops, and rounded to `T` once. `T` need
/// not be the spec's type. A wrong shape throws `InvalidArgument`.
namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(
    const ConvolutionSpec& spec, const HostTensor<T>& input, const HostTensor<T>& filter,
    const std::optional<HostTensor<std::decay_t<T>>>& bias = {},
    const std::optional<HostTensor<std::decay_t<T>>>& residual = {}) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  const std::vector<double> w = detail::exact_values("filter", filter, spec.filter());
  const std::vector<double> b = detail::optional_values("bias", bias, spec.bias());
  const std::vector<double> z = detail::optional_values("residual", residual, spec.residual());
  std::vector<double> y = detail::zeros_for(spec.output());
  detail::for_each_product(spec, [&](auto i, auto j, auto k) { y[k] += x[i] * w[j]; });
  for (std::size_t k = 0; k < y.size(); ++k) {
    if (bias) y[k] += b[detail::channel_at(k, spec.output().shape())];
    if (residual) y[k] += z[k];
    y[k] = detail::activate(spec.activation(), y[k]);
  }
  return detail::rounded<T>(spec.output(), std::move(y));
}

/// The gradient before the activation, which the other gradients start from. Throws
/// `InvalidArgument` if the activation is not monotonic.
template <class T>
[[nodiscard]] HostTensor<T> backward_activation(const ConvolutionSpec& spec,
                                                const HostTensor<T>& output,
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

template <class T>
[[nodiscard]] HostTensor<T> backward_data(const ConvolutionSpec& spec,
                                          const HostTensor<T>& output_gradient,
                                          const HostTensor<T>& filter) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const std::vector<double> w = detail::exact_values("filter", filter, spec.filter());
  std::vector<double> dx = detail::zeros_for(spec.input());
  detail::for_each_product(spec, [&](auto i, auto j, auto k) { dx[i] += dy[k] * w[j]; });
  return detail::rounded<T>(spec.input(), std::move(dx));
}

template <class T>
[[nodiscard]] HostTensor<T> backward_filter(const ConvolutionSpec& spec, const HostTensor<T>& input,
                                            const HostTensor<T>& output_gradient) {
  const std::vector<double> x = detail::exact_values("input", input, spec.input());
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> dw = detail::zeros_for(spec.filter());
  detail::for_each_product(spec, [&](auto i, auto j, auto k) { dw[j] += dy[k] * x[i]; });
  return detail::rounded<T>(spec.filter(), std::move(dw));
}

template <class T>
[[nodiscard]] HostTensor<T> backward_bias(const ConvolutionSpec& spec,
                                          const HostTensor<T>& output_gradient) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const Layout bias{spec.output().shape()[1]};
  std::vector<double> db = detail::zeros_for(bias);
  for (std::size_t k = 0; k < dy.size(); ++k)
    db[detail::channel_at(k, spec.output().shape())] += dy[k];
  return detail::rounded<T>(bias, std::move(db));
}

}  // namespace reference
}  // namespace safednn
