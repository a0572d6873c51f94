#pragma once

// How `register_tile_kernel` shares a convolution out, and what that costs.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/convolution.hpp"

namespace safednn::detail {

/// Along it, result r takes tap t from the source (r * down - before + t * dilation) / up, if that
/// is whole. So a data gradient is a convolution of `y`, spread out by the stride, with the filter
/// flipped.
struct SlidingAxis {
  std::int64_t results = 1, size = 1, down = 1, up = 1, dilation = 1, before = 0;

  /// Without a stride, results that lie a dilation apart share their sources as neighbours would.
  [[nodiscard]] std::int64_t spacing() const noexcept { return down * up == 1 ? dilation : 1; }
  [[nodiscard]] std::int64_t gap() const noexcept { return dilation / spacing(); }

  /// What puts a thread's first source on a multiple of `run`.
  [[nodiscard]] std::int64_t lead(std::int64_t run) const noexcept {
    return (-before % (up * run) + up * run) % (up * run);
  }
  [[nodiscard]] std::int64_t shift(std::int64_t run) const noexcept {
    return (-before - lead(run)) / up;
  }

  /// The sources from the first to the last, for a `tile` of results and that many `taps`.
  [[nodiscard]] std::int64_t span(std::int64_t tile, std::int64_t taps,
                                  std::int64_t run = 1) const {
    return (lead(run) + (tile - 1) * down + (taps - 1) * gap()) / up + 1;
  }
  [[nodiscard]] std::int64_t tiles(std::int64_t tile) const {
    return divide_up(results, tile * spacing()) * spacing();
  }
};

/// One pass, as the kernel sees it. A filter's gradient slides as the forward pass does.
struct SlidingProblem {
  bool is_gradient;  ///< Of the filter.
  TensorRef source;  ///< That the window slides over.
  TensorRef target;  ///< That has an element for each of its positions.
  std::array<SlidingAxis, 3> axes;

  /// Each result has a channel of its own. They then count as one group.
  bool depthwise;
  std::int64_t groups, filters, channels;  ///< The last two are those of one group.

  explicit SlidingProblem(const ConvolutionPass& pass)
      : is_gradient(pass.pass == Pass::backward_filter),
        source(lifted(pass.pass == Pass::backward_data ? pass.y : pass.x, max_spatial_rank)),
        target(lifted(pass.pass == Pass::backward_data ? pass.x : pass.y, max_spatial_rank)),
        depthwise(source.shape()[1] == pass.geometry.groups &&
                  target.shape()[1] == pass.geometry.groups),
        groups(depthwise ? 1 : pass.geometry.groups),
        filters(target.shape()[1] / groups),
        channels(source.shape()[1] / pass.geometry.groups) {
    const Window window = lifted(pass.geometry.window, max_spatial_rank);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const WindowAxis& axis = window[i];
      const std::int64_t dilation = axis.size > 1 ? axis.dilation : 1;
      axes.at(i) = pass.pass == Pass::backward_data
                       ? SlidingAxis{axis.input,  axis.size, 1,
                                     axis.stride, dilation,  axis.reach() - 1 - axis.before}
                       : SlidingAxis{axis.output, axis.size, axis.stride, 1, dilation, axis.before};
    }
  }

  [[nodiscard]] std::int64_t taps() const noexcept {
    return axes[0].size * axes[1].size * axes[2].size;
  }

  /// Whether neighbouring threads take neighbouring channels, and not neighbouring tiles.
  [[nodiscard]] bool along_channels() const {
    return target.shape()[1] > 1 && target.layout.strides()[1] == 1;
  }

  /// The most channels of a group in one access, or else the most neighbours in a row.
  [[nodiscard]] std::int64_t widest_lanes(const TensorRef& image, std::int64_t of_group) const {
    return std::min(widest_run(image, 1), lowest_bit(of_group));
  }
  [[nodiscard]] std::int64_t widest_neighbours(const TensorRef& image, std::int64_t step) const {
    return axes[2].spacing() > 1 ? 1 : std::min(widest_run(image, 4), lowest_bit(step));
  }

  /// Of 32 bits, in one sum.
  [[nodiscard]] std::int64_t words() const {
    return Integer(size_of(accumulator_of(source.type))) / 4;
  }
};

struct RegisterTiling {
  std::int64_t rows, columns;  ///< Of a thread's tile.
  std::int64_t filters;        ///< Of a thread.
  std::int64_t lanes;          ///< The source's channels in one access.
  std::int64_t block_packs;
  std::int64_t tap_rows, tap_columns;  ///< That a thread takes at a time.
  std::int64_t batch = 1;              ///< The source's rows that it loads at a time.
  std::int64_t parts = 1;              ///< Of a gradient's sums.
  double microseconds = 0;

  [[nodiscard]] std::string id() const {
    return message(rows, 'x', columns, 'x', filters, '_', lanes, '_', block_packs, '_', tap_rows,
                   'x', tap_columns, '_', batch);
  }
};

/// A tiling on a problem, and what follows from that.
class TiledProblem {
 public:
  static constexpr std::int64_t threads = 128;

  TiledProblem(const SlidingProblem& problem, const RegisterTiling& tiling) noexcept
      : of_(problem), by_(tiling) {}

  /// The source's channels in one step of a sum.
  [[nodiscard]] std::int64_t at_once() const noexcept { return of_.depthwise ? 1 : by_.lanes; }
  [[nodiscard]] std::int64_t neighbours() const {
    const SlidingAxis& row = of_.axes[2];
    const std::int64_t between_chunks =
        by_.tap_columns < row.size ? by_.tap_columns * row.gap() / row.up : 0;
    return by_.lanes > 1 ? 1
                         : of_.widest_neighbours(of_.source,
                                                 by_.columns * row.down / row.up | between_chunks);
  }

  /// How the target is reached.
  [[nodiscard]] Run run() const {
    const std::int64_t lanes = std::min(by_.filters, of_.widest_lanes(of_.target, of_.filters));
    return lanes > 1 ? Run{1, lanes} : Run{4, of_.widest_neighbours(of_.target, by_.columns)};
  }

  [[nodiscard]] std::int64_t row_span() const { return of_.axes[1].span(by_.rows, by_.tap_rows); }
  [[nodiscard]] std::int64_t column_span() const {
    return of_.axes[2].span(by_.columns, by_.tap_columns, neighbours());
  }

  [[nodiscard]] std::array<std::int64_t, 3> pack_extent() const {
    return {of_.groups, divide_up(of_.filters, by_.filters),
            of_.is_gradient ? of_.channels / at_once() : 1};
  }
  [[nodiscard]] std::array<std::int64_t, 4> tile_extent() const {
    return {of_.target.shape()[0], of_.axes[0].results, of_.axes[1].tiles(by_.rows),
            of_.axes[2].tiles(by_.columns)};
  }

  /// The pieces of the window, which are the steps of a thread or, for a gradient, other blocks.
  [[nodiscard]] std::array<std::int64_t, 3> chunk_extent() const {
    return {of_.axes[0].size, divide_up(of_.axes[1].size, by_.tap_rows),
            divide_up(of_.axes[2].size, by_.tap_columns)};
  }

  [[nodiscard]] std::int64_t packs() const { return product(pack_extent()); }
  [[nodiscard]] std::int64_t tiles() const { return product(tile_extent()); }
  [[nodiscard]] std::int64_t chunks() const { return product(chunk_extent()); }
  [[nodiscard]] std::int64_t slots() const { return threads / by_.block_packs; }

  /// The threads that add one sum of a gradient up over the slots.
  [[nodiscard]] std::int64_t helpers() const { return slots() >= 32 ? 8 : 1; }

  /// The blocks along the tiles, and along the packs.
  [[nodiscard]] std::array<std::int64_t, 2> block_extent() const {
    return {of_.is_gradient ? by_.parts * chunks() : divide_up(tiles(), slots()),
            divide_up(packs(), by_.block_packs)};
  }
  [[nodiscard]] std::int64_t blocks() const { return product(block_extent()); }

  /// The source's channels whose weights are in shared memory at a time. 0 if none fit.
  [[nodiscard]] std::int64_t staged() const {
    const auto fitting = [&](std::int64_t bytes) {
      const std::int64_t of_pack = bytes / 4 / of_.words() / by_.block_packs - 4;
      return std::max<std::int64_t>(of_pack, 0) / (by_.filters * of_.taps() * at_once()) *
             at_once();
    };
    const std::int64_t most = std::max(fitting(16 << 10), std::min(at_once(), fitting(48 << 10)));
    return most == 0 ? 0
                     : round_up(divide_up(of_.channels, divide_up(of_.channels, most)), at_once());
  }

  /// From one pack's weights to the next. An odd number of accesses keeps them in different banks.
  [[nodiscard]] std::int64_t pitch() const {
    const std::int64_t access = std::min(by_.filters, 4 / of_.words());
    return (staged() * of_.taps() * by_.filters / access | 1) * access;
  }

  [[nodiscard]] std::int64_t sums() const {
    return by_.filters *
           (of_.is_gradient ? at_once() * by_.tap_rows * by_.tap_columns : by_.rows * by_.columns);
  }

  [[nodiscard]] std::int64_t registers() const {
    const std::int64_t row =
        (by_.columns * of_.axes[2].down / of_.axes[2].up + (by_.tap_columns - 1) / of_.axes[2].up) *
        by_.lanes;
    const std::int64_t stored = divide_up(row * Integer(size_of(of_.source.type)), std::int64_t{4});
    if (of_.is_gradient)
      return 32 + of_.words() * (sums() + by_.rows * by_.columns * by_.filters + row) + stored;
    return 24 + of_.words() * (sums() + row + by_.filters) +
           stored * by_.batch * (steps() > 1 ? 2 : 1);
  }

  /// Of a thread: batches of rows, or for a gradient tiles.
  [[nodiscard]] std::int64_t steps() const {
    if (of_.is_gradient) return divide_up(tiles(), by_.parts * slots());
    return of_.channels / at_once() * chunks() * (row_span() / by_.batch);
  }

  /// That the compiler writes out.
  [[nodiscard]] std::int64_t unrolled_products() const {
    return by_.rows * by_.columns * by_.filters * at_once() * by_.tap_columns / of_.axes[2].up *
           (of_.is_gradient || by_.batch > 1 ? divide_up(by_.tap_rows, of_.axes[1].up) : 1);
  }

  /// The factors are fitted, as docs/routes.md tells.
  [[nodiscard]] Effort effort(double bytes) const {
    const SlidingAxis &down = of_.axes[1], &across = of_.axes[2];
    const std::int64_t stored = run().count, loaded = by_.lanes * neighbours();
    const double pieces = counted(of_.is_gradient ? steps() : of_.channels / at_once() * chunks());
    const double results = counted(by_.rows * by_.columns * by_.filters);
    const double taps =
        pieces * counted(at_once() * by_.tap_rows * by_.tap_columns) / counted(down.up);
    const double products =
        results * taps / counted(across.up) * counted(of_.words() * of_.words());
    const double loads = pieces * counted(row_span() * divide_up(column_span(), neighbours()));
    const double accesses =
        (of_.is_gradient ? pieces : 1) * results / counted(stored);  // Of the target.
    const double widened =
        is_16_bit_float(of_.source.type) ? loads * counted(loaded) + accesses * counted(stored) : 0;
    const auto of_source = [&](double unit) {
      return loads * touched(loaded, counted(by_.columns * across.down) / counted(across.up), unit,
                             !of_.depthwise && !of_.is_gradient);
    };
    const auto of_target = [&](double unit) {
      return accesses * touched(stored, counted(by_.columns), unit, false);
    };
    const auto with = [&](double instructions, double traffic, double waits) {
      return Effort{bytes, counted(blocks()), std::hypot(instructions, traffic), waits,
                    std::clamp(470 / counted(registers()), 2.0, 16.0)};
    };
    const double each = counted(steps());
    if (of_.is_gradient) {
      const double rounds = counted(divide_up(sums() * helpers() * by_.block_packs, threads));
      const double instructions = 1.7 * products + 10 * (loads + accesses) + 0.26 * widened +
                                  8.2 * counted(sums()) + 190 * rounds + 29 * each + 130;
      return with(instructions, 2.1 * of_source(128) + 0.2 * of_source(32) + 1.6 * of_target(32),
                  2.1 + 0.075 * each + 0.0015 * instructions + 0.18 * rounds);
    }
    const double staging = counted(by_.filters * of_.channels * of_.taps()) / counted(slots());
    const double weights =
        taps * counted(by_.rows * (of_.along_channels() ? by_.filters
                                                        : divide_up<std::int64_t>(by_.filters, 4)));
    const double instructions = 1.3 * products + 4.5 * loads + 3 * accesses + 0.21 * widened +
                                54 * staging + 70 * each + 57;
    return with(instructions,
                1.8 * of_source(128) + 13 * of_target(128) + 0.86 * of_target(32) + 2.2 * weights,
                0.66 + 0.3 * each + 0.0014 * instructions + 0.071 * staging);
  }

 private:
  /// The lines or sectors, of `unit` bytes, that a warp's access touches. Each thread takes a `run`
  /// of elements, and tiles lie `step` pixels apart. The packs of a group may `share` theirs.
  [[nodiscard]] double touched(std::int64_t run, double step, double unit, bool share) const {
    const double element = counted(Integer(size_of(of_.source.type))) / unit;
    if (of_.along_channels()) {
      const std::int64_t packs = std::min<std::int64_t>(by_.block_packs, 32);
      const std::int64_t distinct = share ? divide_up(packs, pack_extent()[1]) : packs;
      return 32 / counted(packs) * std::ceil(counted(distinct * run) * element);
    }
    const double tiles = counted(std::min<std::int64_t>(slots(), 32));
    const double rows = unit > 32 ? tiles / counted(of_.axes[2].tiles(by_.columns)) / 2 : 0;
    const double apart = step * counted(std::max<std::int64_t>(of_.source.layout.strides()[4], 1));
    return (share ? 1 : 32 / tiles) *
           std::min(tiles, std::max(1.0, tiles * apart * element) + rows);
  }

  template <std::size_t Size>
  static std::int64_t product(const std::array<std::int64_t, Size>& extents) {
    std::int64_t all = 1;
    for (const std::int64_t extent : extents) all *= extent;
    return all;
  }

  const SlidingProblem& of_;
  const RegisterTiling& by_;
};

/// Lists the tilings that the kernel can run a pass with.
class RegisterTiler {
 public:
  /// Best first. A gradient has as many parts as fill the GPU, up to `most_parts`.
  [[nodiscard]] static std::vector<RegisterTiling> all(const ConvolutionPass& pass,
                                                       const Capacity& gpu,
                                                       std::int64_t most_parts = 1) {
    constexpr std::int64_t long_chunk = 32, short_chunk = 8;  // Of a row of the window.
    RegisterTiler tiler(pass, gpu, most_parts);
    const SlidingProblem& problem = tiler.problem_;
    const std::int64_t most_filters =
        problem.depthwise ? std::min(problem.widest_lanes(problem.source, problem.filters),
                                     problem.widest_lanes(problem.target, problem.filters))
                          : power_of_two_for(problem.filters, 16);
    const std::int64_t most_lanes = problem.widest_lanes(problem.source, problem.channels);
    for (std::int64_t filters = most_filters; filters >= 1; filters /= 2) {
      for (std::int64_t lanes = most_lanes; lanes >= (problem.is_gradient ? 1 : most_lanes);
           lanes /= 2) {
        const std::int64_t width = problem.axes[2].size, up = problem.axes[2].up;
        const std::int64_t own_lanes = problem.depthwise ? filters : lanes;
        tiler.add_tiles(filters, own_lanes, std::min(width, long_chunk * up));
        if (width > 2 * short_chunk * up) tiler.add_tiles(filters, own_lanes, short_chunk * up);
      }
    }
    return fastest_first(std::move(tiler.found_));
  }

 private:
  RegisterTiler(const ConvolutionPass& pass, const Capacity& gpu, std::int64_t most_parts)
      : problem_(pass), bytes_(pass.bytes()), gpu_(gpu), most_parts_(most_parts) {}

  /// Up to the first that covers the axis.
  static std::vector<std::int64_t> tiles_for(const SlidingAxis& axis, std::int64_t most) {
    std::vector<std::int64_t> sizes;
    for (const std::int64_t size : {1, 2, 4, 7, 8, 16}) {
      if (size > most || (size == 7 && axis.results % 7 != 0)) continue;
      sizes.push_back(size * axis.up);
      if (sizes.back() * axis.spacing() >= axis.results) break;
    }
    return sizes;
  }

  void add_tiles(std::int64_t filters, std::int64_t lanes, std::int64_t tap_columns) {
    constexpr std::int64_t most_gradients = 100;
    const SlidingAxis &down = problem_.axes[1], &across = problem_.axes[2];
    RegisterTiling tiling{1, 1, filters, lanes, 1, down.size, tap_columns};
    if (problem_.is_gradient) {
      const std::int64_t taps =
          most_gradients / (problem_.words() * filters * (problem_.depthwise ? 1 : lanes));
      if (taps < tiling.tap_columns) return;
      tiling.tap_rows = divide_up(down.size, divide_up(down.size, taps / tiling.tap_columns));
    }
    for (const std::int64_t rows : tiles_for(down, 7)) {
      for (const std::int64_t columns : tiles_for(across, 16)) {
        tiling.rows = rows;
        tiling.columns = columns;
        tiling.batch = 1;
        add_blocks(tiling);
        tiling.batch = TiledProblem(problem_, tiling).row_span();
        if (!problem_.is_gradient && tiling.batch > 1) add_blocks(tiling);
      }
    }
  }

  void add_blocks(RegisterTiling tiling) {
    constexpr std::int64_t most_registers = 224, longest_span = 256, most_unrolled = 3200,
                           longest_sum = 1 << 16;
    const TiledProblem tiled(problem_, tiling);
    if (std::max(tiled.row_span(), tiled.column_span()) > longest_span ||
        tiled.registers() > most_registers || tiled.unrolled_products() > most_unrolled)
      return;
    const std::int64_t packs = tiled.packs();
    for (std::int64_t most = 1; most < 2 * packs && most <= TiledProblem::threads; most *= 2) {
      tiling.block_packs = divide_up(packs, divide_up(packs, most));
      tiling.parts = 1;
      if (problem_.is_gradient) {
        const std::int64_t room =
            gpu_.multiprocessors * std::clamp<std::int64_t>(512 / tiled.registers(), 1, 6);
        const std::int64_t steps = tiled.steps(), area = tiling.rows * tiling.columns;
        const std::int64_t wanted =
            std::max(room / tiled.blocks(), divide_up(steps * area, longest_sum));
        tiling.parts =
            divide_up(steps, divide_up(steps, std::clamp<std::int64_t>(wanted, 1, most_parts_)));
        if (tiled.steps() * area > 2 * longest_sum) continue;
      } else if (tiled.staged() == 0 || problem_.channels * problem_.taps() > longest_sum) {
        continue;
      }
      tiling.microseconds = gpu_.microseconds(tiled.effort(bytes_));
      found_.push_back(tiling);
    }
  }

  SlidingProblem problem_;
  double bytes_;
  const Capacity& gpu_;
  std::int64_t most_parts_;
  std::vector<RegisterTiling> found_;
};

}  // namespace safednn::detail
