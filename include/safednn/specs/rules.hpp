#pragma once

// The rules that every operation's spec shares.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/layout.hpp"

namespace safednn::detail {

/// What plans assume of every operand's address by default: the width of a vector load.
inline constexpr std::int64_t default_alignment = 16;

/// The argument that the builder's setter `name` stored, which is not optional.
template <class T>
const T& given(const std::optional<T>& argument, const char* name) {
  require(argument.has_value(), [&] {
    return message("no ", name, " was given. Call .", name, "(...) on the builder.");
  });
  return *argument;
}

/// For operands of `type`, or of any type.
std::size_t valid_alignment(std::int64_t bytes, std::optional<DataType> type = std::nullopt);

/// Returns what `setter` was given, which must be finite and in this range.
double within(const char* setter, double value, double least,
              double most = std::numeric_limits<float>::max());

/// A norm's epsilon, which is 0 only if the caller says so.
double valid_epsilon(double epsilon, DataType type);

/// A size, which cuDNN would count in an `int`.
std::int64_t positive(const char* setter, std::int64_t value);

/// An axis of the input, which counts from the end if it is negative.
std::size_t axis_of(const Shape& input, std::int64_t axis);

/// `layout` with leading axes of extent 1, up to `rank`.
Layout of_rank(Layout layout, std::size_t rank);

/// The same memory, with `axis` as two: `parts`, and what is in each.
Layout split_axis(const Layout& layout, std::size_t axis, std::int64_t parts);

/// The shape that both broadcast to, by NumPy's rule, leaving out their last `spared` axes.
Integers broadcast_extents(const char* name_of_a, const Shape& a, const char* name_of_b,
                           const Shape& b, std::size_t spared = 0);

/// Dense, with its axes in the order of the first of the `operands` that has this `shape`, if any.
Layout layout_like(const Shape& shape, std::initializer_list<const Layout*> operands);

void require_integer_type(DataType type);

void require_filled(const char* name, const Shape& shape, std::size_t first_axis);

/// `chosen` if the caller called the setter `name`, which must not change the shape; otherwise
/// `usual`.
Layout layout_or(const char* name, const std::optional<Layout>& chosen, const Layout& usual);

/// As `layout_or`, for an operand that is written.
Layout writable_layout_or(const char* name, const std::optional<Layout>& chosen,
                          const Layout& usual);

void require_training_for(const char* setter, const std::optional<Layout>& chosen, bool training);

/// The layout that the gradient of a tensor in `primal` is written in: `chosen`, or else the same,
/// with any broadcast filled out.
Layout gradient_layout(const char* setter, const std::optional<Layout>& chosen,
                       const Layout& primal, bool training);

/// Whether the channels of (N, C, spatial...) lie closer together than its pixels. Nothing if
/// the layout does not tell: one channel or one pixel is both NCHW and NHWC.
std::optional<bool> has_channels_innermost(const Layout& layout);

inline Layout image_layout(const Shape& shape, bool channels_last) {
  return channels_last ? Layout::channels_last(shape) : Layout(shape);
}

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/rules-inl.hpp"
#endif
