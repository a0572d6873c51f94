#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ostream>

#include "safednn/core/integers.hpp"
#include "safednn/core/shape.hpp"

namespace safednn {

/// A shape, and how it lies in memory. Strides count elements, and those of axes of extent 1
/// never matter. A stride of 0 is a broadcast, which only an input may have.
class Layout {
 public:
  /// Packed, with the last axis fastest (NCHW).
  Layout(const Shape& shape) : Layout(ordered(shape, row_major(shape.rank()))) {}
  Layout(std::initializer_list<Integer> extents) : Layout(Shape(extents)) {}

  /// Packed, with axis 1 fastest (NHWC). Throws `InvalidArgument` below rank 2.
  [[nodiscard]] static Layout channels_last(const Shape& shape);

  /// Any strides. Throws `InvalidArgument` unless there is one per axis and none is negative.
  [[nodiscard]] static Layout strided(const Shape& shape, const Integers& strides) {
    return {shape, validated(shape, strides)};
  }

  [[nodiscard]] const Shape& shape() const& noexcept { return shape_; }
  [[nodiscard]] Shape shape() const&& noexcept { return shape_; }
  [[nodiscard]] const Integers& strides() const noexcept { return strides_; }
  [[nodiscard]] std::size_t rank() const noexcept { return shape_.rank(); }
  [[nodiscard]] std::int64_t element_count() const noexcept { return shape_.element_count(); }

  /// Elements from the first to the last, gaps included: what a buffer must hold.
  [[nodiscard]] std::int64_t span() const noexcept { return span_; }

  [[nodiscard]] bool is_packed() const { return *this == Layout(shape_); }
  [[nodiscard]] bool is_channels_last() const {
    return rank() >= 2 && *this == channels_last(shape_);
  }

  /// Whether the elements fill their span exactly, in any order of the axes.
  [[nodiscard]] bool is_dense() const { return *this == dense(); }

  /// The axes from the slowest to the fastest. Broadcasts and axes of extent 1 keep their place.
  [[nodiscard]] Integers axis_order() const;

  /// The same order of axes, with no gaps and no broadcasts.
  [[nodiscard]] Layout dense() const { return ordered(shape_, axis_order()); }

  /// The same for another `shape` of this rank.
  [[nodiscard]] Layout dense(const Shape& shape) const;

  /// Axis `i` of the result is axis `axes[i]` of this layout.
  [[nodiscard]] Layout permuted(const Integers& axes) const;

  /// The last two axes exchanged.
  [[nodiscard]] Layout transposed() const;

  /// By NumPy's rule.
  [[nodiscard]] bool broadcasts_to(const Shape& shape) const;

  /// The same memory repeated to fill `shape`.
  [[nodiscard]] Layout broadcast_to(const Shape& shape) const;

  /// The same memory with a new axis of extent 1 at `axis`.
  [[nodiscard]] Layout unsqueezed(std::size_t axis) const;

  /// Equal layouts put every element at the same offset.
  friend bool operator==(const Layout& a, const Layout& b) noexcept;
  friend bool operator!=(const Layout& a, const Layout& b) { return !(a == b); }

  friend std::ostream& operator<<(std::ostream& out, const Layout& layout);

 private:
  Layout(const Shape& shape, const Integers& strides);

  [[nodiscard]] bool places_as(const Layout& other) const noexcept;

  static Integers row_major(std::size_t rank);

  static Layout ordered(const Shape& shape, const Integers& slowest_first);

  static Integers validated(const Shape& shape, Integers strides);

  Shape shape_;
  Integers strides_;
  std::int64_t span_ = 0;
};

namespace detail {

/// A part of a layout, which starts `offset` elements in.
struct Slice {
  Layout layout;
  std::int64_t offset;
};

/// The indices from `begin` up to `end` along `axis`.
Slice slice_of(const Layout& whole, std::size_t axis, std::int64_t begin, std::int64_t end);

/// The same elements, in the same row-major order, as `shape`. Nothing if no strides can say that.
std::optional<Layout> reshaped(const Layout& from, const Shape& shape);

/// Calls `visit(offset)` for every element of `layout`, in row-major order of its indices.
template <class Visit>
void for_each_offset(const Layout& layout, const Visit& visit) {
  const std::int64_t* const extents = layout.shape().begin();
  const std::int64_t* const strides = layout.strides().begin();
  std::array<std::int64_t, max_rank> index{};
  std::int64_t offset = 0;
  for (std::int64_t left = layout.element_count(); left > 0; --left) {
    visit(static_cast<std::size_t>(offset));
    for (std::size_t axis = layout.rank(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < extents[axis]) break;
      offset -= strides[axis] * extents[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/core/layout-inl.hpp"
#endif
