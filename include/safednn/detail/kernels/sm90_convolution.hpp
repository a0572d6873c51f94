#pragma once

// Any pass of a convolution on Hopper, as a matrix product whose windows the TMA gathers. It needs
// none of NVIDIA's libraries, and so starts at once.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/detail/kernels/sm90.hpp"
#include "safednn/detail/kernels/sm90_convolution_source.hpp"

namespace safednn::detail {

/// How the kernel reads an image or a filter: with the axis `inner` fastest, in rows that start on
/// a multiple of `bytes`. What fills a row up is never read.
inline Layout in_aligned_rows(const Shape& shape, DataType type, std::size_t inner,
                              std::int64_t bytes) {
  Integers strides = shape.extents();
  std::int64_t next = round_up<std::int64_t>(shape[inner], bytes / Integer(size_of(type)));
  strides[inner] = 1;
  for (std::size_t axis = shape.rank(); axis-- > 2;)
    strides[axis] = std::exchange(next, next * shape[axis]);
  strides[1 - inner] = next;
  return Layout::strided(shape, strides);
}

/// From one such row to the next.
inline std::int64_t pitch_of(const TensorRef& tensor) {
  return tensor.layout.strides()[tensor.shape().rank() - 1];
}

/// The TMA takes rows that start on a word, but is several times slower unless they start on a
/// sector.
inline constexpr std::int64_t word_bytes = 16, sector_bytes = 32;

/// A pass as the kernel sees it. A data gradient is a convolution of `y` with the filter flipped.
struct LargeProduct {
  Pass pass;
  DataType type;
  bool pointwise;
  bool flips;
  bool grouped;   ///< Each panel of channels then has several whole groups.
  Window window;  ///< It has two axes, unless it is a 3-D one, which the kernel does not take.
  std::int64_t pixels, rows, columns;
  std::int64_t channels;  ///< Those of the image for one tap, which are neighbours in memory.
  std::int64_t merged_taps = 1;  ///< The filter's, that count as one.

  explicit LargeProduct(const ConvolutionPass& problem)
      : pass(problem.pass),
        type(problem.type()),
        pointwise(is_pointwise(problem.geometry)),
        flips(problem.geometry.flips_filter != (pass == Pass::backward_data)),
        grouped(problem.geometry.groups > 1),
        window(lifted(pointwise ? Window() : problem.geometry.window, 2)),
        pixels((pass == Pass::backward_data ? problem.x : problem.y)
                   .shape()
                   .with(1, 1)
                   .element_count()),
        rows(by_pixels() ? problem.w.shape()[0] : pixels),
        columns(problem.result().shape()[1]),
        channels(image_of(problem).shape()[1] / problem.geometry.groups) {
    for (WindowAxis& axis : window) {
      if (pass != Pass::backward_data) break;
      std::swap(axis.input, axis.output);
      axis.before = axis.reach() - 1 - axis.before;
    }
    // Without padding, a row of the window is one run of memory. As one tap, it fills panels
    // better: the pixels then overlap.
    WindowAxis& row = window[window.size() - 1];
    if (pass == Pass::forward && !flips && !grouped && channels % terms() != 0 &&
        pitch_of(problem.x) == channels && pitch_of(problem.w) == channels && row.dilation == 1 &&
        row.before == 0 && row.overhang() <= 0) {
      channels *= row.size;
      row.input -= row.size - 1;
      merged_taps = std::exchange(row.size, 1);
    }
  }

  /// The tensor that the window slides over.
  [[nodiscard]] static const TensorRef& image_of(const ConvolutionPass& problem) noexcept {
    return problem.pass == Pass::backward_data ? problem.y : problem.x;
  }

  /// Whether the terms of a sum are pixels, and not the channels of each tap.
  [[nodiscard]] bool by_pixels() const noexcept { return pass == Pass::backward_filter; }

  /// The filter's axis that has to be fastest. TF32 cannot be read across its terms.
  [[nodiscard]] std::size_t inner_of_filter() const noexcept {
    return pass == Pass::backward_data && !is_16_bit_float(type) ? 0 : 1;
  }
  [[nodiscard]] Across across() const noexcept {
    return {by_pixels(), pass != Pass::forward && is_16_bit_float(type) && !grouped};
  }

  /// Of one step.
  [[nodiscard]] std::int64_t terms() const { return TensorMap::row_elements(type); }
  [[nodiscard]] std::int64_t taps() const { return window[0].size * window[1].size; }
  [[nodiscard]] std::int64_t steps() const {
    return by_pixels() ? divide_up(pixels, terms()) : taps() * divide_up(channels, terms());
  }

  /// Each split's sum is a running one, whose rounding adds up.
  [[nodiscard]] std::int64_t least_splits() const {
    constexpr std::int64_t most_terms = 1 << 17;
    return divide_up(steps(), most_terms / terms());
  }
};

/// Whether the kernel takes a pass with these sizes. Floats are multiplied in TF32.
inline bool is_sm90_convolution(const ConvolutionPass& problem) {
  const Window& window = problem.geometry.window;
  const auto is_strided = [](const WindowAxis& axis) { return axis.stride > 1; };
  const DataType type = problem.type();
  const std::int64_t groups = problem.geometry.groups, width = problem.w.shape()[1];
  const bool fills_panels = (width == 8 || width == 16 || width == 32 || width == 64) &&
                            problem.w.shape()[0] == groups * width;
  if (groups > 1 &&
      !(fills_panels && is_16_bit_float(type) && problem.pass != Pass::backward_filter))
    return false;
  if ((window.size() > 2 && !is_pointwise(problem.geometry)) ||
      !(is_16_bit_float(type) ||
        (type == DataType::float32 && problem.pass != Pass::backward_filter)) ||
      (problem.pass == Pass::backward_data &&
       std::any_of(window.begin(), window.end(), is_strided)))
    return false;
  constexpr std::int64_t most = 1 << 30;  // Coordinates have 32 bits.
  const LargeProduct product(problem);
  return TensorMap::can_slide(product.window[0]) && TensorMap::can_slide(product.window[1]) &&
         std::max({problem.x.shape().with(1, 1).element_count(),
                   problem.y.shape().with(1, 1).element_count(), problem.w.shape()[0],
                   problem.w.shape()[1], product.steps()}) <= most;
}

/// Whether the results can leave through the TMA, which then also brings the bias and the residual.
inline bool has_staged_result(const ConvolutionPass& problem) {
  const TensorRef& result = problem.result();
  const auto suits = [&](const TensorRef& tensor) {
    return tensor.layout.is_channels_last() && tensor.alignment >= 16;
  };
  const Epilogue& then = problem.epilogue;
  return problem.pass != Pass::backward_filter && is_16_bit_float(result.type) &&
         result.shape()[1] % 8 == 0 && suits(result) && suits(then.residual.value_or(result)) &&
         then.bias.value_or(result).alignment >= 16;
}

/// How the work is shared out.
struct LargeTiling {
  std::int64_t rows, columns;
  std::int64_t splits = 1;  ///< Of each sum. None is empty.
  double microseconds = 0;

  [[nodiscard]] std::string id() const { return message(rows, 'x', columns); }

  [[nodiscard]] Shape tiles(const LargeProduct& product) const {
    return {splits, product.by_pixels() ? product.taps() : 1, divide_up(product.rows, rows),
            divide_up(product.columns, columns)};
  }

  /// Of one step's operands.
  [[nodiscard]] std::int64_t slot_bytes() const noexcept {
    return (rows + columns) * TensorMap::row_bytes;
  }

  /// Every tiling with that many splits, best first. Small tiles occupy more SMs, and large ones
  /// load less for each product.
  [[nodiscard]] static std::vector<LargeTiling> all(const ConvolutionPass& problem,
                                                    std::int64_t splits, const Capacity& gpu) {
    std::vector<LargeTiling> list{{64, 64},  {64, 128},  {128, 64}, {128, 128},
                                  {192, 64}, {192, 128}, {128, 256}};
    const LargeProduct product(problem);
    if (product.grouped) list = {{64, 64}, {128, 64}, {192, 64}};
    const bool staged = splits == 1 && has_staged_result(problem);
    for (LargeTiling& tiling : list) {
      tiling.splits = splits;
      tiling.microseconds = gpu.microseconds(tiling.effort(problem, product, staged, gpu));
    }
    return fastest_first(std::move(list));
  }

 private:
  /// The factors are fitted, as docs/planning.md tells.
  [[nodiscard]] Effort effort(const ConvolutionPass& problem, const LargeProduct& product,
                              bool staged, const Capacity& gpu) const {
    const auto pitch_bytes = [](const TensorRef& tensor) {
      return pitch_of(tensor) * Integer(size_of(tensor.type));
    };
    const TensorRef &image = LargeProduct::image_of(problem), &result = problem.result();
    const double blocks = counted(tiles(product).element_count());

    // The cycles to load a row. The SMs share the L2 cache's speed.
    const double usual = 1.5 + 1.5 * std::min(blocks / counted(gpu.multiprocessors), 1.0);
    const auto row = [&](const TensorRef& tensor, double across_sectors) {
      return pitch_bytes(tensor) % sector_bytes != 0
                 ? across_sectors
                 : usual * (pitch_bytes(tensor) % TensorMap::row_bytes != 0 ? 1.28 : 1);
    };
    const double loading =
        product.by_pixels() ? counted(rows) * row(problem.y, 8) + counted(columns) * row(image, 8)
                            : counted(rows) * row(image, 7) +
                                  counted(columns) * row(problem.w, product.steps() < 4 ? 40 : 9);
    const double area = counted(rows * columns);
    const double step = std::max(product.grouped ? 0 : area / 25, loading) +
                        (product.by_pixels() ? counted(rows + columns) / 3 : 0);

    const bool is_last =
        has_channels_innermost(result.layout).value_or(true) || (splits > 1 && product.by_pixels());
    const bool in_sectors =
        product.columns * Integer(splits > 1 ? 4 : size_of(result.type)) % sector_bytes == 0;
    const double per_result = is_last               ? (in_sectors ? 0.12 : 0.55)
                              : product.by_pixels() ? 0.9
                                                    : 0.21;
    const double results = counted(result.layout.element_count());
    const double storing =
        staged ? area / 14.5 : (area + results * counted(splits) / blocks) * per_result;
    const double filling =
        2300 / std::ceil(blocks / counted(gpu.multiprocessors));  // The ring, once.
    return {problem.bytes() + (splits > 1 ? 4 * counted(splits) * results : 0), blocks,
            filling + counted(divide_up(product.steps(), splits)) * step + storing, /*waits=*/0};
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
  if (product.by_pixels()) return call.tensor_map("factor", {rows_of(problem.y), pixels});
  const bool across = product.across().right;
  const std::int64_t inner = across ? product.columns : product.channels;
  const std::int64_t pitch = pitch_of(problem.w) * product.merged_taps;
  const Layout filter =
      Layout::strided({across ? product.channels : product.columns, product.taps(), inner},
                      {product.taps() * pitch, pitch, 1});
  call.tensor_map("factor", {problem.w.as(filter), across ? product.terms() : tiling.columns});
}

/// Declares the result and the epilogue.
inline void add_large_result(KernelCall& call, const ConvolutionPass& problem,
                             const LargeProduct& product, const LargeTiling& tiling) {
  const TensorRef& result = problem.result();
  const bool staged = tiling.splits == 1 && has_staged_result(problem);
  Epilogue then = problem.epilogue;
  std::optional<TensorRef> residual, bias;
  if (staged) {
    const auto matrix = [&](const TensorRef& tensor) {
      return tensor.as({product.rows, product.columns});
    };
    std::swap(residual, then.residual);
    std::swap(bias, then.bias);
    if (std::exchange(then.accumulates, false)) residual = result;
    call.tensor_map("result", {matrix(result), /*rows=*/16});  // Each warp stores its own.
    if (residual) call.tensor_map("residual", {matrix(*residual), tiling.rows});
    if (bias) call.tensor("bias", *bias);
  } else {
    add_image(call, "result", result);
    call.index_argument("split_stride", result.layout.span());
    call.widen_index_for(tiling.splits * result.layout.span());
  }
  const std::int64_t run = std::min<std::int64_t>(2, widest_run(result, 1));
  call.define(message("#define STAGED ", staged ? 1 : 0, "\n#define RESIDUAL ", residual ? 1 : 0,
                      "\n#define BIAS ", bias ? 1 : 0, "\nconstexpr int RUN = ", run,
                      ";\nusing Real = float;\nusing Out = ", result.type, ';'));
  define_finish(call, then, result, {1, run});
}

/// For a pass that `is_sm90_convolution`, whose sources lie `in_aligned_rows`. With several splits,
/// the result is the first of as many float tensors, one after the other, and has no epilogue.
inline KernelCall sm90_convolution_kernel(const ConvolutionPass& problem,
                                          const LargeTiling& tiling) {
  const LargeProduct product(problem);
  KernelCall call("large_convolution", sm90_convolution_source);
  use_hopper(call, product.type, tiling.columns, product.across());
  add_large_factors(call, problem, product, tiling);
  add_large_result(call, problem, product, tiling);
  constexpr std::int64_t part_of_l2 = 1 << 22;
  call.tensor("weights", *problem.sources()[problem.pass == Pass::backward_data ? 0 : 1]);
  call.index_argument("prefetched",
                      product.by_pixels() ? 0 : std::min(problem.w.layout.span(), part_of_l2));

  const Window& window = product.window;
  call.constant("POINTWISE", product.pointwise ? 1 : 0);
  call.constant("GROUP", product.grouped ? product.channels : 0);
  call.constant("DATA_GRADIENT", product.pass == Pass::backward_data ? 1 : 0);
  call.constant("FILTER_GRADIENT", product.by_pixels() ? 1 : 0);
  call.index_arguments("stride", collect(window, &WindowAxis::stride));
  call.index_arguments("dilation", collect(window, &WindowAxis::dilation));
  call.index_arguments("before", collect(window, &WindowAxis::before));
  call.divisors("window", collect(window, &WindowAxis::size));
  call.divisors("outputs", {problem.y.shape()[0], window[0].output, window[1].output});
  const Shape result = lifted(problem.result().layout, max_spatial_rank).shape();
  call.divisors("pixels", {result[0], result[2], result[3], result[4]});
  call.divisors("step_extent",
                {window[0].size, window[1].size, divide_up(product.channels, product.terms())});
  call.index_argument("first_tap", product.flips ? product.taps() - 1 : 0);
  call.index_argument("tap_step", product.flips ? -1 : 1);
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
  call.set_blocks(tiles.element_count());
  call.make_persistent(slots * slot);
  call.await_by_itself();
  return call;
}

}  // namespace safednn::detail
