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

}  // namespace safednn::reference
