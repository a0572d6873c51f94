#pragma once

// The products of attention's tensor-core kernels, between a warp's 16 rows and a tile in shared
// memory.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include "safednn/detail/kernels/tensor_cores.hpp"
#include "safednn/ops/attention/fragments.hpp"

namespace safednn::detail {

/// A tile has STAGE rows.
inline constexpr const char* tile_products_source = R"cuda(
  constexpr int OWN_ROWS = THREADS / 2;

  // The 8 rows of one load must lie in different banks. Padding does that, but slows the copies
  // down, so rows of whole 128 bytes have their words permuted instead.
  template <int SIZE>
  struct Tile {
    static constexpr bool PERMUTES = SIZE % (8 * WORD) == 0;
    alignas(128) T rows[STAGE][PERMUTES ? SIZE : SIZE + WORD];

    T* at(unsigned row, unsigned column) {
      return &rows[row][PERMUTES ? column ^ row % 8 * WORD : column];
    }
    const T* at(unsigned row, unsigned column) const {
      return const_cast<Tile*>(this)->at(row, column);
    }

    // Counts the rows from `first`, a multiple of 8, and the columns from `left`. Only `row` and
    // `column` differ between lanes, so few addresses need registers.
    const T* at(int first, int row, int left, int column) const {
      constexpr int LINE = 8 * WORD;
      return at(row, left % LINE + column) + first * (sizeof rows[0] / sizeof(T)) +
             left / LINE * LINE;
    }
  };

  // Starts to copy the rows that are `seen`. The rest is zeros: it may hold NaN, or not exist.
  template <int SIZE, int PADDED, class RowAt>
  void fetch(Tile<PADDED>& tile, index first, Range seen, RowAt row_at) {
    constexpr int WORDS = PADDED / WORD;
#pragma unroll
    for (int i = 0; i < STAGE * WORDS; i += THREADS) {
      const int row = (i + threadIdx.x) / WORDS, column = (i + threadIdx.x) % WORDS * WORD;
      if (STAGE * WORDS % THREADS != 0 && row >= STAGE) break;
      const bool exists = column < SIZE && seen.has(first + row);
      copy_word(tile.at(row, column), row_at(exists ? first + row : 0) + column, exists);
    }
  }

  // Waits for both tiles. If it CLEARS, the rows that `is_unused` then become zeros too. Asking
  // that before each copy would make the copies wait for one another.
  template <bool CLEARS, class IsUnused>
  void await_tiles(Tile<DEPTH>& one, Tile<WIDTH>& other, IsUnused is_unused) {
    bool unused[(STAGE + THREADS - 1) / THREADS];
#pragma unroll
    for (int i = 0; i < STAGE; i += THREADS)
      unused[i / THREADS] = CLEARS && i + threadIdx.x < STAGE && is_unused(i + threadIdx.x);
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
    if (!CLEARS) return;
#pragma unroll
    for (int i = 0; i < STAGE; i += THREADS) {
      if (!unused[i / THREADS]) continue;
      for (int d = 0; d < DEPTH; d += WORD) store(one.at(i + threadIdx.x, d), Pack<T, WORD>{});
      for (int d = 0; d < WIDTH; d += WORD) store(other.at(i + threadIdx.x, d), Pack<T, WORD>{});
    }
    __syncthreads();
  }

#ifdef FINE_MASK
  // Clears the wild values of keys that the mask hides from every query.
  template <int PADDED>
  void tame(const Arguments& a, Tile<PADDED>& tile, index batch, index first, int thread,
            int threads) {
    for (int i = thread; i < STAGE * PADDED / WORD; i += threads) {
      T* const values = tile.at(i / (PADDED / WORD), i % (PADDED / WORD) * WORD);
      if (is_wild(load<WORD>(values)) &&
          is_hidden_from_all<KEY>(a, batch, first + i / (PADDED / WORD)))
        store(values, Pack<T, WORD>{});
    }
  }
#endif

  // The keys and the values that a block of queries goes through.
  struct KeyTiles {
    Tile<DEPTH>& k;
    Tile<WIDTH>& v;
    index batch, head;
    Range seen;

    void start(const Arguments& a, index first) const {
      fetch<HEAD_SIZE, DEPTH>(k, first, seen,
                              [&](index key) { return KEY_ROW(k, batch, head, key); });
      fetch<VALUE_SIZE, WIDTH>(v, first, seen,
                               [&](index key) { return KEY_ROW(v, batch, head, key); });
    }

    // `weighted` is the one of them that gets multiplied by weights.
    template <int PADDED>
    void await(const Arguments& a, index first, Tile<PADDED>& weighted) const {
      await_tiles<MASKS_WHOLE_KEYS>(k, v, [&](int row) {
        return seen.has(first + row) && is_masked_out(a, batch, first + row);
      });
#ifdef FINE_MASK
      tame<PADDED>(a, weighted, batch, first, threadIdx.x, THREADS);
      __syncthreads();
#endif
    }
  };

  // Four matrices of 8 words. Each lane names one of their rows.
#define LOAD_MATRICES(form, to, from)                                                     \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                       \
                 : "r"(unsigned(__cvta_generic_to_shared(from)))                            \
                 : "memory")

  // A thread's share of the warp's rows.
  template <int SIZE, int PADDED>
  struct OwnRows {
    unsigned words[PADDED / WORD / 2][4];

    __forceinline__ OwnRows(const T* upper, const T* lower, const bool (&is_used)[2]) {
#pragma unroll
      for (int i = 0; i < 2 * PADDED / WORD; ++i) {
        const bool exists = is_used[i % 2] && i / 2 * WORD < SIZE;
        words[i / 4][i % 4] =
            exists ? ((const unsigned*)((i % 2 ? lower : upper) + i / 2 * WORD))[threadIdx.x % 4]
                   : 0;
      }
    }

    // Its share of the product of its row `r` with the same one of `other`.
    __forceinline__ float dot(const OwnRows& other, int r) const {
      T own[sizeof words / sizeof(T)], others[sizeof words / sizeof(T)];
      memcpy(own, words, sizeof words);
      memcpy(others, other.words, sizeof words);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < sizeof words / sizeof(T); ++i) {
        if (i * sizeof(T) / 4 % 2 == r) sum += widen(own[i]) * widen(others[i]);
      }
      return sum;
    }

    // With each of CHUNK rows of `tile`.
    __forceinline__ void multiply(Scores& products, const Tile<PADDED>& tile, int first) const {
      const int lane = threadIdx.x % 32;
      unsigned right[4];
      Products sums[CHUNK / 8] = {};
#pragma unroll
      for (int d = 0; d < PADDED; d += 2 * WORD) {
#pragma unroll
        for (int row = 0; row < CHUNK; row += 16) {
          LOAD_MATRICES("", right,
                        tile.at(first + row, lane / 16 * 8 + lane % 8, d, lane / 8 % 2 * WORD));
          sums[row / 8].add(words[d / WORD / 2], right);
          sums[row / 8 + 1].add(words[d / WORD / 2], right + 2);
        }
      }
#pragma unroll
      for (int i = 0; i < CHUNK / 2; ++i) products[i / 4][i % 4] = sums[i / 4][i % 4];
    }
  };

#if SIXTEEN_BITS
  // As `add_weighted` would with a tile of ones.
  __forceinline__ void add_weights(float (&totals)[4], const Scores& weights) {
    const unsigned ones[2] = {pair_of(1, 1), pair_of(1, 1)};
#pragma unroll
    for (int row = 0; row < CHUNK; row += 16)
      multiply_add(totals, RoundedWeights(weights, row).pairs, ones);
  }

  // Adds CHUNK rows of `tile`, each times its weight.
  template <int PADDED>
  __forceinline__ void add_weighted(float (&sums)[PADDED / 8][4], const Scores& weights,
                                    const Tile<PADDED>& tile, int first) {
    const int lane = threadIdx.x % 32;
    unsigned right[4];
#pragma unroll
    for (int row = 0; row < CHUNK; row += 16) {
      const RoundedWeights left(weights, row);
#pragma unroll
      for (int d = 0; d < PADDED; d += 16) {
        LOAD_MATRICES(".trans", right, tile.at(first + row, lane % 16, d, lane / 16 * 8));
        multiply_add(sums[d / 8], left.pairs, right);
        multiply_add(sums[d / 8 + 1], left.pairs, right + 2);
      }
    }
  }
#else
  // Any order of the terms will do, so the weights stay in their lanes. Tensor cores truncate each
  // sum, which would add up over a long one: they get only the chunk's.
  template <int PADDED>
  __forceinline__ void add_weighted(float (&sums)[PADDED / 8][4], const Scores& weights,
                                    const Tile<PADDED>& tile, int first) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int d = 0; d < PADDED; d += 8) {
      Products part = {};
#pragma unroll
      for (int row = 0; row < CHUNK; row += 8) {
        const float* const four = weights[row / 8];
        const unsigned left[4] = {__float_as_uint(four[0]), __float_as_uint(four[2]),
                                  __float_as_uint(four[1]), __float_as_uint(four[3])};
        const unsigned right[2] = {
            __float_as_uint(*tile.at(first + row, lane % 4 * 2, d, lane / 4)),
            __float_as_uint(*tile.at(first + row, lane % 4 * 2 + 1, d, lane / 4))};
        part.add(left, right);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[d / 8][i] += part[i];
    }
  }
#endif
)cuda";

/// A kernel in which a warp takes 16 of the `rows`, and goes through the others: it does that
/// many `products` with each. The heads are in words.
inline KernelCall tile_products_kernel(const char* name, const char* body,
                                       const AttentionPass& pass, Rows rows, double products) {
  const TypicalSequence typical(pass.scores);
  const bool of_keys = rows == Rows::keys;
  const auto own = static_cast<std::int64_t>(std::ceil(of_keys ? typical.keys : typical.queries));
  const auto others =
      static_cast<std::int64_t>(std::ceil(of_keys ? typical.queries : typical.keys));
  const bool is_narrow = is_16_bit_float(pass.q.type);
  const std::int64_t warps =
      power_of_two_for(divide_up<std::int64_t>(own, 16), is_narrow && !pass.gradients ? 8 : 4);
  const std::int64_t both_heads =
      round_up<std::int64_t>(pass.q.shape()[3], 16) + round_up<std::int64_t>(pass.v.shape()[3], 16);
  const std::int64_t row_bytes = both_heads * Integer(size_of(pass.q.type));
  const std::int64_t stage =
      std::max<std::int64_t>(32, power_of_two_for(others, row_bytes <= 256   ? 128
                                                          : row_bytes <= 512 ? 64
                                                                             : 32));
  KernelCall call = fragments_kernel(
      name, message(tile_products_source, body), pass,
      slots_for(pass.scores, rows, (of_keys ? pass.k : pass.q).shape(), 16 * warps), 32 * warps,
      /*chunk=*/32);
  use_tensor_cores(call, pass.q.type);
  call.constant("STAGE", stage);

  const double seen =
      counted(round_up<std::int64_t>(others, 32)) * std::min(typical.share + 0.1, 1.0);
  const double per_score = products * counted(both_heads) * (is_narrow ? 0.06 : 0.6) + 4 +
                           instructions_per_score(pass.scores);
  call.set_work(200 + seen * per_score, 4 + seen * counted(128 + both_heads) / 4000);
  return call;
}

}  // namespace safednn::detail
