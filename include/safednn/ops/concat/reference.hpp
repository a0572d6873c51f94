#pragma once

#include <initializer_list>
#include <vector>

#include "safednn/ops/concat/spec.hpp"
#include "safednn/reference/parts.hpp"

namespace safednn::reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const ConcatSpec& spec,
                                    const std::vector<HostTensor<T>>& inputs) {
  return detail::joined(spec.parts(), inputs);
}
template <class T>
[[nodiscard]] HostTensor<T> forward(const ConcatSpec& spec,
                                    std::initializer_list<HostTensor<T>> inputs) {
  return detail::joined<T>(spec.parts(), inputs);
}

/// One gradient for each input.
template <class T>
[[nodiscard]] std::vector<HostTensor<T>> backward(const ConcatSpec& spec,
                                                  const HostTensor<T>& output_gradient) {
  return detail::cut_up(spec.parts(), output_gradient);
}

}  // namespace safednn::reference
