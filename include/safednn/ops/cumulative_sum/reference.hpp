#pragma once

#include <cstddef>
#include <vector>

#include "safednn/ops/cumulative_sum/spec.hpp"
#include "safednn/reference/indexing.hpp"

namespace safednn::detail {

inline std::vector<ExactValue> running_sums(const CumulativeSumSpec& spec, bool reverse,
                                            std::vector<ExactValue> values) {
  const auto length = static_cast<std::size_t>(spec.input().shape()[spec.axis()]);
  for_each_row(spec.input().shape(), spec.axis(), [&](std::size_t start, std::size_t step) {
    ExactValue sum = 0;
    for (std::size_t i = 0; i < length; ++i) {
      ExactValue& value = values[start + (reverse ? length - 1 - i : i) * step];
      const ExactValue before = sum;
      sum = sum_in(spec.type(), sum, value);
      value = spec.is_exclusive() ? before : sum;
    }
  });
  return values;
}

}  // namespace safednn::detail

namespace safednn::reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const CumulativeSumSpec& spec, const HostTensor<T>& input) {
  return detail::rounded_once<T>(
      spec.output(), detail::running_sums(spec, spec.is_reversed(),
                                          detail::unrounded("input", input, spec.input())));
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const CumulativeSumSpec& spec,
                                     const HostTensor<T>& output_gradient) {
  return detail::rounded_once<T>(
      spec.input(),
      detail::running_sums(spec, !spec.is_reversed(),
                           detail::unrounded("output_gradient", output_gradient, spec.output())));
}

}  // namespace safednn::reference
