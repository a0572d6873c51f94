#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "safednn/core/integers.hpp"
#include "safednn/core/layout.hpp"

namespace safednn::detail {

/// Decides whether `sum of stride[i] * x[i] == target` has a solution with each `x[i]` in its
/// range. Two elements share an address exactly when such an equation has one, which tells
/// interleaved tensors (slices of one buffer) from overlapping ones. Never allocates.
class StrideEquation {
 public:
  void add(std::int64_t stride, std::int64_t lowest, std::int64_t highest) {
    if (stride == 0 || (lowest == 0 && highest == 0)) return;
    std::size_t i = 0;
    while (i < size_ && terms_[i].stride > stride) ++i;
    if (i == size_ || terms_[i].stride != stride) {
      for (std::size_t j = size_++; j > i; --j) terms_[j] = terms_[j - 1];
      terms_[i] = {stride, 0, 0};
    }
    terms_[i].lowest += lowest;
    terms_[i].highest += highest;
  }

  /// Real layouts nest, and take a few steps. The general problem is NP-hard, so a search that
  /// runs out of steps answers yes, which is the safe side.
  [[nodiscard]] bool may_have_solution(std::int64_t target) const {
    int steps_left = 100'000;
    return search(0, target, steps_left);
  }

 private:
  // Two spans of up to 2^63 bytes each can meet in one sum.
  using Wide = __int128_t;

  struct Term {
    std::int64_t stride, lowest, highest;
  };

  static Wide floor_divide(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as there are terms.
  bool search(std::size_t i, Wide target, int& steps_left) const {
    if (i == size_) return target == 0;
    Wide least = 0;
    Wide most = 0;
    for (std::size_t j = i + 1; j < size_; ++j) {
      least += Wide{terms_[j].stride} * terms_[j].lowest;
      most += Wide{terms_[j].stride} * terms_[j].highest;
    }
    const Term& term = terms_[i];
    const Wide first = std::max<Wide>(term.lowest, -floor_divide(most - target, term.stride));
    const Wide last = std::min<Wide>(term.highest, floor_divide(target - least, term.stride));
    for (Wide x = first; x <= last; ++x) {
      if (--steps_left < 0 || search(i + 1, target - x * term.stride, steps_left)) return true;
    }
    return false;
  }

  std::array<Term, 2 * max_rank + 1> terms_{};  // By falling stride.
  std::size_t size_ = 0;
};

/// Whether two indices of `layout` name the same element, so that it cannot be written.
inline bool overlaps_itself(const Layout& layout) {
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

/// Whether two tensors share a byte, when `b` starts `distance` bytes after `a`.
inline bool overlap(const Layout& a, std::size_t a_element_size, const Layout& b,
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

/// Throws `InvalidArgument` if `layout`, which the operand `name` is written in, overlaps itself.
inline void require_writable(const char* name, const Layout& layout) {
  require(!overlaps_itself(layout), [&] {
    return message(name, " is written, but in ", layout, " several elements share one address. ",
                   "Give it strides that do not overlap, such as ", layout.dense().strides(), '.');
  });
}

}  // namespace safednn::detail
