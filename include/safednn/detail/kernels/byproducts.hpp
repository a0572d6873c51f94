#pragma once

// What a kernel can make of its result, besides storing it.

#include <cstdint>
#include <optional>

#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/specs/activation.hpp"

namespace safednn::detail {

/// Totals over each channel of a kernel's result, which that kernel gathers in parts as it stores
/// it.
struct Tally {
  /// The values are divided by this first. Squares then neither overflow below 10^25, nor
  /// underflow where an epsilon of `least_epsilon` would not hide them.
  static constexpr std::int64_t divisor = std::int64_t{1} << 32;
  static constexpr double least_epsilon = 0x1p-38;

  bool of_moments;        ///< Or else of sums, which are not divided.
  std::int64_t channels;  ///< They are innermost in the result.
  Arena* temporaries;

  /// The kernel sets this: floats of (fields, parts, channels), with the fields of its `TotalKind`.
  std::optional<TensorRef> parts{};
};

/// An activation of a kernel's result, in another tensor that lies alike. Backward needs both.
struct ActivatedCopy {
  Activation activation;
  TensorRef tensor;
};

}  // namespace safednn::detail
