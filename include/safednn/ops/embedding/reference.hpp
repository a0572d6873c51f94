#pragma once

#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

#include "safednn/ops/embedding/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::reference {

template <class T, class Index>
[[nodiscard]] HostTensor<T> forward(const EmbeddingSpec& spec, const HostTensor<Index>& indices,
                                    const HostTensor<T>& table) {
  const std::vector<double> rows = detail::exact_values("table", table, spec.table());
  const auto width = static_cast<std::size_t>(spec.table().shape()[1]);
  std::vector<double> y;
  for (const double row : detail::exact_values("indices", indices, spec.indices())) {
    const bool exists = row >= 0 && row < static_cast<double>(spec.table().shape()[0]);
    for (std::size_t k = 0; k < width; ++k) {
      y.push_back(exists ? rows[static_cast<std::size_t>(row) * width + k]
                         : std::numeric_limits<double>::quiet_NaN());
    }
  }
  return detail::rounded<T>(spec.output(), std::move(y));
}

/// An index outside the table adds nothing.
template <class T, class Index>
[[nodiscard]] HostTensor<T> backward(const EmbeddingSpec& spec, const HostTensor<Index>& indices,
                                     const HostTensor<T>& output_gradient) {
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  const std::vector<double> rows = detail::exact_values("indices", indices, spec.indices());
  const auto width = static_cast<std::size_t>(spec.table().shape()[1]);
  std::vector<double> sums = detail::zeros_for(spec.table());
  for (std::size_t k = 0; k < dy.size(); ++k) {
    const double row = rows[k / width];
    if (row >= 0 && row < static_cast<double>(spec.table().shape()[0]))
      sums[static_cast<std::size_t>(row) * width + k % width] += dy[k];
  }
  return detail::rounded<T>(spec.table(), std::move(sums));
}

}  // namespace safednn::reference
