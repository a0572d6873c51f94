#pragma once

#include <algorithm>
#include <cstdint>
#include <ostream>

#include "safednn/ops/depth_to_space/spec.hpp"

namespace safednn {

SAFEDNN_INLINE DepthToSpaceSpec::DepthToSpaceSpec(DataType type,
                                                  const detail::DepthToSpaceArguments& arguments)
    : ResamplingSpec(type, arguments, /*takes_integers=*/true),
      block_(detail::positive("block", detail::given(arguments.block, "block"))),
      order_(arguments.order),
      is_inverse_(arguments.inverse) {
  using detail::message;
  const Shape& x = input().shape();
  detail::require(x.rank() == 4, [&] {
    return message("input ", x, " has rank ", x.rank(),
                   ". Give (N,C,H,W); a single image still needs a batch axis of 1.");
  });
  detail::require_filled("input", x, 1);
  const std::int64_t area = block_ * block_;
  if (is_inverse_) {
    detail::require(x[2] % block_ == 0 && x[3] % block_ == 0, [&] {
      return message("input ", x, " does not divide into blocks of ", block_, " by ", block_,
                     ". Pad its height and width to multiples of ", block_, '.');
    });
    shape_output(arguments, {x[0], x[1] * area, x[2] / block_, x[3] / block_});
  } else {
    detail::require(x[1] % area == 0, [&] {
      return message("input ", x, " has ", x[1], " channels, but block(", block_, ") takes ", area,
                     " for each of the output's. Give a multiple of ", area, '.');
    });
    shape_output(arguments, {x[0], x[1] / area, x[2] * block_, x[3] * block_});
  }
}

SAFEDNN_INLINE Layout DepthToSpaceSpec::in_blocks(const Layout& layout) const {
  using detail::split_axis;
  const Shape& shape = layout.shape();
  const std::int64_t channels = std::min(input().shape()[1], output().shape()[1]);
  if (shape[1] == channels)
    return split_axis(split_axis(layout, 3, shape[3] / block_), 2, shape[2] / block_);
  if (order_ == DepthOrder::channel_first)
    return split_axis(split_axis(layout, 1, channels), 2, block_).permuted({0, 1, 4, 2, 5, 3});
  return split_axis(split_axis(layout, 1, block_), 2, block_).permuted({0, 3, 4, 1, 5, 2});
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const DepthToSpaceSpec& spec) {
  return out << spec.describe(spec.is_inverse_ ? "space_to_depth" : "depth_to_space", "")
             << ", block " << spec.block_
             << (spec.order_ == DepthOrder::block_first ? ", block first" : "");
}

}  // namespace safednn
