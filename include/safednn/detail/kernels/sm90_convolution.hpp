#pragma once

// Any pass of a convolution on Hopper, as a matrix product whose windows the TMA gathers. It needs
// none of NVIDIA's libraries, and so starts at once.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/byproducts.hpp"
#include "safednn/detail/kernels/sm90_convolution_source.hpp"
#include "safednn/detail/kernels/sm90_tally_source.hpp"
#include "safednn/detail/kernels/sm90_tiling.hpp"

namespace safednn::detail {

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

/// Declares the two factors.
inline void add_large_factors(KernelCall& call, const ConvolutionPass& problem,
                              const LargeProduct& product, const LargeTiling& tiling) {
  const auto rows_of = [&](const TensorRef& tensor) {
    return tensor.as(Layout::strided({product.pixels, tensor.shape()[1]}, {pitch_of(tensor), 1}));
  };
  const TensorRef& image = LargeProduct::image_of(problem);
  const std::int64_t pixels = product.by_pixels() ? product.terms() : tiling.rows;
  if (product.pointwise) {
    call.tensor_map("image", {rows_of(image), pixels});
  } else {
    const Shape& shape = image.shape();
    const std::int64_t pitch = pitch_of(image), row = shape[shape.rank() - 1] * pitch;
    const std::int64_t height = product.window[0].input;
    const Layout images = Layout::strided(
        {shape[0], height, product.window[1].input, product.channels * problem.geometry.groups},
        {height * row, row, pitch, 1});
    call.tensor_map("image", {image.as(images), pixels, product.window});
  }
  if (product.is_transposed()) {
    const Layout by_filters =
        Layout::strided({product.columns, product.pixels}, {problem.y.layout.strides()[1], 1});
    return call.tensor_map("factor", {problem.y.as(by_filters), tiling.columns});
  }
  if (product.by_pixels()) return call.tensor_map("factor", {rows_of(problem.y), pixels});
  const bool across = product.across().right;
  const FilterTaps taps(problem, product);
  const Layout filter =
      Layout::strided({across ? product.channels : product.columns, taps.count,
                       across ? product.columns : product.channels},
                      {problem.w.layout.strides()[1 - product.inner_filter_axis()], taps.pitch, 1});
  call.tensor_map("factor", {problem.w.as(filter),
                             across ? product.terms() / 4 * product.quarters() : tiling.columns});
}

/// What a kernel with a staged result may write too.
struct LargeByproducts {
  std::optional<TensorRef> tally{};  ///< The `parts` of one.
  std::optional<TensorRef> kept{};   ///< The result before its activation. There is no residual.
};

/// Declares the result and the epilogue.
inline void add_large_result(KernelCall& call, const ConvolutionPass& problem,
                             const LargeProduct& product, const LargeTiling& tiling,
                             const std::optional<TensorRef>& kept) {
  const TensorRef& result = problem.result();
  const bool staged = tiling.splits == 1 && has_staged_result(problem);
  Epilogue then = problem.epilogue;
  std::optional<TensorRef> residual, bias;
  std::optional<std::size_t> brought;  // The sequel's input that the TMA brings too.
  if (staged) {
    const auto matrix = [&](const TensorRef& tensor) {
      return tensor.as(Layout::strided({product.rows, product.columns},
                                       {*pitch_of_channels(tensor, word_bytes), 1}));
    };
    std::swap(residual, then.residual);
    std::swap(bias, then.bias);
    if (std::exchange(then.accumulates, false)) residual = result;
    call.tensor_map("result", {matrix(result), /*rows=*/16});  // Each warp stores its own.
    if (kept) call.tensor_map("kept", {matrix(*kept), /*rows=*/16});
    if (residual) call.tensor_map("residual", {matrix(*residual), tiling.rows});
    const std::vector<TensorRef> inputs = then.inputs(result);
    const bool has_room = !kept && (!residual || tiling.columns >= tiling.rows);
    for (std::size_t i = 0; has_room && !brought && i < inputs.size(); ++i) {
      if (inputs[i].type != result.type || !pitch_of_channels(inputs[i], word_bytes)) continue;
      call.tensor_map("brought", {matrix(inputs[i]), tiling.rows});
      brought = i;
    }
    if (bias) call.tensor("bias", *bias);
  } else {
    add_image(call, "result", result);
    call.index_argument("split_stride", result.layout.span());
    call.widen_index_for(tiling.splits * result.layout.span());
  }
  const std::int64_t run = std::min<std::int64_t>(2, widest_run(result, product.column_axis()));
  call.define(message("#define STAGED ", staged ? 1 : 0, "\n#define RESIDUAL ", residual ? 1 : 0,
                      "\n#define BIAS ", bias ? 1 : 0, "\nconstexpr int RUN = ", run,
                      ";\nusing Real = float;\nusing Out = ", result.type, ';'));
  call.define(message("#define BROUGHT ", brought ? 1 : 0, "\n#define KEPT ", kept ? 1 : 0));
  define_finish(call, then, result, {product.column_axis(), run}, brought);
}

/// For a pass that `is_sm90_convolution`, whose sources lie `in_aligned_rows`. With several splits,
/// the result is the first of as many float tensors, one after the other, and has no epilogue.
inline KernelCall sm90_convolution_kernel(const ConvolutionPass& problem, const LargeTiling& tiling,
                                          const LargeByproducts& also = {}) {
  const std::optional<TensorRef>& tally = also.tally;
  const LargeProduct product(problem);
  KernelCall call("large_convolution", message(sm90_tally_source, sm90_convolution_source));
  use_hopper(call, product.type, tiling.columns, product.across(), product.is_transposed());
  add_large_factors(call, problem, product, tiling);
  add_large_result(call, problem, product, tiling, also.kept);
  constexpr std::int64_t part_of_l2 = 1 << 22;
  call.tensor("weights", *problem.sources()[problem.pass == Pass::backward_data ? 0 : 1]);
  call.index_argument("prefetched",
                      product.by_pixels() ? 0 : std::min(problem.w.layout.span(), part_of_l2));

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

  // Over half of an SM's memory. Blocks that start early would otherwise crowd the first free SMs.
  constexpr std::int64_t shared_bytes = 227 << 10, most_slots = 8, barrier_bytes = 16;
  const std::int64_t slot = tiling.slot_bytes() + tiling.columns * 2 + barrier_bytes;
  const std::int64_t slots = std::min(most_slots, shared_bytes / slot);
  const Shape tiles = tiling.tiles(product);
  call.define(message("using T = ", product.type, ";\nconstexpr int ROWS = ", tiling.rows,
                      ", SLOTS = ", slots, ';'));
  call.divisors("tiles", tiles.extents());
  call.index_argument("count", tiles.element_count());
  call.set_threads((tiling.rows / 16 + 1) * 32);
  call.define(message("#define TALLY ", tally ? tally->shape()[0] : 0));
  if (tally) call.tensor("tally", *tally);
  call.set_blocks(tally ? tally->shape()[1] * tiles[2] : tiles.element_count());
  call.make_persistent(slots * slot);
  call.await_by_itself();
  return call;
}

}  // namespace safednn::detail
