#pragma once

// Joining and cutting on the host. Values are copied, so integers stay exact.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "safednn/reference/operands.hpp"
#include "safednn/specs/parts.hpp"

namespace safednn::detail {

/// Calls `visit(part, offset in the part, offset in the whole, count)` for each run of neighbours.
template <class Visit>
void for_each_run(const Parts& parts, const Visit& visit) {
  const Shape whole = parts.whole();
  if (whole.empty()) return;
  std::int64_t inner = 1;
  for (std::size_t axis = parts.axis() + 1; axis < whole.rank(); ++axis) inner *= whole[axis];
  const std::int64_t row = whole[parts.axis()] * inner;
  for (std::size_t i = 0; i < parts.layouts().size(); ++i) {
    const std::int64_t run = parts.layouts()[i].shape()[parts.axis()] * inner;
    for (std::int64_t outer = 0; outer < whole.element_count() / row; ++outer)
      visit(i, outer * run, outer * row + parts.start(i) * inner, run);
  }
}

template <class T>
HostTensor<T> joined(const Parts& parts, const std::vector<HostTensor<T>>& tensors) {
  require(tensors.size() == parts.layouts().size(), [&] {
    return message("reference: there are ", tensors.size(), " tensors, but the spec has ",
                   parts.layouts().size(), " parts. Give one for each.");
  });
  for (std::size_t i = 0; i < tensors.size(); ++i)
    require_shape(message("part ", i).c_str(), tensors[i].shape(), parts.layouts()[i]);
  HostTensor<T> whole(parts.whole());
  for_each_run(
      parts, [&](std::size_t i, std::int64_t in_part, std::int64_t in_whole, std::int64_t count) {
        std::copy_n(tensors[i].values().data() + in_part, count, whole.values().data() + in_whole);
      });
  return whole;
}

template <class T>
std::vector<HostTensor<T>> cut_up(const Parts& parts, const HostTensor<T>& whole) {
  require_shape("the whole", whole.shape(), parts.whole());
  std::vector<HostTensor<T>> tensors;
  for (const Layout& part : parts.layouts()) tensors.emplace_back(part.shape());
  for_each_run(
      parts, [&](std::size_t i, std::int64_t in_part, std::int64_t in_whole, std::int64_t count) {
        std::copy_n(whole.values().data() + in_whole, count, tensors[i].values().data() + in_part);
      });
  return tensors;
}

}  // namespace safednn::detail
