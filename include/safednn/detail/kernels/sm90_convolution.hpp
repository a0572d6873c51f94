#pragma once

// A forward convolution on Hopper, as a product of (pixels, terms) and (terms, filters) whose left
// side the TMA gathers. It needs none of NVIDIA's libraries, and so starts at once.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <gsl/assert>

#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/detail/kernels/sm90.hpp"

namespace safednn::detail {

/// A block takes tile after tile of PIXELS by COLUMNS results. Its last warp fills a ring of slots,
/// and the others empty it. A tile passes through one slot for each 64 terms, and then through the
/// slots in which its residual arrives and its results leave. So the next tile loads meanwhile.
inline constexpr const char* sm90_convolution_source = R"cuda(
  constexpr int WARPS = PIXELS / 16, PANEL = PIXELS * 128, SLOT = PANEL + COLUMNS * 128;
  constexpr int PANELS = COLUMNS / 64;  // Of results. They go TOGETHER to a slot.
  constexpr int TOGETHER = SLOT >= PANELS * PANEL ? PANELS : 1;

  // The slots, and then a bias and two barriers for each.
  struct Ring {
    unsigned start, number = 0, phase = 0;

    unsigned slot() const { return start + number * SLOT; }
    unsigned bias() const { return start + SLOTS * SLOT + number * (COLUMNS * 2 + 16); }
    Barrier filled() const { return {bias() + COLUMNS * 2}; }
    Barrier emptied() const { return {filled().address + 8}; }
    void advance() {
      if (++number == SLOTS) number = 0, phase ^= 1;
    }
  };

  template <class Visit>
  void for_each_tile(const Arguments& a, Visit visit) {
    for (index i = blockIdx.x; i < index(a.count); i += gridDim.x) {
      const Position<2> tile(i, a.tiles);
      visit(int(tile.at[0]) * PIXELS, int(tile.at[1]) * COLUMNS);
    }
  }

  void fill(const Arguments& a, Ring ring) {
    const auto claim = [&](int bytes) {
      ring.emptied().wait(ring.phase ^ 1);
      ring.filled().arrive_announcing(bytes);
    };
    for_each_tile(a, [&](int top, int left) {
      const Position<3> pixel(top, a.outputs);
      const int h = pixel.at[1] * int(a.stride[0]) - int(a.before[0]);
      const int w = pixel.at[2] * int(a.stride[1]) - int(a.before[1]);
      int channel = 0, tap = 0, down = 0, across = 0;
#pragma unroll 1
      for (int step = 0; step < int(a.steps); ++step, ring.advance()) {
        claim(SLOT);
        if (POINTWISE)
          load_panel(ring.slot(), ring.filled(), a.x, channel, top);
        else
          load_windows(ring.slot(), ring.filled(), a.x, channel, w, h, pixel.at[0], across, down);
        load_panel(ring.slot() + PANEL, ring.filled(), a.w, channel, tap, left);
        if ((channel += 64) < int(a.channels)) continue;
        channel = 0, ++tap;
        if ((across += int(a.dilation[1])) >= int(a.reach)) across = 0, down += int(a.dilation[0]);
      }
#pragma unroll 1
      for (int first = 0; first < PANELS; first += TOGETHER, ring.advance()) {
        const int bias_bytes = min(COLUMNS, int(a.filters) - left) * 2;
        claim(BIAS * bias_bytes + RESIDUAL * TOGETHER * PANEL);
#if BIAS
        load_bytes(ring.bias(), ring.filled(), a.bias + left, bias_bytes);
#endif
#if RESIDUAL
#pragma unroll
        for (int i = 0; i < TOGETHER; ++i)
          load_panel(ring.slot() + i * PANEL, ring.filled(), a.residual, left + (first + i) * 64,
                     top);
#endif
      }
    });
  }

  void compute(const Arguments& a, Ring ring, int warp, int lane) {
    // A slot is given back a turn late, when the work that was started on it has ended.
    Barrier held{0};
    const auto give_back = [&] {
      held.arrive_if(lane == 0 && held.address != 0);
      held = {0};
    };
    for_each_tile(a, [&](int top, int left) {
      float sums[COLUMNS / 2] = {};
#pragma unroll 1
      for (int step = 0; step < int(a.steps); ++step, ring.advance()) {
        ring.filled().wait(ring.phase);
        start_product(sums, ring.slot() + warp / 4 * 64 * 128, ring.slot() + PANEL);
        await_products<1>(sums);
        await_stores<0>();
        give_back();
        held = ring.emptied();
      }
      await_products<0>(sums);
      give_back();

#pragma unroll
      for (int first = 0; first < PANELS; first += TOGETHER, ring.advance()) {
        ring.filled().wait(ring.phase);
        const unsigned rows = ring.slot() + warp * 16 * 128;
#pragma unroll
        for (int i = 0; i < TOGETHER * 4; ++i) {
          const unsigned square = word_in(rows + i / 4 * PANEL, lane % 16, i % 4 * 2 + lane / 16);
          Pack<T, 8> bias, residual;
          if (BIAS) bias = ldmatrix_x4<T>(ring.bias() + first * 128 + i * 32 + lane / 16 * 16);
          if (RESIDUAL) residual = ldmatrix_x4<T>(square);
          float values[8];
#pragma unroll
          for (int j = 0; j < 8; ++j) {
            float sum = sums[first * 32 + i * 8 + j];
            if (BIAS) sum += widen(bias[j & ~2]);  // Its rows are alike.
            if (RESIDUAL) sum += widen(residual[j]);
            values[j] = finish(sum);
          }
          store_square(square, values);
        }
        fence_async_proxy();
        __syncwarp();
        if (lane == 0) {
#pragma unroll
          for (int i = 0; i < TOGETHER; ++i)
            store_panel(rows + i * PANEL, a.y, left + (first + i) * 64, top + warp * 16);
          commit_stores();
        }
        __syncwarp();
        await_stores<1>();
        give_back();
        held = ring.emptied();
      }
    });
    await_stores<0>();
  }

  void kernel(const Arguments& a) {
    extern __shared__ __align__(1024) char memory[];
    const Ring ring{unsigned(__cvta_generic_to_shared(memory))};
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    if (threadIdx.x < SLOTS) {
      const Ring own{ring.start, threadIdx.x};
      own.filled().start(1);
      own.emptied().start(WARPS);
      fence_async_proxy();
    }
    if (warp == WARPS && lane == 0) {
      prefetch(a.x), prefetch(a.w), prefetch(a.y);
#if RESIDUAL
      prefetch(a.residual);
#endif
    }
    __syncthreads();

    // In a network, the filter is in no cache. The grid asks for it while the kernel before ends.
    if (warp < WARPS) {
#pragma unroll 1
      for (index i = (index(blockIdx.x) * WARPS * 32 + threadIdx.x) * 64; i < index(a.prefetched);
           i += gridDim.x * WARPS * 32 * 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(a.weights + i));
    }
    await_earlier_kernels();
    if (warp < WARPS)
      compute(a, ring, warp, lane);
    else if (is_elected())
      fill(a, ring);
  }
)cuda";

/// A pass as the kernel sees it, with its channels last. Its window has two axes, unless it is a
/// 3-D one, which the kernel does not take.
struct LargeProduct {
  bool pointwise;
  Window window;
  std::int64_t pixels, filters;
  std::int64_t channels;  ///< The terms of one tap, which are neighbours in memory.

  explicit LargeProduct(const ConvolutionPass& problem)
      : pointwise(is_pointwise(problem.geometry)),
        window(lifted(pointwise ? Window() : problem.geometry.window, 2)),
        pixels(problem.y.layout.element_count() / problem.y.shape()[1]),
        filters(problem.y.shape()[1]),
        channels(problem.x.shape()[1]) {
    // Without padding, a row of the window is one run of memory. As one tap, it fills panels
    // better: the pixels then overlap.
    WindowAxis& row = window[window.size() - 1];
    if (channels % TensorMap::row_elements != 0 && row.dilation == 1 && row.before == 0 &&
        row.overhang() <= 0) {
      channels *= row.size;
      row.input -= row.size - 1;
      row.size = 1;
    }
  }

  [[nodiscard]] std::int64_t taps() const { return window[0].size * window[1].size; }
  [[nodiscard]] std::int64_t steps() const {
    return taps() * divide_up(channels, TensorMap::row_elements);
  }

  /// Whether even the least tiles occupy only a quarter of a large GPU, for this many steps.
  [[nodiscard]] bool leaves_sms_idle_for(std::int64_t count) const {
    constexpr std::int64_t side = 64;
    return divide_up(pixels, side) * divide_up(filters, side) <= 32 && steps() >= count;
  }
};

/// How the result is shared out.
struct LargeTiling {
  std::int64_t pixels, filters;

  /// Small tiles occupy more SMs, and large ones load less for each product.
  [[nodiscard]] static LargeTiling best_for(const LargeProduct& product) {
    LargeTiling best{64, 64};
    for (const std::int64_t pixels : {64, 128, 192}) {
      for (const std::int64_t filters : {64, 128}) {
        const LargeTiling other{pixels, filters};
        if (other.cycles(product) < best.cycles(product)) best = other;
      }
    }
    return best;
  }

  [[nodiscard]] Shape tiles(const LargeProduct& product) const {
    return {divide_up(product.pixels, pixels), divide_up(product.filters, filters)};
  }

  /// Of one step's operands.
  [[nodiscard]] std::int64_t slot_bytes() const noexcept {
    return (pixels + filters) * TensorMap::row_bytes;
  }

 private:
  /// The longer of the busiest SM's arithmetic and the grid's loading. The rates are an H100's.
  [[nodiscard]] double cycles(const LargeProduct& product) const {
    constexpr double sms = 132, bytes_per_cycle = 48 * sms;
    constexpr double sums_per_cycle = 32, results_per_cycle = 16, between_tiles = 256;
    const auto count = static_cast<double>(tiles(product).element_count());
    const auto steps = static_cast<double>(product.steps());
    const auto area = static_cast<double>(pixels * filters);
    const double each = steps * area / sums_per_cycle + area / results_per_cycle + between_tiles;
    return std::max(std::ceil(count / sms) * each,
                    count * steps * static_cast<double>(slot_bytes()) / bytes_per_cycle);
  }
};

/// Whether the kernel takes a pass of these sizes, and is not far too slow for it.
inline bool is_sm90_convolution(const ConvolutionPass& problem) {
  const Shape& w = problem.w.shape();
  if (problem.pass != Pass::forward || !is_16_bit_float(problem.y.type) || w[0] % 8 != 0 ||
      w[1] % 8 != 0)
    return false;
  constexpr std::int64_t most = 1 << 30;  // Coordinates have 32 bits.
  constexpr std::int64_t too_long = 257;  // No sum is shared among blocks.
  constexpr std::int64_t most_terms = 1
                                      << 17;  // Each sum is a running one, whose rounding adds up.
  const LargeProduct product(problem);
  return product.window.size() == 2 && TensorMap::can_slide(product.window[0]) &&
         TensorMap::can_slide(product.window[1]) && !product.leaves_sms_idle_for(too_long) &&
         problem.terms() <= most_terms &&
         std::max({product.pixels, product.filters, problem.x.layout.element_count() / w[1]}) <=
             most;
}

/// Declares the tensors, of which the epilogue's may be missing.
inline void add_large_operands(KernelCall& call, const ConvolutionPass& problem,
                               const LargeProduct& product, const LargeTiling& tiling) {
  const auto matrix = [&](const TensorRef& tensor) {
    return tensor.as({product.pixels, tensor.shape()[1]});
  };
  if (product.pointwise) {
    call.tensor_map("x", {matrix(problem.x), tiling.pixels});
  } else {
    const Shape& x = problem.x.shape();
    const std::int64_t height = product.window[0].input, row = x[x.rank() - 1] * x[1];
    const Layout images = Layout::strided({x[0], height, product.window[1].input, product.channels},
                                          {height * row, row, x[1], 1});
    call.tensor_map("x", {problem.x.as(images), tiling.pixels, product.window});
  }
  call.tensor_map(
      "w", {problem.w.as({product.filters, product.taps(), product.channels}), tiling.filters});
  call.tensor_map("y", {matrix(problem.y), /*rows=*/16});  // Each warp stores its own.

  const Epilogue& then = problem.epilogue;
  if (then.residual) call.tensor_map("residual", {matrix(*then.residual), tiling.pixels});
  if (then.bias) call.tensor("bias", *then.bias);
  call.define(
      message("#define RESIDUAL ", then.residual ? 1 : 0, "\n#define BIAS ", then.bias ? 1 : 0));

  constexpr std::int64_t part_of_l2 = 1 << 22;
  call.tensor("weights", problem.w);
  call.index_argument("prefetched", std::min(problem.w.layout.element_count(), part_of_l2));
}

/// For a large convolution with one group and a filter that is not flipped. Its tensors have their
/// channels last, have no gaps, and are aligned to 16 bytes. To accumulate, make y the residual.
inline KernelCall sm90_convolution_kernel(const ConvolutionPass& problem) {
  Expects(!problem.epilogue.accumulates);
  const LargeProduct product(problem);
  const LargeTiling tiling = LargeTiling::best_for(product);
  KernelCall call("large_convolution", sm90_convolution_source);
  use_hopper(call, problem.y.type, tiling.filters);
  add_large_operands(call, problem, product, tiling);
  call.define(message("using T = ", problem.y.type, ";\nfloat finish(float sum) { return ",
                      activated(problem.epilogue.activation, "sum"), "; }"));

  const Window& window = product.window;
  call.constant("POINTWISE", product.pointwise ? 1 : 0);
  call.index_arguments("stride", collect(window, &WindowAxis::stride));
  call.index_arguments("dilation", collect(window, &WindowAxis::dilation));
  call.index_arguments("before", collect(window, &WindowAxis::before));
  call.index_argument("reach", window[1].reach());
  call.divisors("outputs", {problem.y.shape()[0], window[0].output, window[1].output});
  call.index_argument("channels", product.channels);
  call.index_argument("filters", product.filters);
  call.index_argument("steps", product.steps());

  // Over half of an SM's memory. Blocks that start early would otherwise crowd the first free SMs.
  constexpr std::int64_t shared_bytes = 227 << 10, most_slots = 8, barrier_bytes = 16;
  const std::int64_t slot = tiling.slot_bytes() + tiling.filters * 2 + barrier_bytes;
  const std::int64_t slots = std::min(most_slots, shared_bytes / slot);
  const Shape tiles = tiling.tiles(product);
  call.define(message("constexpr int PIXELS = ", tiling.pixels, ", SLOTS = ", slots, ';'));
  call.divisors("tiles", tiles.extents());
  call.index_argument("count", tiles.element_count());
  call.set_blocks(tiles.element_count());
  call.set_persistent_block({(tiling.pixels / 16 + 1) * 32, slots * slot});
  call.start_early();
  return call;
}

}  // namespace safednn::detail
