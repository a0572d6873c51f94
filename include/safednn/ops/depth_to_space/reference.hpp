#pragma once

#include <cstddef>
#include <vector>

#include "safednn/ops/depth_to_space/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {

namespace detail {

/// From the input's shape to the output's, or back.
template <class T>
HostTensor<T> moved_blocks(const DepthToSpaceSpec& spec, const HostTensor<T>& from,
                           const Shape& shape) {
  std::vector<T> values;
  for_each_offset(spec.in_blocks(from.shape()),
                  [&](std::size_t offset) { values.push_back(from.values()[offset]); });
  HostTensor<T> to(shape);
  auto next = values.begin();
  for_each_offset(spec.in_blocks(shape),
                  [&](std::size_t offset) { to.values()[offset] = *next++; });
  return to;
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const DepthToSpaceSpec& spec, const HostTensor<T>& input) {
  detail::require_shape("input", input.shape(), spec.input());
  return detail::moved_blocks(spec, input, spec.output().shape());
}

template <class T>
[[nodiscard]] HostTensor<T> backward(const DepthToSpaceSpec& spec,
                                     const HostTensor<T>& output_gradient) {
  detail::require_shape("output gradient", output_gradient.shape(), spec.output());
  return detail::moved_blocks(spec, output_gradient, spec.input().shape());
}

}  // namespace reference

}  // namespace safednn
