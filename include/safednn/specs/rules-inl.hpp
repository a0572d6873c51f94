#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>

#include "safednn/core/floating_point.hpp"
#include "safednn/core/overlap.hpp"
#include "safednn/specs/rules.hpp"

namespace safednn::detail {

SAFEDNN_INLINE std::size_t valid_alignment(std::int64_t bytes, std::optional<DataType> type) {
  const auto least = static_cast<std::int64_t>(type ? size_of(*type) : 1);
  require(bytes >= least && (bytes & (bytes - 1)) == 0, [&] {
    return message("alignment(", bytes, ") does not suit ", type ? message(*type) : "any tensor",
                   ". Give a power of two of at least ", least, ", in bytes.");
  });
  return static_cast<std::size_t>(std::min(bytes, default_alignment));  // No kernel needs more.
}

SAFEDNN_INLINE double within(const char* setter, double value, double least, double most) {
  require(is_finite(value) && value >= least && value <= most, [&] {
    return message(setter, '(', value, ") is out of range. Give a number from ", least, " to ",
                   most, '.');
  });
  return value;
}

SAFEDNN_INLINE double valid_epsilon(double epsilon, DataType type) {
  constexpr double least = std::numeric_limits<float>::min();
  require(within("epsilon", epsilon, 0) == 0 || epsilon >= least || type == DataType::float64, [&] {
    return message("epsilon(", epsilon,
                   ") is too small for the float that it is added to. Give at least ", least,
                   ", or 0.");
  });
  return epsilon;
}

SAFEDNN_INLINE std::int64_t positive(const char* setter, std::int64_t value) {
  constexpr std::int64_t most = std::numeric_limits<int>::max();
  require(value >= 1 && value <= most, [&] {
    return message(setter, '(', value, ") is out of range. Give a value from 1 to ", most, '.');
  });
  return value;
}

SAFEDNN_INLINE std::size_t axis_of(const Shape& input, std::int64_t axis) {
  const std::int64_t rank = Integer(input.rank());
  require(axis >= -rank && axis < rank, [&] {
    return message(
        "input ", input, " has no axis ", axis, ". ",
        rank == 0 ? "A scalar has none." : message("Give one from ", -rank, " to ", rank - 1, '.'));
  });
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

SAFEDNN_INLINE Layout of_rank(Layout layout, std::size_t rank) {
  while (layout.rank() < rank) layout = layout.unsqueezed(0);
  return layout;
}

SAFEDNN_INLINE Layout split_axis(const Layout& layout, std::size_t axis, std::int64_t parts) {
  const std::int64_t each = layout.shape()[axis] / parts;
  const Layout wider = layout.unsqueezed(axis);
  Integers strides = wider.strides();
  strides[axis] = strides[axis + 1] * each;
  return Layout::strided(wider.shape().with(axis + 1, each).with(axis, parts), strides);
}

SAFEDNN_INLINE Integers broadcast_extents(const char* name_of_a, const Shape& a,
                                          const char* name_of_b, const Shape& b,
                                          std::size_t spared) {
  Integers extents;
  for (std::size_t back = spared + 1; back <= std::max(a.rank(), b.rank()); ++back) {
    const std::int64_t of_a = back <= a.rank() ? a[a.rank() - back] : 1;
    const std::int64_t of_b = back <= b.rank() ? b[b.rank() - back] : 1;
    require(of_a == of_b || of_a == 1 || of_b == 1, [&] {
      return message(name_of_a, ' ', a, " and ", name_of_b, ' ', b, " do not broadcast: on axis -",
                     back, " they have ", of_a, " and ", of_b,
                     ". Counted from the last, extents must match or be 1: one value per channel "
                     "of (N,C,H,W) is [C,1,1].");
    });
    extents.insert(0, of_a == 1 ? of_b : of_a);
  }
  return extents;
}

SAFEDNN_INLINE Layout layout_like(const Shape& shape,
                                  std::initializer_list<const Layout*> operands) {
  for (const Layout* const operand : operands) {
    if (operand->shape() == shape) return operand->dense();
  }
  return shape;
}

SAFEDNN_INLINE void require_integer_type(DataType type) {
  require(!is_floating_point(type), [&] {
    return message("the element type is ", type, ". Use int8_t, uint8_t, int32_t or int64_t: ",
                   "convert with sd::conversion(), or in a graph with .to<int32_t>().");
  });
}

SAFEDNN_INLINE void require_filled(const char* name, const Shape& shape, std::size_t first_axis) {
  for (std::size_t axis = first_axis; axis < shape.rank(); ++axis) {
    require(shape[axis] > 0, [&] {
      return message(name, ' ', shape, " has extent 0 on axis ", axis,
                     ". Only the batch may be empty.");
    });
  }
}

SAFEDNN_INLINE Layout layout_or(const char* name, const std::optional<Layout>& chosen,
                                const Layout& usual) {
  if (!chosen) return usual;
  require(chosen->shape() == usual.shape(), [&] {
    return message(name, " was given as ", chosen->shape(), ", but this problem makes it ",
                   usual.shape(), ". Give that shape, or leave .", name, "() out.");
  });
  return *chosen;
}

SAFEDNN_INLINE Layout writable_layout_or(const char* name, const std::optional<Layout>& chosen,
                                         const Layout& usual) {
  const Layout layout = layout_or(name, chosen, usual);
  require_writable(name, layout);
  return layout;
}

SAFEDNN_INLINE void require_training_for(const char* setter, const std::optional<Layout>& chosen,
                                         bool training) {
  require(training || !chosen, [&] {
    return message(setter, "() was given, but no gradients are planned. Call .training() too.");
  });
}

SAFEDNN_INLINE Layout gradient_layout(const char* setter, const std::optional<Layout>& chosen,
                                      const Layout& primal, bool training) {
  require_training_for(setter, chosen, training);
  return writable_layout_or(setter, chosen, overlaps_itself(primal) ? primal.dense() : primal);
}

SAFEDNN_INLINE std::optional<bool> has_channels_innermost(const Layout& layout) {
  const auto moves = [&](std::size_t axis) {
    return layout.shape()[axis] > 1 && layout.strides()[axis] > 0;
  };
  std::optional<bool> innermost;
  for (std::size_t axis = 2; moves(1) && axis < layout.rank(); ++axis) {
    if (!moves(axis)) continue;
    innermost = innermost.value_or(true) && layout.strides()[1] < layout.strides()[axis];
  }
  return innermost;
}

}  // namespace safednn::detail
