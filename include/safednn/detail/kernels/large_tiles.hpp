#pragma once

// What the hosts of Ampere's large tiles and Hopper's share.

#include <cstdint>
#include <numeric>
#include <optional>
#include <string>

#include "safednn/detail/kernels/large_product.hpp"
#include "safednn/detail/kernels/large_tiles_source.hpp"

namespace safednn::detail {

/// How the work is shared out.
struct LargeTiling {
  std::int64_t rows, columns;
  std::int64_t splits = 1;  ///< Of each sum. None is empty.
  double microseconds = 0;
  std::int64_t stages = 0;    ///< The steps that Ampere's kernel has room for. 0 for Hopper's.
  std::int64_t resident = 1;  ///< The blocks that an SM holds.

  [[nodiscard]] std::string id() const { return message(rows, 'x', columns); }

  [[nodiscard]] Shape tiles(const LargeProduct& product) const {
    return {splits, divide_up(product.rows, rows), divide_up(product.columns, columns)};
  }

  /// Of one step's operands.
  [[nodiscard]] std::int64_t slot_bytes() const noexcept {
    return (rows + columns) * TensorMap::row_bytes;
  }
};

/// The taps of a filter as one axis. It has gaps if the filter is a part of a larger one.
struct FilterTaps {
  std::int64_t pitch = 1, count = 1;
  Integers steps{1, 1};  ///< Along that axis, for a tap down and a tap across.

  FilterTaps(const ConvolutionPass& problem, const LargeProduct& product) {
    if (product.by_pixels()) return;
    const std::int64_t across = pitch_of(problem.w) * product.merged_taps;
    const std::int64_t down = product.window[0].size > 1 ? problem.w.layout.strides()[2] : across;
    pitch = std::gcd(down, across);
    steps = {down / pitch, across / pitch};
    count = (product.window[0].size - 1) * steps[0] + (product.window[1].size - 1) * steps[1] + 1;
  }
};

/// What a kernel with a staged result may write too.
struct LargeByproducts {
  std::optional<TensorRef> tally{};  ///< The `parts` of one.
  std::optional<TensorRef> kept{};   ///< The result before its activation. There is no residual.
};

/// Declares all that `large_tiles_source` reads but for `T` and RUN, and sets the grid.
inline void add_large_product(KernelCall& call, const ConvolutionPass& problem,
                              const LargeProduct& product, const LargeTiling& tiling,
                              const LargeByproducts& also) {
  const Window& window = product.window;
  call.constant("POINTWISE", product.pointwise ? 1 : 0);
  call.constant("GROUP", product.grouped ? product.channels : 0);
  call.constant("DATA_GRADIENT", product.pass == Pass::backward_data ? 1 : 0);
  call.constant("FILTER_GRADIENT", product.by_pixels() ? 1 : 0);
  call.constant("QUARTERS", product.quarters());
  call.constant("MERGED", product.by_pixels() && product.merged_taps > 1 ? 1 : 0);
  call.divisors("merged", {product.merged_taps, product.channels / product.merged_taps});
  call.index_arguments("stride", collect(window, &WindowAxis::stride));
  call.index_arguments("dilation", collect(window, &WindowAxis::dilation));
  call.index_arguments("before", collect(window, &WindowAxis::before));
  call.divisors("window", collect(window, &WindowAxis::size));
  call.divisors("outputs", {problem.y.shape()[0], window[0].output, window[1].output});
  const Shape result = lifted(problem.result().layout, max_spatial_rank).shape();
  call.divisors("pixels", {result[0], result[2], result[3], result[4]});
  call.divisors("step_extent",
                {window[0].size, window[1].size, divide_up(product.channels, product.terms())});
  call.index_argument("flips", product.flips ? 1 : 0);
  call.index_arguments("tap_steps", FilterTaps(problem, product).steps);
  call.index_argument("channels", product.channels);
  call.index_argument("rows", product.rows);
  call.index_argument("columns", product.columns);
  call.index_argument("steps", product.steps());
  call.index_argument("split_steps", divide_up(product.steps(), tiling.splits));

  const Shape tiles = tiling.tiles(product);
  call.divisors("tiles", tiles.extents());
  call.index_argument("count", tiles.element_count());
  const std::optional<TensorRef>& tally = also.tally;
  call.define(message("#define TALLY ", tally ? tally->shape()[0] : 0, "\n#define KEPT ",
                      also.kept ? 1 : 0));
  if (tally) call.tensor("tally", *tally);
  call.set_blocks(tally ? tally->shape()[1] * tiles[2] : tiles.element_count());
}

}  // namespace safednn::detail
