#pragma once

// Products of a few rows with large matrices. Each matrix is read once, which is then all that
// takes time. The weights pass through shared memory: loads into registers are limited by the L1
// cache, of which a neighbouring kernel may leave very little.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "safednn/detail/kernels/async_copy.hpp"
#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/kernels/tensor_cores.hpp"

namespace safednn::detail {

/// A tile is 8 pairs of weight rows. A block stays on its SM and takes one after another, with the
/// terms shared out among its warps. Four lanes have a pair.
inline constexpr const char* few_rows_source = R"cuda(
  constexpr int WORD = 16 / sizeof(T), WARPS = THREADS / 32;
  constexpr int RUN = 16 * WORD, BATCH = WARPS * RUN;  // The terms of a warp, and of the block.
  using Word = Pack<T, WORD>;

  // A warp's run of the tile's first rows, of its second rows, and of `x` unless that is
  // normalised.
  struct alignas(128) Stage {
    Word words[STAGE_ROWS][16];

    Word& at(int row, int word) { return words[row][word ^ row % 2 * 4]; }
  };

  // Goes through the block's tiles, ahead of the products.
  struct Fetcher {
    index tile, first;
    const T* weights[4];

    __forceinline__ void start(const Arguments& a, index next) {
      tile = next, first = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        weights[i] =
            weight_row(a, min(tile, index(a.tiles) - 1), i % 2 * 4 + threadIdx.x % 32 / 8, i / 2);
    }

    __forceinline__ void fetch(const Arguments& a, Stage& stage) {
      if (tile < index(a.tiles)) {
#pragma unroll
        for (int i = 0; i < (STAGE_ROWS + 3) / 4 * 2; ++i) {
          const int row = i / 2 * 4 + threadIdx.x % 32 / 8, word = i % 2 * 8 + threadIdx.x % 8;
          const index term = first + threadIdx.x / 32 * RUN + word * WORD;
          if (i < 8) {
            copy_word(&stage.at(row, word), weights[i / 2] + term, term < index(a.terms));
          } else if (row < 16 + index(a.rows)) {
            copy_word(&stage.at(row, word), a.x + (row - 16) * index(a.x_stride) + term,
                      term < index(a.terms));
          }
        }
        if ((first += BATCH) >= index(a.terms)) start(a, tile + gridDim.x);
      }
      end_copies();
    }
  };

#ifdef NORMALIZES
  constexpr int TEAM = THREADS / ROWS;  // The threads of a row.

  // Visits the words of a row that are this thread's.
  template <class Visit>
  __forceinline__ void for_own_words(const Arguments& a, T* rows, Visit visit) {
    const index row = threadIdx.x / TEAM;
    for (index term = threadIdx.x % TEAM * WORD; row < index(a.rows) && term < index(a.terms);
         term += TEAM * WORD)
      visit(*(Word*)(rows + row * index(a.pitch) + term), row, term);
  }

  // The rows, and the scale after them, are fetched first so as not to queue behind the weights.
  void start_norm(const Arguments& a, T* rows) {
    for_own_words(a, rows, [&](Word& word, index row, index term) {
      copy_word(&word, a.x + row * index(a.x_stride) + term, true);
#ifdef SCALES
      if (row == 0) copy_word(rows + index(a.rows * a.pitch) + term, a.scale + term, true);
#endif
    });
    end_copies();
  }

  // In double, no square overflows or underflows.
  void finish_norm(const Arguments& a, T* rows) {
    __shared__ double squares[WARPS];
    await_copies<STAGES>();
    double sum = 0;
    for_own_words(a, rows, [&](Word word, index, index) {
#pragma unroll
      for (int i = 0; i < WORD; ++i) sum += double(widen(word[i])) * widen(word[i]);
    });
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0) squares[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll
    for (int warp = 0; warp < TEAM / 32; ++warp)
      sum += squares[threadIdx.x / TEAM * (TEAM / 32) + warp];
    const double inverse = rsqrt(sum * a.inverse_terms + a.epsilon);
    for_own_words(a, rows, [&](Word& place, index, index term) {
      Word word = place;
#pragma unroll
      for (int i = 0; i < WORD; ++i) {
        float value = float(widen(word[i]) * inverse);
#ifdef SCALES
        value *= widen(load<WORD>(rows + index(a.rows * a.pitch) + term)[i]);
#endif
        word.lane[i] = narrow<T>(value);
      }
      place = word;
    });
    __syncthreads();
  }
#endif

  using Shares = float2[WARPS][ROWS * 8];

#if SIXTEEN_BITS && (IS_HALF || __CUDA_ARCH__ >= 800)
  // The weights are the left factor, and the terms may come in any order that both factors share.
  struct Sums {
    float sums[4] = {};

    template <class RowAt>
    __forceinline__ void add(const Word (&pair)[2], RowAt row_at) {
      unsigned w[2][4], x[4];
      const Word row = row_at(threadIdx.x % 32 / 4);
      memcpy(w, pair, sizeof w);
      memcpy(x, &row, sizeof x);
      multiply_add(sums, {w[0][0], w[1][0], w[0][1], w[1][1]}, x);
      multiply_add(sums, {w[0][2], w[1][2], w[0][3], w[1][3]}, x + 2);
    }

    __forceinline__ void share(float2* shares) const {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = threadIdx.x % 4 * 2 + i;
        if (row < ROWS) shares[row * 8 + threadIdx.x % 32 / 4] = {sums[i], sums[2 + i]};
      }
    }
  };
#else
  struct Sums {
    float sums[ROWS][2] = {};

    template <class RowAt>
    __forceinline__ void add(const Word (&pair)[2], RowAt row_at) {
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const Word x = row_at(row);
#pragma unroll
        for (int i = 0; i < 2 * WORD; ++i)
          sums[row][i % 2] += widen(x[i / 2]) * widen(pair[i % 2][i / 2]);
      }
    }

    __forceinline__ void share(float2* shares) const {
      const auto of_four = [](float sum) {
        sum += __shfl_xor_sync(~0u, sum, 1);
        return sum + __shfl_xor_sync(~0u, sum, 2);
      };
#pragma unroll
      for (int row = 0; row < ROWS; ++row)
        shares[row * 8 + threadIdx.x % 32 / 4] = {of_four(sums[row][0]), of_four(sums[row][1])};
    }
  };
#endif

  void kernel(const Arguments& a) {
    __shared__ Shares all_shares[2];
    extern __shared__ Stage memory[];
    Stage* const stages = memory + threadIdx.x / 32 * STAGES;
    const index terms = a.terms, tiles = a.tiles, pair = threadIdx.x % 32 / 4;
    Fetcher fetcher;
    fetcher.start(a, blockIdx.x);
    warm_lookups(a);
    await_earlier_kernels();
#ifdef NORMALIZES
    T* const x = (T*)(memory + WARPS * STAGES);
    start_norm(a, x);
#endif
    for (int i = 0; i < STAGES; ++i) fetcher.fetch(a, stages[i]);
#ifdef NORMALIZES
    finish_norm(a, x);
#endif

    // Finishing waits for memory. So teams take turns to keep a tile's sums, and then finish
    // together.
    constexpr int TEAMS = THREADS / (8 * ROWS);
    const int team = threadIdx.x / (8 * ROWS), member = threadIdx.x % (8 * ROWS);
    float2 kept;
    unsigned oldest = 0;
    for (index tile = blockIdx.x, turn = 0; tile < tiles;
         tile += gridDim.x, turn = (turn + 1) % TEAMS) {
      Sums sums;
      for (index first = 0; first < terms; first += BATCH, oldest = (oldest + 1) % STAGES) {
        Stage& stage = stages[oldest];
        await_copies<STAGES - 1>();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int word = i * 4 + threadIdx.x % 4;
          sums.add({stage.at(pair, word), stage.at(8 + pair, word)}, [&](index row) {
#ifdef NORMALIZES
            const index term = first + threadIdx.x / 32 * RUN + word * WORD;
            return row < index(a.rows) && term < terms ? load<WORD>(x + row * index(a.pitch) + term)
                                                       : Word{};
#else
            return row < index(a.rows) ? stage.at(16 + row, word) : Word{};
#endif
          });
        }
        __syncwarp();
        fetcher.fetch(a, stage);
      }

      Shares& shares = all_shares[turn % 2];
      sums.share(shares[threadIdx.x / 32]);
      __syncthreads();
      if (team == turn) {
        kept = {};
#pragma unroll
        for (const auto& of_warp : shares) kept.x += of_warp[member].x, kept.y += of_warp[member].y;
      }
      if ((turn == TEAMS - 1 || tile + gridDim.x >= tiles) && team <= turn &&
          member / 8 < index(a.rows))
        finish_pair(a, tile - (turn - team) * gridDim.x, member % 8, member / 8, kept.x, kept.y);
    }
  }
)cuda";

/// Writes that kernel for any number of products with the same rows.
class FewRows {
 public:
  /// Whether it takes a (rows, terms) `matrix` as either factor.
  [[nodiscard]] static bool can_read(const TensorRef& matrix) {
    const bool is_narrow = is_16_bit_float(matrix.type);
    return (is_narrow || matrix.type == DataType::float32) &&
           matrix.shape()[1] <= 1 << (is_narrow ? 18 : 22) &&
           widest_pack(matrix, matrix.shape().extents(), matrix.layout.strides(), 1) ==
               (is_narrow ? 8 : 4);
  }
  [[nodiscard]] static bool takes(const TensorRef& x) { return x.shape()[0] <= 8 && can_read(x); }

  /// Whether the normalised rows and the scale leave room for the weights.
  [[nodiscard]] static bool can_normalize(const TensorRef& x, std::int64_t shared_bytes) {
    return norm_bytes(x) + stage_bytes(16) * (shared_bytes > 64 << 10 ? 2 : 1) + fixed_bytes <=
           shared_bytes;
  }

  /// A block can have `shared_bytes`.
  FewRows(const TensorRef& x, const Capacity& gpu, std::int64_t shared_bytes)
      : x_(x), gpu_(gpu), shared_bytes_(shared_bytes) {
    call.set_threads(threads);
    call.fit_blocks(1);
    call.define(async_copy_source);
    call.await_by_itself();
    call.define(message("using T = ", x.type, ";\nusing Real = float;\n#define SIXTEEN_BITS ",
                        is_16_bit_float(x.type) ? 1 : 0));
    if (is_16_bit_float(x.type)) use_tensor_cores(call, x.type);
    call.constant("ROWS", power_of_two_for(x.shape()[0], 8));
    call.tensor("x", x);
    call.index_argument("x_stride", x.layout.strides()[0]);
    call.index_argument("rows", x.shape()[0]);
    call.index_argument("terms", x.shape()[1]);
    call.widen_index_for(64 * x.shape()[1]);
  }

  /// The products are then those of the rows' RMS norms. `scale` is packed and aligned.
  void normalize(double epsilon, const std::optional<TensorRef>& scale) {
    call.define("#define NORMALIZES");
    call.real("epsilon", epsilon);
    call.real("inverse_terms", 1 / counted(x_.shape()[1]));
    call.index_argument("pitch", pitch_bytes(x_) / Integer(size_of(x_.type)));
    norm_bytes_ = norm_bytes(x_);
    if (!scale) return;
    call.define("#define SCALES");
    call.tensor("scale", *scale);
  }

  /// Adds `pairs` of results. `weights` is an expression for the row of each `side` of a `pair`.
  /// `finish` has statements that store the sums `first` and `second` of a `pair` and a `row`.
  void add(std::int64_t pairs, const std::string& weights, const std::string& finish) {
    const std::string name = message("part", parts_++);
    call.index_argument(name + "_tile", tiles_);
    call.index_argument(name + "_pairs", pairs);
    tiles_ += divide_up<std::int64_t>(pairs, 8);
    const std::string start =
        message("  if (tile >= index(a.", name, "_tile)) {\n    pair += (tile - index(a.", name,
                "_tile)) * 8;\n");
    weight_row_ = message(start, "    pair = min(pair, index(a.", name,
                          "_pairs) - 1);\n    return ", weights, ";\n  }\n", weight_row_);
    finish_pair_ = message(start, "    if (pair >= index(a.", name, "_pairs)) return;\n", finish,
                           "\n    return;\n  }\n", finish_pair_);
  }

  /// Fetches early the `count` elements at `pointer`, which finishing reads. The weights push them
  /// out of the cache.
  void warm(const std::string& pointer, std::int64_t count) {
    lookups_ +=
        message("  if (threadIdx.x * 8 < ", count, ") warm(", pointer, " + threadIdx.x * 8);\n");
  }

  [[nodiscard]] KernelCall finished() {
    call.define(message("void warm_lookups(const Arguments& a) {\n", lookups_, '}'));
    call.index_argument("tiles", tiles_);
    call.define(
        message("const T* weight_row(const Arguments& a, index tile, index pair, int side) {\n",
                weight_row_, "  __builtin_unreachable();\n}"));
    call.define(
        message("void finish_pair(const Arguments& a, index tile, index pair, index row, float "
                "first, float second) {\n",
                finish_pair_, '}'));
    const std::int64_t stage_rows = 16 + (norm_bytes_ > 0 ? 0 : power_of_two_for(x_.shape()[0], 8));
    const std::int64_t stages = std::min<std::int64_t>(
        4, (shared_bytes_ - fixed_bytes - norm_bytes_) / stage_bytes(stage_rows));
    call.constant("STAGE_ROWS", stage_rows);
    call.constant("STAGES", stages);
    // It takes over half, or else the SMs that are free first would get two blocks and others none.
    call.shape_blocks({threads, std::max(shared_bytes_ / 2 + 1024,
                                         stages * stage_bytes(stage_rows) + norm_bytes_)});
    call.set_blocks(std::min(tiles_, gpu_.multiprocessors));

    const double tile_bytes = 16 * counted(x_.shape()[1]) * static_cast<double>(size_of(x_.type));
    const double in_float =
        is_16_bit_float(x_.type) ? 0 : tile_bytes * counted(x_.shape()[0]) / 300;
    call.set_effort({tile_bytes * counted(tiles_), counted(tiles_),
                     std::max({tile_bytes / Capacity::bytes_per_cycle, in_float, 1200.0}) / 1.5, 2,
                     1e9});
    return std::move(call);
  }

  /// For the arguments and the functions that the parts need.
  KernelCall call{"few_rows", few_rows_source};

 private:
  static constexpr std::int64_t threads = 256, fixed_bytes = 9 << 10;

  static std::int64_t stage_bytes(std::int64_t rows) { return threads / 32 * rows * 256; }
  static std::int64_t norm_bytes(const TensorRef& x) { return (x.shape()[0] + 1) * pitch_bytes(x); }

  /// Two rows that are loaded together lie in different banks.
  static std::int64_t pitch_bytes(const TensorRef& x) {
    return round_up<std::int64_t>(x.shape()[1] * Integer(size_of(x.type)), 128) + 64;
  }

  TensorRef x_;
  Capacity gpu_;
  std::int64_t shared_bytes_, norm_bytes_ = 0, parts_ = 0, tiles_ = 0;
  std::string weight_row_, finish_pair_, lookups_;
};

/// `y = x w'` and the epilogue. `w` and `y` are seen as images of one pixel.
inline KernelCall few_rows_kernel(FewRows kernel, const TensorRef& w, const TensorRef& y,
                                  const Epilogue& epilogue) {
  add_image(kernel.call, "w", w);
  add_image(kernel.call, "y", y);
  kernel.call.index_argument("columns", w.shape()[0]);
  define_finish(kernel.call, epilogue, y);
  kernel.add(divide_up<std::int64_t>(w.shape()[0], 2),
             "a.w + min(2 * pair + side, index(a.columns) - 1) * a.w_stride[0]", R"cuda(
    const Position<5> places[2] = {{{row, 2 * pair, 0, 0, 0}},
                                   {{row, min(2 * pair + 1, index(a.columns) - 1), 0, 0, 0}}};
    finish(a, places[0], &first);
    finish(a, places[1], &second);
    a.y[places[1].offset(a.y_stride)] = narrow<T>(second);
    a.y[places[0].offset(a.y_stride)] = narrow<T>(first);
  )cuda");
  return kernel.finished();
}

}  // namespace safednn::detail
