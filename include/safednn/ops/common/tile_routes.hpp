#pragma once

// The routes on the library's own tensor-core kernels, for convolutions and matrix products.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/sm80_convolution.hpp"
#include "safednn/detail/kernels/sm90_convolution.hpp"
#include "safednn/detail/kernels/small_convolution.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/common/image_format.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// The `RouteOption::kernel` of the routes that end in `large_tiles_kernel`.
inline constexpr const char* large_tiles = "large tiles";

/// Those of the kernel that suits the GPU, best first.
inline std::vector<LargeTiling> large_tilings(const ConvolutionPass& pass, std::int64_t splits,
                                              const Platform& on) {
  return on.architecture == 90
             ? Sm90Tiling::all(pass, splits, on.capacity)
             : Sm80Tiling::all(pass, splits, on.capacity, on.architecture, on.hardware);
}

inline KernelCall large_tiles_kernel(const ConvolutionPass& pass, const LargeTiling& tiling,
                                     const LargeByproducts& also = {}) {
  return tiling.stages > 0 ? sm80_convolution_kernel(pass, tiling, also)
                           : sm90_convolution_kernel(pass, tiling, also);
}

/// Whether every tensor has its channels last, in whole words of 16 bytes.
inline bool lies_in_tiles(const ConvolutionPass& pass) {
  const Epilogue& then = pass.epilogue;
  const std::int64_t word = 16 / Integer(size_of(pass.type()));
  return pass.w.shape()[0] % word == 0 && pass.w.shape()[1] % word == 0 &&
         !(then.bias && then.bias->alignment < default_alignment) &&
         ImageFormat(/*channels_last=*/true)
             .holds_all({pass.x, pass.w, pass.y, then.residual.value_or(pass.y)});
}

/// Tensor cores read whole words of 16 bytes. A long side that is none costs a copy, or a slow
/// kernel.
inline void hint_at_padding(CallDefinition& call, DataType type, std::int64_t count,
                            const char* what) {
  constexpr std::int64_t word = 8, worth_padding = 16;
  if (!is_16_bit_float(type) || count % word == 0 || count < worth_padding) return;
  call.add_hint(
      message("pad ", count, ' ', what, " to a multiple of ", word, ": ", round_up(count, word)));
}

/// Float tensors like a result, one after the other, which each get a part of its sums.
class PartialSums {
 public:
  PartialSums(Route& route, const Layout& each, DataType type, std::int64_t parts)
      : each_(each), all_(route.scratch(accumulator_of(type), stacked(each, parts))) {}

  [[nodiscard]] TensorRef first() const { return all_.as(each_); }

  [[nodiscard]] RowReduction total(const TensorRef& result, const Epilogue& then) const {
    const TensorRef wide = result.as(result.layout.unsqueezed(0));
    return RowReduction(all_.shape(), wide.shape())
        .input("partial", all_)
        .total("all", totals::sum, "partial")
        .finish(wide, "all.value", then, result, 0);
  }

 private:
  static Layout stacked(const Layout& each, std::int64_t parts) {
    Integers extents = each.shape().extents(), strides = each.strides();
    extents.insert(0, parts);
    strides.insert(0, each.span());
    return Layout::strided(Shape(extents), strides);
  }

  Layout each_;
  TensorRef all_;
};

/// Whether a copy of `source` would have its rows on sectors, where the TMA reads them often enough
/// to pay for that.
inline bool gains_by_sectors(const ConvolutionPass& pass, const TensorRef& source) {
  const LargeProduct product(pass);
  return product.merged_taps == 1 && !(product.is_transposed() && &source == &pass.y) &&
         source.shape()[1] * Integer(size_of(source.type)) % sector_bytes != 0 &&
         (&source == &pass.w || pass.terms() > pass.w.shape()[1]);
}

/// `pass` on sources that the large tiles can read, which are copies where they have to be, or
/// where it `repacks` and that gains.
inline ConvolutionPass staged_for_large_tiles(Route& route, const ConvolutionPass& pass,
                                              bool repacks) {
  require<Unsupported>(route.platform().architecture >= 80,
                       [] { return "needs the tensor cores of Ampere or a later GPU"; });
  require<Unsupported>(is_16_bit_float(pass.type()) || route.policy().allows_tf32(),
                       [] { return "uses TF32, which needs Policy().allow_tf32()"; });
  std::vector<KernelCall> copies;
  const auto staged = [&](const TensorRef* source) {
    const auto wanted = [&](std::int64_t bytes) {
      return LargeProduct(pass).layout_for(pass, *source, bytes);
    };
    if (Placement{wanted(word_bytes), default_alignment}.holds(*source) &&
        !(repacks && gains_by_sectors(pass, *source)))
      return source->as(wanted(word_bytes));
    const std::optional<std::int64_t> pitch = pitch_of_channels(*source, sector_bytes);
    if (pitch && source == &pass.x && pass.pass == Pass::forward)  // A part of a concatenation.
      return source->as(in_rows(source->shape(), 1, *pitch));
    const TensorRef copy = route.scratch(source->type, wanted(sector_bytes));
    copies.push_back(copy_kernel(*source, copy));
    return copy;
  };
  const TensorRef first = staged(pass.sources()[0]);
  const TensorRef second = staged(pass.sources()[1]);
  if (!copies.empty()) route.add(kernel_step("repack", side_by_side(copies)));
  return pass.on(first, second, pass.result());
}

inline void require_large_tiles(const ConvolutionPass& staged) {
  require<Unsupported>(suits_large_tiles(staged), [] {
    return "its kernel does not suit this window, these groups or these sizes";
  });
}

/// With a tally, each block keeps to one column of tiles. The best tiling decides how many share
/// one.
inline SharedStep tallying_tiles_step(const ConvolutionPass& pass, std::vector<LargeTiling> tilings,
                                      const Capacity& gpu, Tally& tally) {
  constexpr std::int64_t most_rows = 1 << 26;  // A lane's totals are running ones.
  const LargeProduct product(pass);
  const auto parts_of = [&](const LargeTiling& tiling) {
    const Shape tiles = tiling.tiles(product);
    return std::min(tiles[1], gpu.multiprocessors * tiling.resident / tiles[2]);
  };
  for (LargeTiling& tiling : tilings) {  // Some SMs may then be idle.
    const Shape tiles = tiling.tiles(product);
    const std::int64_t rounds = divide_up(tiles[1], std::max<std::int64_t>(parts_of(tiling), 1));
    tiling.microseconds *=
        counted(rounds) /
        counted(divide_up(tiles.element_count(), gpu.multiprocessors * tiling.resident));
  }
  tilings = fastest_first(std::move(tilings));
  const std::int64_t parts = parts_of(tilings[0]);
  if (parts == 0 || tilings[0].splits > 1 || !has_staged_result(pass) || product.rows > most_rows)
    return nullptr;
  tilings.erase(std::remove_if(tilings.begin(), tilings.end(),
                               [&](const LargeTiling& one) { return parts_of(one) != parts; }),
                tilings.end());
  tally.parts = tally.temporaries->take(DataType::float32,
                                        {tally.of_moments ? 3 : 1, parts, product.columns});
  return tiled_step(message(pass_name(pass.pass), ", with its totals"), pass.result(),
                    std::move(tilings),
                    [pass, totals = tally.parts](const LargeTiling& tiling, const Sequel& later) {
                      Expects(later.empty());  // The totals would be of values from before it.
                      return large_tiles_kernel(pass, tiling, {totals});
                    });
}

/// On Hopper, the result and its copy leave through one slot, which needs room for two panels.
inline SharedStep copying_tiles_step(const ConvolutionPass& pass, std::vector<LargeTiling> tilings,
                                     const ActivatedCopy& copy) {
  const Epilogue& then = pass.epilogue;
  ConvolutionPass onward = pass.on(*pass.sources()[0], *pass.sources()[1], copy.tensor);
  onward.epilogue.activation = copy.activation;
  if (then.accumulates || then.residual || !then.activation.is_identity() ||
      tilings[0].splits > 1 || !has_staged_result(pass) || !has_staged_result(onward))
    return nullptr;
  tilings.erase(std::remove_if(tilings.begin(), tilings.end(),
                               [](const LargeTiling& one) { return one.columns < one.rows; }),
                tilings.end());
  return tiled_step(
      message(pass_name(pass.pass), ", before and after its activation"), copy.tensor,
      std::move(tilings),
      [onward, kept = pass.result()](const LargeTiling& tiling, const Sequel& sequel) {
        return large_tiles_kernel(onward.followed_by(sequel), tiling, {std::nullopt, kept});
      });
}

inline SharedStep large_tiles_step(const ConvolutionPass& pass,
                                   const std::vector<LargeTiling>& tilings, const Capacity& gpu) {
  return tiled_step(pass_name(pass.pass), pass.result(), tilings,
                    [pass](const LargeTiling& tiling, const Sequel& sequel) {
                      return large_tiles_kernel(pass.followed_by(sequel), tiling);
                    },
                    {[pass, tilings, gpu](const Sequel& sequel, Tally& tally) {
                       return pass.result().shape()[1] == tally.channels
                                  ? tallying_tiles_step(pass.followed_by(sequel), tilings, gpu,
                                                        tally)
                                  : nullptr;
                     },
                     [pass, tilings](const ActivatedCopy& copy) {
                       return copying_tiles_step(pass, tilings, copy);
                     }});
}

inline void add_whole_sums(Route& route, const ConvolutionPass& staged) {
  require_large_tiles(staged);
  require<Unsupported>(LargeProduct(staged).least_splits() == 1,
                       [] { return "it may lose terms of a sum this long"; });
  const Platform& on = route.platform();
  route.add(large_tiles_step(staged, large_tilings(staged, 1, on), on.capacity));
}

inline void convolve_in_large_tiles(Route& route, const ConvolutionPass& pass,
                                    bool repacks = false) {
  add_whole_sums(route, staged_for_large_tiles(route, pass, repacks));
}

/// For a result with too few tiles to fill the GPU. Several blocks share each sum, and a second
/// kernel adds their parts up.
inline void convolve_in_split_tiles(Route& route, const ConvolutionPass& given) {
  const ConvolutionPass pass = staged_for_large_tiles(route, given, /*repacks=*/true);
  require_large_tiles(pass);
  const LargeProduct product(pass);
  const Capacity& gpu = route.platform().capacity;
  std::vector<LargeTiling> best;
  for (const LargeTiling& whole : large_tilings(pass, 1, route.platform())) {
    const std::int64_t wanted =
        std::max({gpu.multiprocessors * std::min<std::int64_t>(whole.resident, 2) /
                      whole.tiles(product).element_count(),
                  product.least_splits(), std::int64_t{2}});
    const std::int64_t splits = divide_up(product.steps(), divide_up(product.steps(), wanted));
    std::vector<LargeTiling> tilings = large_tilings(pass, splits, route.platform());
    if (best.empty() || tilings[0].microseconds < best[0].microseconds) best = std::move(tilings);
  }
  const TensorRef& result = pass.result();
  const bool is_last = product.by_pixels() || has_channels_innermost(result.layout).value_or(true);
  const Layout each = is_last ? in_aligned_rows(result.shape(), DataType::float32,
                                                product.column_axis(), sizeof(float))
                              : result.shape();
  const PartialSums parts(route, each, result.type, best[0].splits);
  route.add(large_tiles_step(pass.alone().on(*pass.sources()[0], *pass.sources()[1], parts.first()),
                             best, gpu));
  write_row_reduction(route, parts.total(result, pass.epilogue));
}

inline void convolve_in_small_tiles(Route& route, ConvolutionPass pass) {
  if (std::exchange(pass.epilogue.accumulates, false)) pass.epilogue.residual = pass.y;
  route.add(tiled_step("forward", pass.y, SmallTiling::all(pass, route.platform().capacity),
                       [pass](const SmallTiling& tiling, const Sequel& sequel) {
                         return small_convolution_kernel(pass.followed_by(sequel), tiling);
                       }));
}

inline void add_tile_routes(CallDefinition& call, const ConvolutionPass& pass) {
  const bool as_given = lies_in_tiles(pass);
  if (suits_large_tiles(pass)) {
    const bool copies = !as_given || LargeProduct(pass).needs_a_copy();
    const auto add = [&](const char* name, bool repacks) {
      call.route(name, [=](Route& route) { convolve_in_large_tiles(route, pass, repacks); })
          .kernel = large_tiles;
    };
    if (!copies) add("large tiles, no copy", /*repacks=*/false);
    if (copies || gains_by_sectors(pass, *pass.sources()[0]) ||
        gains_by_sectors(pass, *pass.sources()[1]))
      add("large tiles, repacked", /*repacks=*/true);
    constexpr std::int64_t worth_splitting = 4, small_result = 1 << 22;
    const LargeProduct product(pass);
    if (product.least_splits() > 1 || (!product.grouped && product.steps() >= worth_splitting &&
                                       pass.result().layout.element_count() <= small_result)) {
      call.route("large tiles, split sums",
                 [=](Route& route) { convolve_in_split_tiles(route, pass); })
          .kernel = large_tiles;
    }
  }
  if (as_given && pass.geometry.groups == 1 && !pass.geometry.flips_filter &&
      is_small_convolution(pass))
    call.route("small tiles", [=](Route& route) { convolve_in_small_tiles(route, pass); });
}

}  // namespace safednn::detail
