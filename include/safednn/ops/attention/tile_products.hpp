#pragma once

// The products of attention's tensor-core kernels, between a warp's 16 rows and a tile in shared
// memory.

#include <algorithm>
#include <cstdint>
#include <string>

#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/detail/kernels/tensor_cores.hpp"
#include "safednn/ops/attention/score_kernels.hpp"

namespace safednn::detail {

/// STAGE rows are in shared memory at a time, and CHUNK of their scores in registers, as `mma` lays
/// them out.
inline constexpr const char* tile_products_source = R"cuda(
  constexpr int WORD = 16 / sizeof(T), CHUNK = 32, OWN_ROWS = THREADS / 2;
  constexpr int DEPTH = (HEAD_SIZE + 2 * WORD - 1) / (2 * WORD) * (2 * WORD);
  constexpr int WIDTH = (VALUE_SIZE + 2 * WORD - 1) / (2 * WORD) * (2 * WORD);
  using Scores = float[CHUNK / 8][4];

  // The padding puts the 8 rows of one load in different banks.
  template <int SIZE>
  using Tile = T[STAGE][SIZE + WORD];

  // Starts to copy the rows that are `seen`. The rest is zeros: it may hold NaN, or not exist.
  template <int SIZE, int PADDED>
  void fetch(Tile<PADDED>& tile, const T* rows, index stride, index first, Range seen) {
    constexpr int WORDS = PADDED / WORD;
#pragma unroll
    for (int i = 0; i < STAGE * WORDS; i += THREADS) {
      const int row = (i + threadIdx.x) / WORDS, column = (i + threadIdx.x) % WORDS * WORD;
      if (STAGE * WORDS % THREADS != 0 && row >= STAGE) break;
      const bool exists = column < SIZE && seen.has(first + row);
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                       unsigned(__cvta_generic_to_shared(&tile[row][column]))),
                   "l"(exists ? rows + (first + row) * stride + column : rows), "r"(exists ? 16 : 0)
                   : "memory");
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
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (!CLEARS) return;
#pragma unroll
    for (int i = 0; i < STAGE; i += THREADS) {
      if (!unused[i / THREADS]) continue;
      for (int d = 0; d < DEPTH; d += WORD) store(&one[i + threadIdx.x][d], Pack<T, WORD>{});
      for (int d = 0; d < WIDTH; d += WORD) store(&other[i + threadIdx.x][d], Pack<T, WORD>{});
    }
    __syncthreads();
  }

  // The keys and the values that a block of queries goes through.
  struct KeyTiles {
    Tile<DEPTH>& k;
    Tile<WIDTH>& v;
    index batch, head;
    Range seen;

    void start(const Arguments& a, index first) const {
      fetch<HEAD_SIZE, DEPTH>(k, ROW(k, batch, head, 0), a.k_stride[2], first, seen);
      fetch<VALUE_SIZE, WIDTH>(v, ROW(v, batch, head, 0), a.v_stride[2], first, seen);
    }

    // `weighted` is the one of them that gets multiplied by weights.
    template <int PADDED>
    void await(const Arguments& a, index first, Tile<PADDED>& weighted) const {
      await_tiles<MASKS_WHOLE_KEYS>(k, v, [&](int row) {
        return seen.has(first + row) && is_masked_out(a, batch, first + row);
      });
#ifdef FINE_MASK  // Clears the wild values of keys that it hides from every query.
      for (int i = threadIdx.x; i < STAGE * PADDED / WORD; i += THREADS) {
        T* const values = &weighted[i / (PADDED / WORD)][i % (PADDED / WORD) * WORD];
        if (is_wild(load<WORD>(values)) &&
            is_hidden_from_all<KEY>(a, batch, first + i / (PADDED / WORD)))
          store(values, Pack<T, WORD>{});
      }
      __syncthreads();
#endif
    }
  };

  // Four matrices of 8 words. Each lane names one of their rows.
#define LOAD_MATRICES(form, to, from)                                                     \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                       \
                 : "r"(unsigned(__cvta_generic_to_shared(&from)))                           \
                 : "memory")

  // A thread's share of the warp's rows. It has a part of two, which are 8 apart.
  template <int SIZE, int PADDED>
  struct OwnRows {
    unsigned words[PADDED / WORD / 2][4];

    __forceinline__ OwnRows(const T* top, index stride, const bool (&is_used)[2]) {
#pragma unroll
      for (int i = 0; i < 2 * PADDED / WORD; ++i) {
        const bool exists = is_used[i % 2] && i / 2 * WORD < SIZE;
        words[i / 4][i % 4] =
            exists ? ((const unsigned*)(top + i % 2 * 8 * stride + i / 2 * WORD))[threadIdx.x % 4]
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
                        tile[first + row + lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * WORD]);
          sums[row / 8].add(words[d / WORD / 2], right);
          sums[row / 8 + 1].add(words[d / WORD / 2], right + 2);
        }
      }
#pragma unroll
      for (int i = 0; i < CHUNK / 2; ++i) products[i / 4][i % 4] = sums[i / 4][i % 4];
    }
  };

#if SIXTEEN_BITS
  unsigned pair_of(float first, float second) {
    unsigned pair;
    asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
  }
  void store_pair(T* to, float first, float second) { *(unsigned*)to = pair_of(first, second); }

  // Those for 16 rows of a tile, from `row` on.
  struct RoundedWeights {
    unsigned pairs[4];

    __forceinline__ RoundedWeights(const Scores& weights, int row) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] =
            pair_of(weights[row / 8 + i / 2][i % 2 * 2], weights[row / 8 + i / 2][i % 2 * 2 + 1]);
    }
  };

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
        LOAD_MATRICES(".trans", right, tile[first + row + lane % 16][d + lane / 16 * 8]);
        multiply_add(sums[d / 8], left.pairs, right);
        multiply_add(sums[d / 8 + 1], left.pairs, right + 2);
      }
    }
  }
#else
  void store_pair(T* to, float first, float second) { store(to, Pack<float, 2>{first, second}); }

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
        const int top = first + row + lane % 4 * 2;
        const unsigned right[2] = {__float_as_uint(tile[top][d + lane / 4]),
                                   __float_as_uint(tile[top + 1][d + lane / 4])};
        part.add(left, right);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[d / 8][i] += part[i];
    }
  }
#endif

  // Row `r` of a thread's two.
  template <int SIZE, int EIGHTS, class Finish>
  __forceinline__ void store_row(T* row, const float (&sums)[EIGHTS][4], int r, Finish finish) {
    const int column = threadIdx.x % 4 * 2;
#pragma unroll
    for (int d = 0; d < SIZE; d += 8) {
      if (SIZE % 8 == 0 || d + column < SIZE)
        store_pair(row + d + column, finish(sums[d / 8][2 * r]), finish(sums[d / 8][2 * r + 1]));
    }
  }

  // Over the four threads of a row.
  float row_total(float share) {
    share += __shfl_xor_sync(~0u, share, 1);
    return share + __shfl_xor_sync(~0u, share, 2);
  }

  // It reads the mask and the bias whether or not the place `is_seen`, so no load waits for a
  // branch.
  float score_if(bool is_seen, const Arguments& a, float product, Place at) {
    if (!is_seen) at.at[QUERY] = at.at[KEY] = 0;
    const float value = score(a, product, at);
    return is_seen ? value : -INFINITE;
  }

  float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }

  // Whether the warp's rows see some of the chunk from `first`, or all of it.
  bool sees_some(const Range (&ranges)[2], index first) {
    const auto sees = [&](Range range) { return range.first < first + CHUNK && range.end > first; };
    return __any_sync(~0u, sees(ranges[0]) || sees(ranges[1]));
  }
  bool sees_all(const Range (&ranges)[2], index first) {
    const auto sees = [&](Range range) { return range.first <= first && range.end >= first + CHUNK; };
    return __all_sync(~0u, sees(ranges[0]) && sees(ranges[1]));
  }
)cuda";

/// Whether each head starts on 16 bytes, and is a run of whole such words.
inline bool has_heads_in_words(const TensorRef& tensor) {
  return widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), 3) *
             Integer(size_of(tensor.type)) ==
         16;
}

/// A kernel in which a warp takes 16 rows of `own`, and goes through the `others`: it does that
/// many `products` with each. The heads are in words.
inline KernelCall tile_products_kernel(const char* name, const char* body,
                                       const AttentionPass& pass, const Shape& own,
                                       std::int64_t others, double products) {
  const bool is_narrow = is_16_bit_float(pass.q.type);
  const std::int64_t warps =
      power_of_two_for(divide_up<std::int64_t>(own[2], 16), is_narrow && !pass.gradients ? 8 : 4);
  const std::int64_t both_heads =
      round_up<std::int64_t>(pass.q.shape()[3], 16) + round_up<std::int64_t>(pass.v.shape()[3], 16);
  const std::int64_t row_bytes = both_heads * Integer(size_of(pass.q.type));
  const std::int64_t stage =
      std::max<std::int64_t>(32, power_of_two_for(others, row_bytes <= 256   ? 128
                                                          : row_bytes <= 512 ? 64
                                                                             : 32));
  KernelCall call =
      scores_kernel(name, message(tile_products_source, body), pass,
                    own.with(2, divide_up(own[2], 16 * warps)), 32 * warps, 32 * warps);
  use_tensor_cores(call, pass.q.type);
  call.define(message("#define SIXTEEN_BITS ", is_narrow ? 1 : 0));
  call.constant("HEAD_SIZE", pass.q.shape()[3]);
  call.constant("VALUE_SIZE", pass.v.shape()[3]);
  call.constant("STAGE", stage);
  add_attention_tensors(call, pass);

  const Scores& scores = pass.scores;
  const double seen = counted(round_up<std::int64_t>(others, 32)) * (scores.keys_after() ? 0.6 : 1);
  const double per_score = products * counted(both_heads) * (is_narrow ? 0.06 : 0.6) +
                           (scores.mask() || scores.bias() ? 16 : 10);
  call.set_work(200 + seen * per_score, 4 + seen * counted(128 + both_heads) / 4000);
  return call;
}

}  // namespace safednn::detail
