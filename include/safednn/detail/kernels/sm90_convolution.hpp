#pragma once

// Any pass of a convolution on Hopper, as a matrix product whose windows the TMA gathers. It needs
// none of NVIDIA's libraries, and so starts at once.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/sm90.hpp"
#include "safednn/detail/kernels/sm90_convolution_source.hpp"
#include "safednn/detail/kernels/sm90_tally_source.hpp"
#include "safednn/detail/kernels/sm90_tiling.hpp"

namespace safednn::detail {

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
  call.define(message("#define BROUGHT ", brought ? 1 : 0));
  define_finish(call, then, result, {product.column_axis(), run}, brought);
}

/// For a pass that `suits_large_tiles`, whose sources lie `in_aligned_rows`. With several splits,
/// the result is the first of as many float tensors, one after the other, and has no epilogue.
inline KernelCall sm90_convolution_kernel(const ConvolutionPass& problem, const LargeTiling& tiling,
                                          const LargeByproducts& also = {}) {
  const LargeProduct product(problem);
  KernelCall call("large_convolution",
                  message(large_tiles_source, sm90_tally_source, sm90_convolution_source));
  use_hopper(call, product.type, tiling.columns, product.across(), product.is_transposed());
  add_large_factors(call, problem, product, tiling);
  add_large_result(call, problem, product, tiling, also.kept);
  constexpr std::int64_t part_of_l2 = 1 << 22;
  call.tensor("weights", *problem.sources()[problem.pass == Pass::backward_data ? 0 : 1]);
  call.index_argument("prefetched",
                      product.by_pixels() ? 0 : std::min(problem.w.layout.span(), part_of_l2));

  call.set_threads((tiling.rows / 16 + 1) * 32);
  add_large_product(call, problem, product, tiling, also);

  // Over half of an SM's memory. Blocks that start early would otherwise crowd the first free SMs.
  constexpr std::int64_t shared_bytes = 227 << 10, most_slots = 8, barrier_bytes = 16;
  const std::int64_t slot = tiling.slot_bytes() + tiling.columns * 2 + barrier_bytes;
  const std::int64_t slots = std::min(most_slots, shared_bytes / slot);
  call.define(message("using T = ", product.type, ";\nconstexpr int ROWS = ", tiling.rows,
                      ", SLOTS = ", slots, ';'));
  call.make_persistent(slots * slot);
  call.await_by_itself();
  return call;
}

}  // namespace safednn::detail
