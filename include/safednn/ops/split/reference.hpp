#pragma once

#include <initializer_list>
#include <vector>

#include "safednn/ops/split/spec.hpp"
#include "safednn/reference/parts.hpp"

namespace safednn::reference {

template <class T>
[[nodiscard]] std::vector<HostTensor<T>> forward(const SplitSpec& spec,
                                                 const HostTensor<T>& input) {
  return detail::cut_up(spec.parts(), input);
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const SplitSpec& spec,
                                     const std::vector<HostTensor<T>>& output_gradients) {
  return detail::joined(spec.parts(), output_gradients);
}
template <class T>
[[nodiscard]] HostTensor<T> backward(const SplitSpec& spec,
                                     std::initializer_list<HostTensor<T>> output_gradients) {
  return detail::joined<T>(spec.parts(), output_gradients);
}

}  // namespace safednn::reference
