#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <ostream>
#include <utility>

#include "safednn/core/layout.hpp"

namespace safednn {

SAFEDNN_INLINE Layout Layout::channels_last(const Shape& shape) {
  detail::require(shape.rank() >= 2, [&] {
    return detail::message("channels_last needs a shape (N,C,...) of rank 2 or more, but got ",
                           shape, ". Use a packed layout.");
  });
  Integers order{0};
  for (std::size_t axis = 2; axis < shape.rank(); ++axis) order.push_back(Integer(axis));
  order.push_back(1);
  return ordered(shape, order);
}

SAFEDNN_INLINE Integers Layout::axis_order() const {
  Integers order = row_major(rank());
  const auto axis = [&](std::size_t i) { return static_cast<std::size_t>(order[i]); };
  const auto moves = [&](std::size_t i) { return shape_[axis(i)] > 1 && strides_[axis(i)] > 0; };
  for (std::size_t i = 0; i < rank(); ++i) {
    for (std::size_t j = i + 1; j < rank(); ++j) {
      if (moves(i) && moves(j) && strides_[axis(i)] < strides_[axis(j)]) {
        std::swap(order[i], order[j]);
      }
    }
  }
  return order;
}

SAFEDNN_INLINE Layout Layout::dense(const Shape& shape) const {
  detail::require(shape.rank() == rank(), [&] {
    return detail::message("shape ", shape, " cannot take the order of axes of ", *this,
                           ". Give one of rank ", rank(), '.');
  });
  return ordered(shape, axis_order());
}

SAFEDNN_INLINE Layout Layout::permuted(const Integers& axes) const {
  const Integers identity = row_major(rank());
  detail::require(std::is_permutation(axes.begin(), axes.end(), identity.begin(), identity.end()),
                  [&] {
                    return detail::message("axes ", axes, " are no permutation for shape ", shape_,
                                           ". Name each of ", identity, " once.");
                  });
  Integers extents;
  Integers strides;
  for (const std::int64_t axis : axes) {
    extents.push_back(shape_[static_cast<std::size_t>(axis)]);
    strides.push_back(strides_[static_cast<std::size_t>(axis)]);
  }
  return {Shape(extents), strides};
}

SAFEDNN_INLINE Layout Layout::transposed() const {
  Integers axes = row_major(rank());
  if (rank() >= 2) std::swap(axes[rank() - 2], axes[rank() - 1]);
  return permuted(axes);
}

SAFEDNN_INLINE bool Layout::broadcasts_to(const Shape& shape) const {
  for (std::size_t back = 1; back <= rank(); ++back) {
    const std::int64_t extent = shape_[rank() - back];
    if (back > shape.rank() || (extent != 1 && extent != shape[shape.rank() - back])) return false;
  }
  return true;
}

SAFEDNN_INLINE Layout Layout::broadcast_to(const Shape& shape) const {
  detail::require(broadcasts_to(shape), [&] {
    return detail::message("shape ", shape_, " does not broadcast to ", shape,
                           ". Counted from the last, each extent must match or be 1.");
  });
  Integers strides = Integers::filled(shape.rank(), 0);
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1) strides[shape.rank() - rank() + axis] = strides_[axis];
  }
  return {shape, strides};
}

SAFEDNN_INLINE Layout Layout::unsqueezed(std::size_t axis) const {
  detail::require(axis <= rank(), [&] {
    return detail::message("cannot insert axis ", axis, " into ", shape_, ". Use 0 to ", rank(),
                           '.');
  });
  Integers extents = shape_.extents();
  Integers strides = strides_;
  strides.insert(axis, axis < rank() ? strides_[axis] * shape_[axis] : 1);
  extents.insert(axis, 1);
  return {Shape(extents), strides};
}

SAFEDNN_INLINE bool operator==(const Layout& a, const Layout& b) noexcept {
  // An operand's layout is mostly a copy of the one that it is checked against.
  static_assert(std::has_unique_object_representations_v<Layout>);
  return std::memcmp(&a, &b, sizeof a) == 0 || a.places_as(b);
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  out << layout.shape_;
  if (layout.is_packed()) return out;
  if (layout.is_channels_last()) return out << " channels last";
  return out << " with strides " << layout.strides_;
}

SAFEDNN_INLINE Layout::Layout(const Shape& shape, const Integers& strides)
    : shape_(shape), strides_(strides) {
  if (shape.empty()) return;
  span_ = 1;
  for (std::size_t axis = 0; axis < rank(); ++axis) span_ += (shape[axis] - 1) * strides[axis];
}

SAFEDNN_INLINE bool Layout::places_as(const Layout& other) const noexcept {
  if (shape_ != other.shape_) return false;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape_.begin()[axis] > 1 && strides_.begin()[axis] != other.strides_.begin()[axis])
      return shape_.empty();
  }
  return true;
}

SAFEDNN_INLINE Integers Layout::row_major(std::size_t rank) {
  Integers order;
  while (order.size() < rank) order.push_back(Integer(order.size()));
  return order;
}

SAFEDNN_INLINE Layout Layout::ordered(const Shape& shape, const Integers& slowest_first) {
  Integers strides = shape.extents();
  std::int64_t stride = 1;
  for (std::size_t i = shape.rank(); i-- > 0;) {
    const auto axis = static_cast<std::size_t>(slowest_first[i]);
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return {shape, strides};
}

SAFEDNN_INLINE Integers Layout::validated(const Shape& shape, Integers strides) {
  detail::require(strides.size() == shape.rank(), [&] {
    return detail::message("shape ", shape, " has rank ", shape.rank(), ", but there are ",
                           strides.size(), " strides ", strides, ". Give one per axis.");
  });
  std::int64_t room = max_elements - 1;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] <= 1) {
      strides[axis] = std::clamp<std::int64_t>(strides[axis], 0, max_elements);
      continue;
    }
    detail::require(strides[axis] >= 0, [&] {
      return detail::message("strides ", strides, " hold the negative stride ", strides[axis],
                             ". Copy a reversed view before passing it.");
    });
    detail::require(strides[axis] <= room / (shape[axis] - 1), [&] {
      return detail::message("shape ", shape, " with strides ", strides, " spans more bytes ",
                             "than 64 bits can count. Strides count elements, not bytes.");
    });
    room -= strides[axis] * (shape[axis] - 1);
  }
  return strides;
}

namespace detail {

SAFEDNN_INLINE Slice slice_of(const Layout& whole, std::size_t axis, std::int64_t begin,
                              std::int64_t end) {
  const Shape& shape = whole.shape();
  require(0 <= begin && begin <= end && end <= shape[axis], [&] {
    return message("cannot slice ", shape, " from ", begin, " to ", end, " on axis ", axis,
                   ". Use 0 <= begin <= end <= ", shape[axis], '.');
  });
  const Layout part = Layout::strided(shape.with(axis, end - begin), whole.strides());
  return {part, part.shape().empty() ? 0 : begin * whole.strides()[axis]};
}

SAFEDNN_INLINE std::optional<Layout> reshaped(const Layout& from, const Shape& shape) {
  require(shape.element_count() == from.element_count(), [&] {
    return message(from.shape(), " has ", from.element_count(), " elements, but ", shape, " has ",
                   shape.element_count(), ". Give a shape with as many.");
  });
  if (shape.empty()) return shape;
  Integers strides = shape.extents();
  std::size_t axis = from.rank();
  std::int64_t run = 1;  // Evenly spaced elements that no new axis has taken yet.
  std::int64_t stride = 1;
  for (std::size_t i = shape.rank(); i-- > 0;) {
    while (run % shape[i] != 0) {
      if (from.shape()[--axis] == 1) continue;
      if (run == 1) stride = from.strides()[axis];
      if (from.strides()[axis] != stride * run) return std::nullopt;
      run *= from.shape()[axis];
    }
    strides[i] = std::exchange(stride, stride * shape[i]);
    run /= shape[i];
  }
  return Layout::strided(shape, strides);
}

}  // namespace detail

}  // namespace safednn
