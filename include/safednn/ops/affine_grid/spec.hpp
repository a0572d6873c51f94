#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct AffineGridArguments : UnaryArguments {
  std::optional<Integers> size;
  bool align_corners = false;

  [[nodiscard]] static const char* name() noexcept { return "affine_grid"; }
};

}  // namespace detail

/// A validated grid of `theta * (x, y, 1)` for each pixel, whose x and y run from -1 to 1 along the
/// width and the height. The input `theta` is (N, 2, 3) and the grid (N, H, W, 2); or (N, 3, 4) and
/// (N, D, H, W, 3). Made by `affine_grid<T>()...spec()`.
class AffineGridSpec : public detail::UnarySpec {
 public:
  AffineGridSpec(DataType type, const detail::AffineGridArguments& arguments)
      : UnarySpec(type, arguments),
        size_(detail::given(arguments.size, "size")),
        align_corners_(arguments.align_corners) {
    using detail::message;
    const std::int64_t axes = Integer(size_.size());
    detail::require(axes == 2 || axes == 3, [&] {
      return message("size() has ", axes,
                     " extent(s). Give {H,W} or {D,H,W}, without the batch and the channels.");
    });
    const Shape& theta = input().shape();
    detail::require(theta.rank() == 3 && theta[1] == axes && theta[2] == axes + 1, [&] {
      return message("input is ", theta, ", but a ", axes, "-D grid needs a matrix for each image.",
                     " Give theta as (N,", axes, ',', axes + 1, ").");
    });
    Integers extents{theta[0]};
    for (const std::int64_t extent : size_) extents.push_back(detail::positive("size", extent));
    extents.push_back(axes);
    place_output(arguments, Shape(extents));
  }

  /// (H, W) or (D, H, W).
  [[nodiscard]] const Integers& size() const noexcept { return size_; }
  [[nodiscard]] bool aligns_corners() const noexcept { return align_corners_; }

  /// Pixel `i` of an axis of `size()` has the coordinate `(2 * i + 1 - extent) / divisor(axis)`.
  [[nodiscard]] std::int64_t divisor(std::size_t axis) const {
    return align_corners_ ? std::max<std::int64_t>(size_[axis] - 1, 1) : size_[axis];
  }

  friend std::ostream& operator<<(std::ostream& out, const AffineGridSpec& spec) {
    return out << spec.describe("affine_grid", spec.align_corners_ ? ", aligned corners" : "");
  }

 private:
  Integers size_;
  bool align_corners_;
};

}  // namespace safednn
