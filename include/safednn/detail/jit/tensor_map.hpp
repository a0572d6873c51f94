#pragma once

// What Hopper's TMA is told of a tensor.

#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/narrow>

#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/specs/window.hpp"

namespace safednn::detail {

/// The driver's functions that fill a `CUtensorMap`.
struct MapEncoders {
  decltype(cuTensorMapEncodeTiled)* boxes = nullptr;
  decltype(cuTensorMapEncodeIm2col)* windows = nullptr;
};

/// How a tensor of 16-bit elements, or of floats for TF32, is cut into panels. A panel has rows of
/// 128 bytes from the last axis, and lies in shared memory as the tensor cores read it: the 16-byte
/// words of each row are permuted by its number. What is outside the tensor reads as zero, and is
/// not written.
class TensorMap {
 public:
  static constexpr std::int64_t row_bytes = 128;

  [[nodiscard]] static std::int64_t row_elements(DataType type) {
    return row_bytes / Integer(size_of(type));
  }

  /// A panel's `rows` follow the first axis. The strides are multiples of 16 bytes.
  TensorMap(const TensorRef& tensor, std::int64_t rows)
      : tensor_(tensor), rank_(static_cast<cuuint32_t>(tensor.shape().rank())) {
    for (std::size_t i = 0; i < rank_; ++i) {  // The driver counts from the last axis.
      const std::size_t axis = rank_ - 1 - i;
      extents_.at(i) = static_cast<cuuint64_t>(tensor.shape()[axis]);
      strides_.at(i) =
          static_cast<cuuint64_t>(tensor.layout.strides()[axis]) * size_of(tensor.type);
    }
    box_[0] = gsl::narrow<cuuint32_t>(row_elements(tensor.type));
    box_.at(rank_ - 1) = gsl::narrow<cuuint32_t>(rows);
  }

  /// For (N, H, W, C). A panel's rows are what one tap meets in `rows` successive windows.
  TensorMap(const TensorRef& images, std::int64_t rows, const Window& window)
      : TensorMap(images, rows) {
    slides_ = true;
    for (std::size_t i = 0; i < 2; ++i) {
      const WindowAxis& axis = window[1 - i];
      first_.at(i) = gsl::narrow<int>(-axis.before);
      last_.at(i) = gsl::narrow<int>(last_corner(axis));
      steps_.at(i + 1) = gsl::narrow<cuuint32_t>(axis.stride);
    }
  }

  /// Whether the map's fields can hold this axis of a window.
  [[nodiscard]] static bool can_slide(const WindowAxis& axis) noexcept {
    const auto fits_a_byte = [](std::int64_t value) { return value >= -128 && value < 128; };
    return axis.stride <= 8 && axis.reach() <= 256 && fits_a_byte(-axis.before) &&
           fits_a_byte(last_corner(axis));
  }

  [[nodiscard]] CUresult encode(const MapEncoders& driver, const Addresses& addresses,
                                CUtensorMap& map) const {
    // The TMA rounds floats to TF32, which the tensor cores would only truncate.
    const auto type = tensor_.type == DataType::float32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                                        : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    constexpr auto interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
    constexpr auto swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
    constexpr auto promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    constexpr auto fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
    void* const address = addresses.of(tensor_);
    if (!slides_) {
      return driver.boxes(&map, type, rank_, address, extents_.data(), &strides_[1], box_.data(),
                          steps_.data(), interleave, swizzle, promotion, fill);
    }
    return driver.windows(&map, type, rank_, address, extents_.data(), &strides_[1], first_.data(),
                          last_.data(), box_.front(), box_.back(), steps_.data(), interleave,
                          swizzle, promotion, fill);
  }

 private:
  /// Where the last window starts, from the last element.
  static std::int64_t last_corner(const WindowAxis& axis) noexcept {
    return axis.source(axis.output - 1, 0) - (axis.input - 1);
  }

  TensorRef tensor_;
  cuuint32_t rank_;
  std::array<cuuint64_t, 4> extents_{}, strides_{};
  std::array<cuuint32_t, 4> box_{1, 1, 1, 1}, steps_{1, 1, 1, 1};
  std::array<int, 2> first_{}, last_{};
  bool slides_ = false;
};

}  // namespace safednn::detail
