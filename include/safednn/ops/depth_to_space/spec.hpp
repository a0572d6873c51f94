#pragma once

#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/resampling.hpp"

namespace safednn {

/// How the deep tensor numbers its channels, for blocks of side `b`. Each is a channel `c` of the
/// wide tensor's `C`, at the row `i` and the column `j` of a block.
enum class DepthOrder : std::uint8_t {
  channel_first,  ///< `(c * b + i) * b + j`: PyTorch's `pixel_shuffle`, and ONNX's CRD.
  block_first     ///< `(i * b + j) * C + c`: ONNX's DCR.
};

namespace detail {

struct DepthToSpaceArguments : UnaryArguments {
  std::optional<std::int64_t> block;
  DepthOrder order = DepthOrder::channel_first;
  bool inverse = false;

  [[nodiscard]] const char* name() const noexcept {
    return inverse ? "space_to_depth" : "depth_to_space";
  }
};

}  // namespace detail

/// A validated move between a deep tensor (N, C * b * b, H, W) and a wide one (N, C, H * b, W * b),
/// in any element type. Unless given, the output has its axes in the input's order. Made by
/// `depth_to_space<T>()...spec()` or `space_to_depth<T>()...spec()`.
class DepthToSpaceSpec : public detail::ResamplingSpec {
 public:
  DepthToSpaceSpec(DataType type, const detail::DepthToSpaceArguments& arguments);

  [[nodiscard]] std::int64_t block() const noexcept { return block_; }
  [[nodiscard]] DepthOrder order() const noexcept { return order_; }

  /// Whether it is `space_to_depth`.
  [[nodiscard]] bool is_inverse() const noexcept { return is_inverse_; }

  /// A layout with the input's or the output's shape, as (N, C, H, b, W, b). Seen so, the operation
  /// is a copy.
  [[nodiscard]] Layout in_blocks(const Layout& layout) const;

  friend std::ostream& operator<<(std::ostream& out, const DepthToSpaceSpec& spec);

 private:
  std::int64_t block_;
  DepthOrder order_;
  bool is_inverse_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/depth_to_space/spec-inl.hpp"
#endif
