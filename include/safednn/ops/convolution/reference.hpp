#pragma once

#include <cstddef>

#include "safednn/ops/convolution/spec.hpp"
#include "safednn/reference/fusion.hpp"
#include "safednn/reference/window.hpp"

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

template <>
struct HostWeighting<ConvolutionSpec> {
  static const Layout& weight(const ConvolutionSpec& spec) { return spec.filter(); }
  static std::size_t channel_axis(const ConvolutionSpec& /*spec*/) { return 1; }
  template <class Visit>
  static void for_each(const ConvolutionSpec& spec, const Visit& visit) {
    for_each_product(spec, visit);
  }
};

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> backward_filter(const ConvolutionSpec& spec, const HostTensor<T>& input,
                                            const HostTensor<T>& output_gradient) {
  return detail::weight_gradient(spec, input, output_gradient);
}

}  // namespace reference

}  // namespace safednn
