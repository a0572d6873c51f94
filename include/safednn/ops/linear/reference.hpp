#pragma once

#include <cstddef>

#include "safednn/ops/linear/spec.hpp"
#include "safednn/reference/fusion.hpp"

namespace safednn {
namespace detail {

template <>
struct HostWeighting<LinearSpec> {
  static const Layout& weight(const LinearSpec& spec) { return spec.weight(); }
  static std::size_t channel_axis(const LinearSpec& spec) { return spec.output().rank() - 1; }

  template <class Visit>
  static void for_each(const LinearSpec& spec, const Visit& visit) {
    const auto outputs = static_cast<std::size_t>(spec.weight().shape()[0]);
    const auto inputs = static_cast<std::size_t>(spec.weight().shape()[1]);
    for (std::size_t y = 0; y < static_cast<std::size_t>(spec.output().element_count()); ++y) {
      for (std::size_t i = 0; i < inputs; ++i)
        visit(y / outputs * inputs + i, y % outputs * inputs + i, y);
    }
  }
};

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> backward_weight(const LinearSpec& spec, const HostTensor<T>& input,
                                            const HostTensor<T>& output_gradient) {
  return detail::weight_gradient(spec, input, output_gradient);
}

}  // namespace reference
}  // namespace safednn
