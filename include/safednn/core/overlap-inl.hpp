#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "safednn/core/overlap.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void StrideEquation::add(std::int64_t stride, std::int64_t lowest,
                                        std::int64_t highest) {
  least_sum_ += stride * lowest;
  if (stride == 0 || lowest == highest) return;
  const auto step = static_cast<std::uint64_t>(stride);
  std::size_t i = 0;
  while (i < size_ && terms_[i].stride > step) ++i;
  if (i == size_ || terms_[i].stride != step) {
    for (std::size_t j = size_++; j > i; --j) terms_[j] = terms_[j - 1];
    terms_[i] = {step, 0};
  }
  terms_[i].highest += static_cast<std::uint64_t>(highest) - static_cast<std::uint64_t>(lowest);
}

SAFEDNN_INLINE bool StrideEquation::may_have_solution(std::int64_t target) const {
  int steps_left = 100'000;
  return target >= least_sum_ &&
         search(0, static_cast<std::uint64_t>(target) - static_cast<std::uint64_t>(least_sum_),
                steps_left);
}

SAFEDNN_INLINE bool StrideEquation::search(std::size_t i, std::uint64_t target,
                                           int& steps_left) const {
  if (i == size_) return target == 0;
  std::uint64_t most = 0;  // That the later terms can add.
  for (std::size_t j = i + 1; j < size_; ++j) most += terms_[j].stride * terms_[j].highest;
  const Term& term = terms_[i];
  const std::uint64_t first = target > most ? divide_up(target - most, term.stride) : 0;
  const std::uint64_t last = std::min(term.highest, target / term.stride);
  for (std::uint64_t x = first; x <= last; ++x) {
    if (--steps_left < 0 || search(i + 1, target - x * term.stride, steps_left)) return true;
  }
  return false;
}

SAFEDNN_INLINE bool overlaps_itself(const Layout& layout) {
  const Shape& shape = layout.shape();
  if (shape.empty()) return false;
  for (std::size_t first = 0; first < shape.rank(); ++first) {  // Where the two indices part.
    if (shape[first] == 1) continue;
    if (layout.strides()[first] == 0) return true;
    StrideEquation difference;
    difference.add(layout.strides()[first], 1, shape[first] - 1);
    for (std::size_t axis = first + 1; axis < shape.rank(); ++axis) {
      difference.add(layout.strides()[axis], 1 - shape[axis], shape[axis] - 1);
    }
    if (difference.may_have_solution(0)) return true;
  }
  return false;
}

SAFEDNN_INLINE bool overlap(const Layout& a, std::size_t a_element_size, const Layout& b,
                            std::size_t b_element_size, std::int64_t distance) {
  if (a.shape().empty() || b.shape().empty()) return false;
  const auto a_size = static_cast<std::int64_t>(a_element_size);
  const auto b_size = static_cast<std::int64_t>(b_element_size);
  StrideEquation same_byte;
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    same_byte.add(a.strides()[axis] * a_size, 0, a.shape()[axis] - 1);
  }
  for (std::size_t axis = 0; axis < b.rank(); ++axis) {
    same_byte.add(b.strides()[axis] * b_size, 1 - b.shape()[axis], 0);
  }
  same_byte.add(1, 1 - b_size, a_size - 1);
  return same_byte.may_have_solution(distance);
}

SAFEDNN_INLINE void require_writable(const char* name, const Layout& layout) {
  require(!overlaps_itself(layout), [&] {
    return message(name, " is written, but in ", layout, " several elements share one address. ",
                   "Give it strides that do not overlap, such as ", layout.dense().strides(), '.');
  });
}

}  // namespace safednn::detail
