#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>

#include "safednn/core/data_type.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/cuda/faults.hpp"

namespace safednn::detail {

/// A tensor at planning time, when no address is known: a place in one of a call's buffers.
/// Routes, kernels and cuDNN graphs all speak of tensors this way.
struct TensorRef {
  std::size_t buffer;
  DataType type;
  Layout layout;
  std::size_t alignment;     ///< What its address is a multiple of, in every trip.
  std::int64_t offset = 0;   ///< Bytes from the start of the buffer.
  std::int64_t advance = 0;  ///< Bytes that it moves with each trip of a loop.

  [[nodiscard]] const Shape& shape() const noexcept { return layout.shape(); }

  /// The same address under other strides.
  [[nodiscard]] TensorRef as(const Layout& other) const {
    TensorRef result = *this;
    result.layout = other;
    return result;
  }

  [[nodiscard]] TensorRef broadcast_to(const Shape& target) const {
    return as(layout.broadcast_to(target));
  }

  /// `extent` indices from `begin` along `axis`.
  [[nodiscard]] TensorRef narrowed(std::size_t axis, std::int64_t begin,
                                   std::int64_t extent) const {
    TensorRef result = as(Layout::strided(shape().with(axis, extent), layout.strides()));
    result.offset += result.moved_by(axis, begin);
    return result;
  }

  /// This slice in a loop's first trip, and the next one along `axis` in each later trip.
  [[nodiscard]] TensorRef stepping(std::size_t axis) const {
    TensorRef result = *this;
    result.advance += result.moved_by(axis, shape()[axis]);
    return result;
  }

 private:
  /// The bytes in `count` steps along `axis`. Lowers the alignment to what survives them.
  std::int64_t moved_by(std::size_t axis, std::int64_t count) {
    const std::int64_t bytes =
        count * layout.strides()[axis] * static_cast<std::int64_t>(size_of(type));
    if (bytes != 0) alignment = std::min(alignment, static_cast<std::size_t>(lowest_bit(bytes)));
    return bytes;
  }
};

/// Without its gaps, or what a broadcast repeats.
inline double distinct_bytes(const TensorRef& tensor) {
  const std::int64_t elements = std::min(tensor.layout.element_count(), tensor.layout.span());
  return static_cast<double>(elements) * static_cast<double>(size_of(tensor.type));
}

inline TensorRef transposed(const TensorRef& matrix) {
  return matrix.as(matrix.layout.transposed());
}

/// Lays tensors out one after another in a buffer.
class Arena {
 public:
  Arena(std::size_t buffer, std::size_t alignment) noexcept
      : buffer_(buffer), alignment_(alignment) {}

  [[nodiscard]] TensorRef take(DataType type, const Layout& layout) {
    const std::size_t offset = round_up(used_, allocation_alignment);
    used_ = offset + span_bytes(type, layout);
    return {buffer_, type, layout, alignment_, Integer(offset)};
  }

  [[nodiscard]] std::size_t used() const noexcept { return used_; }

 private:
  std::size_t buffer_;
  std::size_t alignment_;
  std::size_t used_ = 0;
};

/// Where the buffers of one call are.
struct Addresses {
  gsl::span<void* const> buffers;
  std::int64_t trip = 0;
  FaultRecord* faults = nullptr;  ///< Where kernels report values that are out of range, if at all.
  const double* number = nullptr;  ///< The number that the call was given, if any.

  [[nodiscard]] void* of(const TensorRef& tensor) const {
    return static_cast<std::byte*>(buffers[tensor.buffer]) + tensor.offset + trip * tensor.advance;
  }
};

}  // namespace safednn::detail
