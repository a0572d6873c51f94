#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "safednn/core/floating_point.hpp"
#include "safednn/ops/top_k/spec.hpp"
#include "safednn/reference/indexing.hpp"

namespace safednn::detail {

inline HostTensor<std::int64_t> top_indices(const TopKSpec& spec,
                                            const std::vector<ExactValue>& x) {
  const Shape& shape = spec.input().shape();
  const auto is_less = [](ExactValue a, ExactValue b) {
    return !is_nan(static_cast<double>(a)) && (is_nan(static_cast<double>(b)) || a < b);
  };
  HostTensor<std::int64_t> indices(spec.indices().shape());
  std::vector<std::size_t> starts;
  for_each_row(shape, spec.axis(), [&](std::size_t at, std::size_t) { starts.push_back(at); });
  auto next_start = starts.begin();
  for_each_row(indices.shape(), spec.axis(), [&](std::size_t to, std::size_t step) {
    const ExactValue* const row = &x[*next_start++];
    std::vector<std::size_t> order(static_cast<std::size_t>(shape[spec.axis()]));
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::stable_sort(order.begin(), order.end(), [&](std::size_t i, std::size_t j) {
      return spec.takes_smallest() ? is_less(row[i * step], row[j * step])
                                   : is_less(row[j * step], row[i * step]);
    });
    for (std::size_t i = 0; i < static_cast<std::size_t>(spec.k()); ++i)
      indices.values()[to + i * step] = Integer(order[i]);
  });
  return indices;
}

}  // namespace safednn::detail

namespace safednn::reference {

template <class T>
struct TopKResults {
  HostTensor<T> values;
  HostTensor<std::int64_t> indices;
};

template <class T>
[[nodiscard]] TopKResults<T> forward(const TopKSpec& spec, const HostTensor<T>& input) {
  HostTensor<std::int64_t> indices =
      detail::top_indices(spec, detail::unrounded("input", input, spec.input()));
  std::vector<T> values;
  for (const std::size_t at : detail::selected_offsets(spec.indexing(), input.shape(), indices))
    values.push_back(input.values()[at]);
  return {{spec.output().shape(), std::move(values)}, std::move(indices)};
}

/// Throws `InvalidArgument` for an index that is out of range.
template <class T>
[[nodiscard]] HostTensor<T> backward(const TopKSpec& spec, const HostTensor<std::int64_t>& indices,
                                     const HostTensor<T>& output_gradient) {
  detail::require_shape("indices", indices.shape(), spec.indices());
  return detail::summed_at<T>(
      spec.input(), detail::selected_offsets(spec.indexing(), spec.input().shape(), indices),
      detail::exact_values("output_gradient", output_gradient, spec.output()));
}

}  // namespace safednn::reference
