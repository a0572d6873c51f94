#pragma once

// Any pass of a convolution without tensor cores, on any strides. Each thread keeps a tile in
// registers, and so loads an element once for many products. It is for depthwise layers, small
// groups, few channels, and floats at their full precision.

#include <cstddef>
#include <cstdint>
#include <string>

#include "safednn/detail/kernels/register_tiles_source.hpp"
#include "safednn/detail/kernels/register_tiling.hpp"

namespace safednn::detail {

class RegisterTileKernel {
 public:
  /// A filter's gradient in several parts has no epilogue. Its result is the first of as many
  /// tensors, one after the other.
  [[nodiscard]] static KernelCall call(const ConvolutionPass& pass, const RegisterTiling& tiling) {
    RegisterTileKernel kernel(pass, tiling);
    kernel.add_axes();
    kernel.add_shares();
    kernel.problem_.is_gradient ? kernel.add_filter_gradient() : kernel.add_convolution();
    return kernel.call_;
  }

 private:
  RegisterTileKernel(const ConvolutionPass& pass, const RegisterTiling& tiling)
      : pass_(pass),
        problem_(pass),
        tiling_(tiling),
        tiled_(problem_, tiling),
        call_(problem_.is_gradient ? "register_gradient" : "register_convolution",
              message(
                  register_word_source, register_tile_basics,
                  problem_.is_gradient ? register_gradient_source : register_convolution_source)) {
    call_.define(message("using T = ", pass.x.type, ";\nusing Real = decltype(widen(T()));"));
  }

  void add_tensor(const std::string& name, const TensorRef& tensor) {
    add_image(call_, name, tensor);
    const Layout layout = lifted(tensor.layout, max_spatial_rank);
    call_.index_arguments(name + "_extent", layout.shape().extents());
    call_.constant(name + "_STRIDE", layout.shape()[4] > 1 ? layout.strides()[4] : 0);
  }

  void add_axes() {
    const auto& [deep, down, across] = problem_.axes;
    const auto define = [&](const char* name, const SlidingAxis& axis, std::int64_t taps,
                            std::int64_t tile, std::int64_t run) {
      const Integers numbers{taps,           axis.down,      axis.up, axis.gap(),
                             axis.spacing(), axis.lead(run), tile};
      call_.define(message("using ", name, " = Axis<", join(numbers, ", "), ">;"));
    };
    call_.define(register_axis_source);
    define("Rows", down, tiling_.tap_rows, tiling_.rows, 1);
    define("Columns", across, tiling_.tap_columns, tiling_.columns, tiled_.neighbours());
    call_.constant("DEPTH_DOWN", deep.down);
    call_.constant("DEPTH_UP", deep.up);
    call_.constant("DEPTH_GAP", deep.dilation);
    call_.index_arguments("shift",
                          {-deep.before, down.shift(1), across.shift(tiled_.neighbours())});
    for (const SlidingAxis& axis : problem_.axes) {
      constexpr std::int64_t overhang = 64;  // Of a tile, and of a chunk of the window.
      call_.widen_index_for((axis.results + overhang * axis.dilation * axis.up) * axis.down +
                            (axis.size + overhang) * axis.dilation);
    }
    add_tensor("source", problem_.source);
  }

  void add_shares() {
    call_.constant("ALONG_CHANNELS", problem_.along_channels() ? 1 : 0);
    call_.constant("DEPTHWISE", problem_.depthwise ? 1 : 0);
    call_.constant("CHANNELS", problem_.channels);
    call_.constant("FILTERS", tiling_.filters);
    call_.constant("LANES", tiling_.lanes);
    call_.constant("NEIGHBOURS", tiled_.neighbours());
    call_.index_argument("filters", problem_.filters);
    call_.index_argument("packs", tiled_.packs());
    call_.constant("BLOCK_PACKS", tiling_.block_packs);
    call_.constant("SLOTS", tiled_.slots());
    call_.index_argument("tiles", tiled_.tiles());
    call_.divisors("blocks", tiled_.block_extent());
    call_.divisors("tile_extent", tiled_.tile_extent());
    call_.set_threads(TiledProblem::threads);
    call_.set_blocks(tiled_.blocks());
  }

  /// As (group, result's channel, source's channel, D, H, W).
  void add_weights() {
    const TensorRef w = lifted(pass_.w, max_spatial_rank);
    const bool backward = pass_.pass == Pass::backward_data;
    Integers strides = w.layout.strides();
    std::int64_t start = 0;
    for (std::size_t axis = 2; axis < strides.size() && backward != pass_.geometry.flips_filter;
         ++axis) {
      start += (w.shape()[axis] - 1) * strides[axis];
      strides[axis] *= -1;
    }
    const std::int64_t of_group = w.shape()[0] / pass_.geometry.groups * strides[0];
    if (backward && !problem_.depthwise) std::swap(strides[0], strides[1]);
    strides.insert(0, problem_.groups > 1 ? of_group : 0);
    call_.tensor("w", w);
    call_.strides("w", strides);
    call_.index_argument("w_start", start);
  }

  void add_convolution() {
    add_weights();
    add_tensor("result", problem_.target);
    const Run run = tiled_.run();
    define_finish(call_, pass_.epilogue, pass_.result(), run);
    call_.divisors("pack_extent", {problem_.groups, tiled_.pack_extent()[1]});
    call_.constant("RUN", run.count);
    call_.constant("RUN_AXIS", Integer(run.axis));
    call_.constant("DEPTH", problem_.axes[0].size);
    call_.constant("WIDTH", problem_.axes[2].size);
    call_.constant("BATCH", tiling_.batch);
    call_.constant("STAGED", tiled_.staged());
    call_.constant("PITCH", tiled_.pitch());
    call_.constant("CAPACITY", tiling_.block_packs * tiled_.pitch());
  }

  void add_filter_gradient() {
    add_tensor("gradient", problem_.target);
    add_tensor("result", pass_.w);
    call_.define(message("using Out = ", pass_.w.type, ';'));
    define_finish(call_, pass_.epilogue, pass_.w);
    call_.divisors("pack_extent", tiled_.pack_extent());
    Integers work = tiled_.chunk_extent();
    work.insert(0, tiling_.parts);
    call_.divisors("work_extent", work);
    call_.index_argument("part_stride", pass_.w.layout.span());
    call_.widen_index_for(tiling_.parts * pass_.w.layout.span());
    const Run run = tiled_.run();
    call_.constant("GRADIENT_LANES", run.axis == 1 ? run.count : 1);
    call_.constant("GRADIENT_NEIGHBOURS", run.axis == 1 ? 1 : run.count);
    call_.constant("FLIPPED", pass_.geometry.flips_filter ? 1 : 0);
    call_.constant("HELPERS", tiled_.helpers());
    const auto is_ragged = [](const SlidingAxis& axis, std::int64_t tile) {
      return axis.tiles(tile) * tile != axis.results ? 1 : 0;
    };
    call_.constant("RAGGED_ROWS", is_ragged(problem_.axes[1], tiling_.rows));
    call_.constant("RAGGED_COLUMNS", is_ragged(problem_.axes[2], tiling_.columns));
  }

  const ConvolutionPass& pass_;
  SlidingProblem problem_;
  const RegisterTiling& tiling_;
  TiledProblem tiled_;
  KernelCall call_;
};

}  // namespace safednn::detail
