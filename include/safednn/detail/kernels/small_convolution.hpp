#pragma once

// A forward convolution on tensor cores for few pixels, where the time goes to waiting for memory
// and cuDNN's tiles leave most of the GPU idle.

#include <algorithm>
#include <cstdint>
#include <gsl/assert>
#include <string>
#include <vector>

#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/detail/kernels/tensor_cores.hpp"

namespace safednn::detail {

/// PARTS warps share the sum for a tile of pixels and filters. Operands go from memory straight to
/// registers, in words of 8 channels: any order of the terms will do, if both sides have it.
inline constexpr const char* small_convolution_source = R"cuda(
  constexpr int ROWS = PIXELS / 8, COLUMNS = FILTERS / 4;  // The sums that a thread has.
  constexpr int WORDS = TAPS * TAP_WORDS;
  constexpr int STEPS = (WORDS + 4 * PARTS - 1) / (4 * PARTS), DEPTH = STEPS < 4 ? STEPS : 4;
  using Word = Pack<unsigned, 4>;

  // Zeros otherwise, and without a branch, which would keep later loads from starting.
  Word load_if(unsigned wanted, const Word* from) {
    Word word{};
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(word.lane[0]), "+r"(word.lane[1]), "+r"(word.lane[2]), "+r"(word.lane[3])
        : "l"(from), "r"(wanted)
        : "memory");
    return word;
  }

  // A set of taps has a bit for each place along each axis.
  constexpr index FIRST_BIT[] = {0, SIZE[0], SIZE[0] + SIZE[1]};

  struct Pixel {
    index corner = 0;     // Where its window starts, in words.
    unsigned inside = 0;  // The taps that land in the input.

    Pixel() = default;
    Pixel(const Arguments& a, index number) {
      const Place place = place_of(a, number);
      corner = place.at[N];
#pragma unroll
      for (int axis = TRIVIAL_AXES; axis < 3; ++axis) {
        const index first = place.at[SPATIAL + axis] * STRIDE[axis] - index(a.before[axis]);
        corner = corner * index(a.inputs[axis]) + first;
#pragma unroll
        for (int tap = 0; tap < SIZE[axis]; ++tap) {
          const index at = first + tap * DILATION[axis];
          inside |= unsigned((at >= 0) & (at < index(a.inputs[axis]))) << (FIRST_BIT[axis] + tap);
        }
      }
      corner *= TAP_WORDS;
    }
  };

  // Where one word of a filter meets the input.
  struct Term {
    index offset = 0;  // From a corner.
    unsigned tap = 0;

    Term(const Arguments& a, unsigned word) {
      const unsigned number = word / unsigned(TAP_WORDS);
      const unsigned places[] = {number / unsigned(SIZE[1] * SIZE[2]),
                                 number / unsigned(SIZE[2]) % unsigned(SIZE[1]),
                                 number % unsigned(SIZE[2])};
#pragma unroll
      for (int axis = TRIVIAL_AXES; axis < 3; ++axis) {
        offset = offset * index(a.inputs[axis]) + index(places[axis]) * DILATION[axis];
        tap |= 1u << (FIRST_BIT[axis] + places[axis]);
      }
      offset = offset * TAP_WORDS + index(word % unsigned(TAP_WORDS));
    }
  };

  void kernel(const Arguments& a) {
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x % THREADS / 32,
                   part = warp % unsigned(PARTS);
    const Position<2> tile(index(blockIdx.x) * (THREADS / 32 / PARTS) + warp / unsigned(PARTS),
                           a.tiles);
    const index filters = a.filters, count = a.count;
    const index top = tile.at[0] * PIXELS + lane / 4,
                left = tile.at[1] * FILTERS + lane % 4 * COLUMNS;

    // In a network, the filter is in no cache. The grid asks for all of it at once.
#pragma unroll 1
    for (index i = (index(blockIdx.x) * THREADS + threadIdx.x) * 4; i < filters * WORDS;
         i += gridDim.x * THREADS * 4)
      asm volatile("prefetch.global.L2 [%0];" ::"l"((const Word*)a.w + i));

    // What lies past the end repeats the last. The filters are dealt out so that a thread's sums
    // are neighbours.
    const Word* weights[FILTERS / 8];
#pragma unroll
    for (int c = 0; c < FILTERS / 8; ++c) {
      const index filter = tile.at[1] * FILTERS + lane / 8 * COLUMNS + c * 2 + lane / 4 % 2;
      weights[c] = (const Word*)a.w + (min(filter, filters - 1) * WORDS + part * 4 + lane % 4);
    }
    Pixel pixels[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const index number = min(top + r * 8, count - 1);
      if (POINTWISE)
        pixels[r].corner = number * TAP_WORDS;
      else
        pixels[r] = Pixel(a, number);
    }

    // The operands of DEPTH steps are on their way at a time.
    Word x[DEPTH][ROWS], w[DEPTH][FILTERS / 8];
    const auto fetch = [&](int step) {
      const unsigned word = (step * PARTS + part) * 4 + lane % 4;
      const bool exists = word < WORDS;
      const Term term(a, exists ? word : 0);
#pragma unroll
      for (int c = 0; c < FILTERS / 8; ++c)
        w[step % DEPTH][c] = exists ? weights[c][step * PARTS * 4] : Word{};
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        const bool inside = POINTWISE || (term.tap & ~pixels[r].inside) == 0;
        x[step % DEPTH][r] =
            load_if(exists & inside, (const Word*)a.x + (pixels[r].corner + term.offset));
      }
    };
#pragma unroll
    for (int step = 0; step < DEPTH; ++step) fetch(step);

    // A thread finishes every PARTS-th of its rows.
    constexpr int SHARE = (ROWS + PARTS - 1) / PARTS;
    const auto row_of = [&](int i) { return i * PARTS + part; };
    const auto finishes = [&](int i) {
      return (row_of(i) < ROWS) & (top + row_of(i) * 8 < count) & (left < filters);
    };
    const auto place_in = [&](T* tensor, int i) {
      return tensor + ((top + row_of(i) * 8) * filters + left);
    };
    Pack<T, COLUMNS> residual[SHARE] = {}, bias = {};
#ifdef RESIDUAL
#pragma unroll
    for (int i = 0; i < SHARE; ++i)
      if (finishes(i)) residual[i] = load<COLUMNS>(place_in(a.residual, i));
#endif
#ifdef BIAS
    if (part == 0 && left < filters) bias = load<COLUMNS>(a.bias + left);
#endif

    float sums[ROWS / 2][FILTERS / 8][4];
    const auto sum_at = [&](int r, int c) -> float& { return sums[r / 2][c / 2][r % 2 * 2 + c % 2]; };
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i)
      sum_at(i / COLUMNS, i % COLUMNS) = widen(bias[i % COLUMNS]);
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      const Word* const rows = x[step % DEPTH];
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
#pragma unroll
        for (int r = 0; r < ROWS; r += 2) {
          const unsigned terms[4] = {rows[r][i], rows[r + 1][i], rows[r][i + 1], rows[r + 1][i + 1]};
#pragma unroll
          for (int c = 0; c < FILTERS / 8; ++c)
            multiply_add(sums[r / 2][c], terms, w[step % DEPTH][c].lane + i);
        }
      }
      if (step + DEPTH < STEPS) fetch(step + DEPTH);
    }

    __shared__ Pack<float, 4> shares[THREADS / 32][ROWS][COLUMNS / 4][32];
    if constexpr (PARTS > 1) {
#pragma unroll
      for (int i = 0; i < ROWS * COLUMNS; i += 4) {
        const int r = i / COLUMNS, c = i % COLUMNS;
        shares[warp][r][c / 4][lane] = {sum_at(r, c), sum_at(r, c + 1), sum_at(r, c + 2),
                                        sum_at(r, c + 3)};
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < SHARE; ++i) {
      if (!finishes(i)) continue;
      float totals[COLUMNS];
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) {
        float& total = totals[c] = widen(residual[i][c]);
#pragma unroll
        for (int other = 0; other < PARTS; ++other)
          total += PARTS == 1 ? sum_at(i, c)
                              : shares[warp - part + other][row_of(i)][c / 4][lane][c % 4];
      }
      Place place = place_of(a, top + row_of(i) * 8);
      place.at[C] = left;
      finish(a, place, totals);
      Pack<T, COLUMNS> results;
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) results.lane[c] = narrow<T>(totals[c]);
      store(place_in(a.y, i), results);
    }
  }
)cuda";

/// How the result is shared out.
struct SmallTiling {
  static constexpr std::int64_t warps = block_threads / 32;

  /// The loop over them is unrolled, and a longer one takes seconds to compile.
  static constexpr std::int64_t most_terms_per_warp = 1024;

  std::int64_t pixels = 32;
  std::int64_t filters = 32;
  std::int64_t parts = 1;  ///< The warps that share the sum for one tile.
  double microseconds = 0;

  /// From the largest tiles with the fewest warps to each, to the smallest with the most. Before
  /// them all stands the first that occupies most of the GPU.
  [[nodiscard]] static std::vector<SmallTiling> all(const ConvolutionPass& problem,
                                                    const Capacity& gpu) {
    constexpr std::int64_t terms_per_step = 32;
    std::int64_t sharing = 1;
    while (sharing * most_terms_per_warp < problem.terms()) sharing *= 2;
    std::vector<SmallTiling> list{{32, 32, sharing}};
    while (sharing < warps && sharing * terms_per_step < problem.terms())
      list.push_back({32, 32, sharing *= 2});
    list.push_back({32, 16, sharing});
    list.push_back({16, 16, sharing});
    for (SmallTiling& one : list) one.microseconds = gpu.microseconds(one.effort(problem));

    const auto best = std::find_if(list.begin(), list.end() - 1, [&](const SmallTiling& one) {
      return 2 * one.tiles(problem).element_count() * one.parts > gpu.multiprocessors * warps;
    });
    std::rotate(list.begin(), best, best + 1);
    return list;
  }

  [[nodiscard]] std::string id() const { return message(pixels, 'x', filters, 'x', parts); }

  [[nodiscard]] Shape tiles(const ConvolutionPass& problem) const {
    const Shape& y = problem.y.shape();
    return {divide_up(y.element_count() / y[1], pixels), divide_up(y[1], filters)};
  }

  [[nodiscard]] std::int64_t blocks(const ConvolutionPass& problem) const {
    return divide_up(tiles(problem).element_count() * parts, warps);
  }

  /// Every operand goes from the L2 cache to the registers of the one warp that uses it.
  [[nodiscard]] Effort effort(const ConvolutionPass& problem) const {
    constexpr double bytes_per_cycle = 32, steps_per_wait = 4;
    const double steps = counted(divide_up(problem.terms(), 32 * parts));
    return {problem.bytes(), counted(blocks(problem)),
            warps * steps * counted(64 * (pixels + filters)) / bytes_per_cycle,
            1 + steps / steps_per_wait, /*resident=*/1};
  }
};

/// Whether the kernel takes a pass of these sizes, and may be the fastest for it.
inline bool is_small_convolution(const ConvolutionPass& problem) {
  constexpr double most_products = 1 << 29;  // cuDNN's larger tiles then fill the GPU.
  constexpr std::int64_t most_terms = SmallTiling::warps * SmallTiling::most_terms_per_warp;
  const Shape& w = problem.w.shape();
  std::int64_t bits = 0;
  auto padded_input = static_cast<double>(problem.x.shape()[0] * w[1]);
  for (const WindowAxis& axis : lifted(problem.geometry.window, max_spatial_rank)) {
    bits += axis.size;
    padded_input *=
        static_cast<double>(axis.before + axis.input + std::max<std::int64_t>(axis.overhang(), 0));
  }
  const double products =
      static_cast<double>(problem.y.layout.element_count()) * static_cast<double>(problem.terms());
  return problem.pass == Pass::forward && is_16_bit_float(problem.y.type) && w[0] % 8 == 0 &&
         w[1] % 8 == 0 && problem.terms() <= most_terms && bits <= 32 &&
         std::max(products, padded_input) <= most_products;
}

/// For a small convolution with one group and a filter that is not flipped. Its tensors have their
/// channels last, have no gaps, and are aligned to 16 bytes. To accumulate, make y the residual.
inline KernelCall small_convolution_kernel(const ConvolutionPass& problem,
                                           const SmallTiling& tiling) {
  Expects(!problem.epilogue.accumulates);
  const Shape& y = problem.y.shape();
  KernelCall call = window_kernel("small_convolution", small_convolution_source,
                                  problem.geometry.window, problem.y.type, y.with(1, 1), 1);
  use_tensor_cores(call, problem.y.type);
  if (problem.y.type != DataType::float16) call.require(Gpus::from_ampere);
  call.fit_blocks(1);
  call.constant("TAP_WORDS", problem.x.shape()[1] / 8);
  call.constant("POINTWISE", is_pointwise(problem.geometry) ? 1 : 0);
  call.index_argument("filters", y[1]);
  call.tensor("x", problem.x);
  call.tensor("w", problem.w);
  call.tensor("y", problem.y);

  const Epilogue& then = problem.epilogue;
  if (then.residual) {
    call.define("#define RESIDUAL");
    call.tensor("residual", *then.residual);
  }
  if (then.bias) {
    call.define("#define BIAS");
    call.tensor("bias", *then.bias);
  }

  define_finish(call, {false, {}, {}, then.activation, then.sequel}, problem.y,
                {1, tiling.filters / 4});
  call.constant("PIXELS", tiling.pixels);
  call.constant("FILTERS", tiling.filters);
  call.constant("PARTS", tiling.parts);
  call.divisors("tiles", tiling.tiles(problem).extents());
  call.set_blocks(tiling.blocks(problem));
  return call;
}

}  // namespace safednn::detail
