#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/ops/where/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const WhereSpec& spec,
                                    const HostTensor<std::uint8_t>& condition,
                                    const HostTensor<T>& left, const HostTensor<T>& right) {
  const Shape& all = spec.output().shape();
  const auto takes_left = detail::broadcast_values("condition", condition, spec.condition(), all);
  const std::vector<T> a = detail::broadcast_values("left", left, spec.left(), all);
  std::vector<T> y = detail::broadcast_values("right", right, spec.right(), all);
  for (std::size_t k = 0; k < y.size(); ++k) {
    if (takes_left[k] != 0) y[k] = a[k];
  }
  return {all, std::move(y)};
}

template <class T>
[[nodiscard]] PairGradients<T> backward(const WhereSpec& spec,
                                        const HostTensor<std::uint8_t>& condition,
                                        const HostTensor<T>& output_gradient) {
  const Shape& all = spec.output().shape();
  const auto takes_left = detail::broadcast_values("condition", condition, spec.condition(), all);
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const auto gradient = [&](const Layout& side, bool is_left) {
    const std::vector<std::size_t> offsets = detail::offsets_in(side.shape(), all);
    std::vector<double> sums = detail::zeros_for(side);
    for (std::size_t k = 0; k < dy.size(); ++k) {
      if ((takes_left[k] != 0) == is_left) sums[offsets[k]] += dy[k];
    }
    return detail::rounded<T>(side, std::move(sums));
  };
  return {gradient(spec.left(), true), gradient(spec.right(), false)};
}

}  // namespace safednn::reference
