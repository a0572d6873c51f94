#pragma once

// The large tiles from Ampere on, for every GPU but Hopper: an implicit matrix product on `mma`,
// whose factors come by `cp.async`.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/architecture.hpp"
#include "safednn/detail/kernels/async_copy.hpp"
#include "safednn/detail/kernels/large_tiles.hpp"
#include "safednn/detail/kernels/sm80_convolution_source.hpp"
#include "safednn/detail/kernels/tensor_cores.hpp"

namespace safednn::detail {

/// Four warps share a tile.
struct Sm80Tiling : LargeTiling {
  static constexpr std::int64_t threads = 128, padding = 8;

  /// Every tiling with that many splits that `architecture` has room for, best first. The
  /// `hardware` runs it.
  [[nodiscard]] static std::vector<LargeTiling> all(const ConvolutionPass& problem,
                                                    std::int64_t splits, const Capacity& gpu,
                                                    int architecture, int hardware) {
    const LargeProduct product(problem);
    std::vector<LargeTiling> list;
    for (const LargeTiling& size :
         std::vector<LargeTiling>{{64, 64}, {128, 64}, {256, 64}, {64, 128}, {128, 128}}) {
      if (product.grouped && size.columns > 64) continue;
      Sm80Tiling one{{size.rows, size.columns, splits}};
      one.fit(divide_up(product.steps(), splits), architecture);
      one.microseconds = gpu.microseconds(one.effort(problem, product, hardware));
      list.push_back(one);
    }
    return fastest_first(std::move(list));
  }

  /// Groups need a warp to have all the columns.
  [[nodiscard]] std::int64_t warp_columns(bool grouped) const noexcept {
    return rows == 64 && columns == 64 && !grouped ? 32 : 64;
  }
  [[nodiscard]] std::int64_t warp_rows(bool grouped) const noexcept {
    return rows * columns / warp_columns(grouped) / (threads / 32);
  }

  /// The sums take the slots' place.
  [[nodiscard]] std::int64_t shared_bytes() const noexcept {
    return std::max(stages * slot_bytes(), rows * (columns + padding) * Integer(sizeof(float)));
  }

  /// As many as the registers allow.
  [[nodiscard]] std::int64_t most_resident() const noexcept {
    const std::int64_t sums = rows * columns / threads;
    return sums > 64 ? 2 : sums > 32 ? 3 : 4;
  }

 private:
  /// A second block on the SM comes before deep stages, since it multiplies while the first stores.
  void fit(std::int64_t steps, int architecture) {
    constexpr std::int64_t most_stages = 4, reserved = 1024;
    const auto fitting = [&] {
      return (shared_bytes_of(architecture) + reserved) / (shared_bytes() + reserved);
    };
    stages = 2;
    const std::int64_t wanted = std::clamp<std::int64_t>(fitting(), 1, 2);
    stages = std::clamp<std::int64_t>(steps / 2, 2, most_stages);
    while (stages > 2 && fitting() < wanted) --stages;
    resident = std::clamp<std::int64_t>(fitting(), 1, most_resident());
  }

  [[nodiscard]] Effort effort(const ConvolutionPass& problem, const LargeProduct& product,
                              int hardware) const {
    // Of 16-bit factors. Other GPUs' tensor cores have a quarter to a half of an A100's rate.
    const double products_per_cycle = hardware == 90 || hardware / 10 == 10 ? 1000
                                      : hardware == 80                      ? 900
                                                                            : 350;
    const double area = counted(rows * columns), sides = counted(rows + columns);
    const double terms =
        product.grouped ? 2 * counted(product.channels) : 16 * counted(product.quarters());
    const double step = std::hypot(area * terms / products_per_cycle, 3.1 * sides);
    const double steps = counted(divide_up(product.steps(), splits));
    const double run =
        counted(std::min<std::int64_t>(widest_run(problem.result(), product.column_axis()), 8));
    const double results = counted(problem.result().layout.element_count()) * counted(splits);
    return {problem.bytes() + (splits > 1 ? 4 * results : 0),
            counted(tiles(product).element_count()), 300 + steps * step + area * (0.09 + 0.3 / run),
            2 + area / 4096 + 0.5 * steps / counted(stages - 1), counted(resident)};
  }
};

/// Declares the two factors.
inline void add_sm80_factors(KernelCall& call, const ConvolutionPass& problem,
                             const LargeProduct& product) {
  const TensorRef& image = LargeProduct::image_of(problem);
  const std::int64_t pitch = pitch_of(image), row = image.shape()[image.shape().rank() - 1] * pitch;
  call.tensor("image", image);
  call.index_arguments("image_pitch", {product.window[0].input * row, row, pitch});
  call.index_arguments("inputs", collect(product.window, &WindowAxis::input));
  call.index_argument("pixel_count", product.pixels);
  call.tensor("factor", product.by_pixels() ? problem.y : problem.w);
  call.index_argument("factor_pitch",
                      product.is_transposed() ? problem.y.layout.strides()[1]
                      : product.by_pixels()
                          ? pitch_of(problem.y)
                          : problem.w.layout.strides()[1 - product.inner_filter_axis()]);
  call.index_argument("tap_pitch", FilterTaps(problem, product).pitch);
  call.define(message("constexpr bool LEFT_ACROSS = ", product.across().left,
                      ", RIGHT_ACROSS = ", product.across().right, ";\n#define BY_PIXELS ",
                      product.by_pixels() ? 1 : 0));
}

/// Declares the result and the epilogue.
inline void add_sm80_result(KernelCall& call, const ConvolutionPass& problem,
                            const LargeProduct& product, const LargeTiling& tiling,
                            const LargeByproducts& also) {
  const TensorRef& result = problem.result();
  const std::size_t axis = product.column_axis();
  const std::int64_t run = std::min(widest_run(result, axis), 16 / Integer(size_of(result.type)));
  add_image(call, "result", result);
  call.index_argument("split_stride", result.layout.span());
  call.widen_index_for(tiling.splits * result.layout.span());
  Epilogue then = problem.epilogue;
  if (also.kept) call.tensor("kept", *also.kept);
  if (also.kept && then.bias) {
    call.define("#define BIAS");
    call.tensor("bias", *std::exchange(then.bias, std::nullopt));
  }
  call.define(message(
      "using Real = float;\nusing Out = ", result.type, ";\nconstexpr int RUN = ", run,
      ", PITCH = ", tiling.columns + (run > 1 ? Sm80Tiling::padding : 1),
      ";\nconstexpr bool ALONG_ROWS = ", run == 1 && result.layout.strides()[axis] != 1, ';'));
  define_finish(call, then, result, {axis, run});
}

/// Takes what `sm90_convolution_kernel` does.
inline KernelCall sm80_convolution_kernel(const ConvolutionPass& problem, const LargeTiling& sizes,
                                          const LargeByproducts& also = {}) {
  const LargeProduct product(problem);
  const Sm80Tiling tiling{sizes};
  KernelCall call("sm80_convolution",
                  message(large_tiles_source, sm80_products_source, sm80_results_source));
  call.require(Gpus::from_ampere);
  use_tensor_cores(call, product.type);
  call.define(message(async_copy_source, panels_source, "using T = ", product.type,
                      ";\n#define SIXTEEN_BITS ", is_16_bit_float(product.type) ? 1 : 0,
                      "\nconstexpr int ROWS = ", tiling.rows, ", COLUMNS = ", tiling.columns,
                      ", WARP_ROWS = ", tiling.warp_rows(product.grouped), ", WARP_COLUMNS = ",
                      tiling.warp_columns(product.grouped), ", STAGES = ", tiling.stages, ';'));
  add_sm80_factors(call, problem, product);
  add_sm80_result(call, problem, product, tiling, also);
  call.set_threads(Sm80Tiling::threads);
  add_large_product(call, problem, product, tiling, also);
  call.shape_blocks({Sm80Tiling::threads, tiling.shared_bytes()});
  call.fit_blocks(static_cast<int>(tiling.most_resident()));
  return call;
}

}  // namespace safednn::detail
