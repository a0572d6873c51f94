#pragma once

// The sizes of Hopper's large tiles, and what each is expected to take.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/large_tiles.hpp"

namespace safednn::detail {

struct Sm90Tiling : LargeTiling {
  /// Every tiling with that many splits, best first. Small tiles occupy more SMs, and large ones
  /// load less for each product.
  [[nodiscard]] static std::vector<LargeTiling> all(const ConvolutionPass& problem,
                                                    std::int64_t splits, const Capacity& gpu) {
    std::vector<LargeTiling> list{{64, 64},  {64, 128},  {128, 64},  {128, 128},
                                  {192, 64}, {192, 128}, {128, 192}, {128, 256}};
    const LargeProduct product(problem);
    if (product.grouped) list = {{64, 64}, {128, 64}, {192, 64}};
    if (product.across().left) list.insert(list.end(), {{64, 192}, {64, 256}});
    const bool staged = splits == 1 && has_staged_result(problem);
    for (LargeTiling& tiling : list) {
      tiling.splits = splits;
      tiling.microseconds =
          gpu.microseconds(Sm90Tiling{tiling}.effort(problem, product, staged, gpu));
    }
    return fastest_first(std::move(list));
  }

 private:
  /// The factors here and below are fitted, as docs/routes.md tells.
  [[nodiscard]] Effort effort(const ConvolutionPass& problem, const LargeProduct& product,
                              bool staged, const Capacity& gpu) const {
    const double blocks = counted(tiles(product).element_count());
    const double share = blocks / counted(gpu.multiprocessors), area = counted(rows * columns);
    const double multiplying = product.grouped ? 0 : counted(product.quarters()) * area / 100;
    const double step =
        std::max(multiplying, cycles_to_load(problem, product, share)) +
        (product.by_pixels() ? counted(rows + columns) / (product.is_transposed() ? 3 : 8) : 0);
    const double results = counted(problem.result().layout.element_count()) * counted(splits);
    const double storing =
        staged ? area / 14.5
               : (area + results / blocks) * cycles_to_store(problem.result(), product);
    const double filling = 2300 / std::ceil(share);  // The ring, once.
    return {problem.bytes() + (splits > 1 ? 4 * results : 0), blocks,
            filling + counted(divide_up(product.steps(), splits)) * step + storing, /*waits=*/0};
  }

  /// One step's panels, while that `share` of the SMs draws on the L2 cache.
  [[nodiscard]] double cycles_to_load(const ConvolutionPass& problem, const LargeProduct& product,
                                      double share) const {
    const double usual = 1.5 + 1.5 * std::min(share, 1.0);
    const auto row = [&](const TensorRef& tensor, double across_sectors) {
      const std::int64_t pitch = pitch_of(tensor) * Integer(size_of(tensor.type));
      if (pitch % sector_bytes != 0) return across_sectors;
      return usual * (pitch % TensorMap::row_bytes != 0 ? 1.28 : 1);
    };
    // A tap's last panel is slow if it ends within a sector.
    const bool is_ragged = product.channels * Integer(size_of(product.type)) % sector_bytes != 0;
    const double of_image =
        std::max(row(LargeProduct::image_of(problem), product.by_pixels() ? 8 : 7),
                 is_ragged ? 10 * counted(product.taps()) / counted(product.panels()) : 0);
    if (product.is_transposed()) return counted(rows) * of_image + counted(columns) * usual;
    if (product.by_pixels()) return counted(rows) * row(problem.y, 8) + counted(columns) * of_image;
    const double of_filter = row(problem.w, product.steps() < 4 ? 40 : 9) *
                             (product.across().right ? counted(product.quarters()) / 4 : 1);
    return counted(rows) * of_image + counted(columns) * of_filter;
  }

  /// One result, without the TMA. It is the less, the fuller the sectors that a warp writes.
  [[nodiscard]] double cycles_to_store(const TensorRef& result, const LargeProduct& product) const {
    const Integers& strides = result.layout.strides();
    const bool along_columns =
        (splits > 1 && product.by_pixels()) ||
        (product.is_transposed() ? strides[0] == 1
                                 : has_channels_innermost(result.layout).value_or(true));
    const bool along_rows = product.by_pixels() ? product.is_transposed() && strides[1] == 1
                                                : splits > 1 || strides[strides.size() - 1] == 1;
    if (!along_columns) return along_rows ? 0.21 : 0.9;
    const std::int64_t bytes = Integer(splits > 1 ? sizeof(float) : size_of(result.type));
    if (result.shape()[product.column_axis()] * bytes % sector_bytes != 0) return 0.55;
    return bytes == 2 ? 0.27 : 0.12;
  }
};

}  // namespace safednn::detail
