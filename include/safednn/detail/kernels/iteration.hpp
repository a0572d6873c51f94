#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "safednn/core/integers.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"

namespace safednn::detail {

/// Loops over several tensors at once, slowest axis first, with as few axes as their strides
/// allow: packed tensors of any rank become one loop.
struct Iteration {
  Integers extents;
  std::vector<Integers> strides;  ///< Per tensor, then per axis.

  /// Over the `axes` of `shape`, in that order. Every tensor has the rank of `shape`.
  Iteration(const Shape& shape, const Integers& axes, const std::vector<TensorRef>& tensors)
      : strides(tensors.size()) {
    for (const std::int64_t entry : axes) {
      const auto axis = static_cast<std::size_t>(entry);
      if (shape[axis] == 1) continue;
      bool merges = !extents.empty();
      for (std::size_t i = 0; merges && i < tensors.size(); ++i) {
        merges = strides[i][last()] == tensors[i].layout.strides()[axis] * shape[axis];
      }
      if (!merges) append_axis();
      extents[last()] *= shape[axis];
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        strides[i][last()] = tensors[i].layout.strides()[axis];
      }
    }
    if (extents.empty()) append_axis();
  }

  [[nodiscard]] std::size_t last() const noexcept { return extents.size() - 1; }
  [[nodiscard]] std::int64_t count() const { return Shape(extents).element_count(); }

  /// Makes each step along `axis` cover `length` of the present ones.
  void coarsen(std::size_t axis, std::int64_t length) {
    extents[axis] = divide_up(extents[axis], length);
    for (Integers& tensor : strides) tensor[axis] *= length;
  }

 private:
  void append_axis() {
    extents.push_back(1);
    for (Integers& tensor : strides) tensor.push_back(0);
  }
};

/// The most neighbours along `axis` that one aligned access of up to 16 bytes can take from
/// `tensor`, when it is walked by `extents` and `strides`. A power of two.
inline std::int64_t widest_pack(const TensorRef& tensor, const Integers& extents,
                                const Integers& strides, std::size_t axis) {
  if (strides[axis] != 1) return 1;
  std::int64_t multiples = extents[axis];
  multiples |=
      static_cast<std::int64_t>(std::min<std::size_t>(tensor.alignment, 16) / size_of(tensor.type));
  for (std::size_t other = 0; other < extents.size(); ++other) {
    if (other != axis && extents[other] > 1) multiples |= strides[other];
  }
  return lowest_bit(multiples);
}

/// The least power of two that reaches `value`, but at most `limit`.
inline std::int64_t power_of_two_for(std::int64_t value, std::int64_t limit) noexcept {
  std::int64_t power = 1;
  while (power < value && power < limit) power *= 2;
  return power;
}

}  // namespace safednn::detail
