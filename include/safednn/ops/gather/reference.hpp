#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/ops/gather/spec.hpp"
#include "safednn/reference/indexing.hpp"

namespace safednn::reference {

/// Throws `InvalidArgument` for an index that is out of range, as `backward` does.
template <class T, class Index>
[[nodiscard]] HostTensor<T> forward(const GatherSpec& spec, const HostTensor<T>& input,
                                    const HostTensor<Index>& indices) {
  detail::require_shape("input", input.shape(), spec.input());
  const auto x = input.values();
  std::vector<T> y;
  for (const std::size_t offset : detail::selected_offsets(spec, indices)) y.push_back(x[offset]);
  return {spec.output().shape(), std::move(y)};
}

template <class T, class Index>
[[nodiscard]] HostTensor<T> backward(const GatherSpec& spec, const HostTensor<Index>& indices,
                                     const HostTensor<T>& output_gradient) {
  return detail::summed_at<T>(
      spec.input(), detail::selected_offsets(spec, indices),
      detail::exact_values("output_gradient", output_gradient, spec.output()));
}

}  // namespace safednn::reference
