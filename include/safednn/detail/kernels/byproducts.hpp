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
  bool of_moments;        ///< Or else of sums.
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
