#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "safednn/core/integers.hpp"
#include "safednn/core/layout.hpp"

namespace safednn::detail {

/// Decides whether `sum of stride[i] * x[i] == target` has a solution with each `x[i]` in its
/// range. Two elements share an address exactly when such an equation has one, which tells
/// interleaved tensors (slices of one buffer) from overlapping ones. Never allocates.
class StrideEquation {
 public:
  /// `stride` is not negative. The least and the greatest sum must fit an `int64_t`.
  void add(std::int64_t stride, std::int64_t lowest, std::int64_t highest);

  /// Real layouts nest, and take a few steps. The general problem is NP-hard, so a search that
  /// runs out of steps answers yes, which is the safe side.
  [[nodiscard]] bool may_have_solution(std::int64_t target) const;

 private:
  /// With its range moved to start at 0. Two spans of up to 2^63 bytes each can meet in one sum,
  /// which then takes all 64 bits.
  struct Term {
    std::uint64_t stride, highest;
  };

  // NOLINTNEXTLINE(misc-no-recursion): as deep as there are terms.
  bool search(std::size_t i, std::uint64_t target, int& steps_left) const;

  std::array<Term, 2 * max_rank + 1> terms_{};  // By falling stride.
  std::size_t size_ = 0;
  std::int64_t least_sum_ = 0;
};

/// Whether two indices of `layout` name the same element, so that it cannot be written.
bool overlaps_itself(const Layout& layout);

/// Whether two tensors share a byte, when `b` starts `distance` bytes after `a`.
bool overlap(const Layout& a, std::size_t a_element_size, const Layout& b,
             std::size_t b_element_size, std::int64_t distance);

/// Throws `InvalidArgument` if `layout`, which the operand `name` is written in, overlaps itself.
void require_writable(const char* name, const Layout& layout);

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/core/overlap-inl.hpp"
#endif
