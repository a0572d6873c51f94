#pragma once

// Attention on tensor cores for few keys and small heads, where cuDNN's tiles are mostly empty and
// the kernels around it, for lengths and masks, take as long as it does. The same kernel mends the
// rows that cuDNN's forward pass gets wrong.

#include <cstdint>

#include "safednn/detail/kernels/tensor_cores.hpp"
#include "safednn/ops/attention/score_kernels.hpp"

namespace safednn::detail {

/// A warp takes 16 queries, and keeps their scores and sums in registers, as `mma` lays them out.
inline constexpr const char* short_attention_source = R"cuda(
  constexpr int DEPTH = (HEAD_SIZE + 15) / 16 * 16, WIDTH = (VALUE_SIZE + 15) / 16 * 16;
  constexpr int STAGE = DEPTH + WIDTH <= 128   ? 128
                        : DEPTH + WIDTH <= 256 ? 64
                                               : 32;  // Keys in shared memory at a time.
  constexpr int CHUNK = 32;                           // Keys in registers at a time.

  // The padding puts the 8 rows of one load in different banks.
  template <int SIZE>
  using Tile = T[STAGE][SIZE + 8];

  // Starts to copy the rows that are used. The rest is zeros: it may hold NaN, or not exist.
  template <int SIZE, int PADDED, class IsUsed>
  void fetch(Tile<PADDED>& tile, const T* rows, index stride, index first, IsUsed is_used) {
#pragma unroll
    for (int i = 0; i < STAGE * PADDED / 8; i += THREADS) {
      const int row = (i + threadIdx.x) / (PADDED / 8), column = (i + threadIdx.x) % (PADDED / 8) * 8;
      if (STAGE * PADDED / 8 % THREADS != 0 && row >= STAGE) break;
      const bool exists = column < SIZE && is_used(first + row);
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                       unsigned(__cvta_generic_to_shared(&tile[row][column]))),
                   "l"(exists ? rows + (first + row) * stride + column : rows), "r"(exists ? 16 : 0)
                   : "memory");
    }
  }

  // Four 8x8 matrices. Each lane names one of their rows.
#define LOAD_MATRICES(form, to, from)                                                     \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                       \
                 : "r"(unsigned(__cvta_generic_to_shared(&from)))                           \
                 : "memory")

  unsigned pair_of(float first, float second) {
    unsigned pair;
    asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
  }

  float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }

  // A row's softmax so far. Each of its four threads has a share of the total.
  struct RunningSoftmax {
    float most = -INFINITE, total = 0;

    // Turns row `R` of `scores` into weights, and scales the sums of the earlier ones to match.
    template <int R>
    void take(float (&scores)[CHUNK / 8][4], float (&sums)[WIDTH / 8][4]) {
      const float before = most;
#pragma unroll
      for (auto& four : scores) most = fmax(most, fmax(four[2 * R], four[2 * R + 1]));
      most = fmax(most, __shfl_xor_sync(~0u, most, 1));
      most = fmax(most, __shfl_xor_sync(~0u, most, 2));
      const float shift = most == -INFINITE ? 0 : most, fading = quick_exp(before - shift);
      total *= fading;
#pragma unroll
      for (int i = 2 * R; i < 2 * R + 2; ++i) {
#pragma unroll
        for (auto& four : scores) total += four[i] = quick_exp(four[i] - shift);
#pragma unroll
        for (auto& four : sums) four[i] *= fading;
      }
    }
  };

#ifdef MENDS
  enum class Found { right, blind, wrong };

  // What cuDNN has made of a row. Each of its four threads reads a share, without waiting for the
  // lengths.
  struct Inspection {
    float statistic, zero_if_finite = 0;

    Inspection(const Arguments& a, index batch, index head, index position) {
      const index query = min(position, index(a.queries) - 1);
      statistic = *ROW(statistics, batch, head, query);
#ifndef DROPOUT  // A row that cuDNN's backward pass will see must keep cuDNN's random numbers.
#pragma unroll
      for (int d = 0; d < VALUE_SIZE; d += 32) {
        const auto values = load<8>(ROW(o, batch, head, query) +
                                    min(d + int(threadIdx.x % 4 * 8), int(VALUE_SIZE) - 8));
#pragma unroll
        for (int i = 0; i < 8; ++i) zero_if_finite += 0 * widen(values[i]);
      }
#endif
    }

    Found verdict(Range range) const {
      float zero = zero_if_finite + __shfl_xor_sync(~0u, zero_if_finite, 1);
      zero += __shfl_xor_sync(~0u, zero, 2);
      // cuDNN takes an offset near float's lowest value for minus infinity.
      if (range.is_empty() || (!HAS_OFFSETS && statistic == -INFINITE)) return Found::blind;
      return zero == 0 && fabs(statistic) < (HAS_OFFSETS ? SWAMPING : INFINITE) ? Found::right
                                                                                : Found::wrong;
    }
  };
#endif

  void compute(const Arguments& a, index, index batch, index head, index block) {
    __shared__ __align__(16) Tile<DEPTH> k;
    __shared__ __align__(16) Tile<WIDTH> v;
    const int lane = threadIdx.x % 32, column = lane % 4 * 2;
    const index top = block * (THREADS / 2) + threadIdx.x / 32 * 16 + lane / 4;
#ifdef MENDS
    const Inspection inspections[2] = {{a, batch, head, top}, {a, batch, head, top + 8}};
#endif
    const index key_head = head / index(a.group);
    Range seen = seen_by(a, batch, block * (THREADS / 2), (block + 1) * (THREADS / 2));
    Range ranges[2] = {visible(a, batch, top), visible(a, batch, top + 8)};
    bool writes[2] = {top < index(a.queries), top + 8 < index(a.queries)};
#ifdef MENDS
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Found found = inspections[r].verdict(ranges[r]);
      if (found == Found::right) writes[r] = false;
      if (found != Found::wrong) ranges[r] = {0, 0};
    }
    if (!__syncthreads_or(!ranges[0].is_empty() || !ranges[1].is_empty())) {
      if (!__any_sync(~0u, writes[0] || writes[1])) return;
      seen = {0, 0};
    }
#endif

    unsigned q[DEPTH / 16][4];
#pragma unroll
    for (int i = 0; i < DEPTH / 4; ++i) {
      const index query = top + i % 2 * 8;
      const bool exists = !ranges[i % 2].is_empty() && i / 2 * 8 < HEAD_SIZE;
      q[i / 4][i % 4] =
          exists ? *(const unsigned*)(ROW(q, batch, head, query) + i / 2 * 8 + column) : 0;
    }

    float sums[WIDTH / 8][4] = {};
    RunningSoftmax rows[2];
    const auto is_used = [&](index key) { return seen.has(key) && !is_masked_out(a, batch, key); };
    for (index first = seen.first / STAGE * STAGE; first < seen.end; first += CHUNK) {
      const int staged = first % STAGE;
      if (staged == 0) {
        if (first > seen.first) __syncthreads();
        fetch<HEAD_SIZE, DEPTH>(k, ROW(k, batch, key_head, 0), a.k_stride[2], first, is_used);
        fetch<VALUE_SIZE, WIDTH>(v, ROW(v, batch, key_head, 0), a.v_stride[2], first, is_used);
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
#ifdef FINE_MASK
        for (int i = threadIdx.x; i < STAGE * WIDTH / 8; i += THREADS) {
          T* const values = &v[i / (WIDTH / 8)][i % (WIDTH / 8) * 8];
          if (is_wild(load<8>(values)) && is_hidden_from_all<KEY>(a, batch, first + i / (WIDTH / 8)))
            store(values, Pack<T, 8>{});
        }
        __syncthreads();
#endif
      }
      const auto sees_some = [&](Range range) {
        return range.first < first + CHUNK && range.end > first;
      };
      const auto sees_all = [&](Range range) {
        return range.first <= first && range.end >= first + CHUNK;
      };
      if (!__any_sync(~0u, sees_some(ranges[0]) || sees_some(ranges[1]))) continue;

      float scores[CHUNK / 8][4] = {};
      unsigned right[4];
#pragma unroll
      for (int key = 0; key < CHUNK; key += 16) {
#pragma unroll
        for (int d = 0; d < DEPTH; d += 16) {
          LOAD_MATRICES("", right, k[staged + key + lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * 8]);
          multiply_add(scores[key / 8], q[d / 16], right);
          multiply_add(scores[key / 8 + 1], q[d / 16], right + 2);
        }
      }

      const auto make_scores = [&](bool is_whole) {
#pragma unroll
        for (int i = 0; i < CHUNK / 2; ++i) {
          const int r = i / 2 % 2;
          const index key = first + i / 4 * 8 + column + i % 2;
          float& value = scores[i / 4][i % 4];
          value = is_whole || ranges[r].has(key)
                      ? score(a, value, {{batch, head, top + r * 8, key}})
                      : -INFINITE;
        }
      };
      __all_sync(~0u, sees_all(ranges[0]) && sees_all(ranges[1])) ? make_scores(true)
                                                                  : make_scores(false);
      rows[0].take<0>(scores, sums);
      rows[1].take<1>(scores, sums);
#ifdef DROPOUT
#pragma unroll
      for (int i = 0; i < CHUNK / 2; ++i) {
        scores[i / 4][i % 4] *=
            kept(a, {{batch, head, top + i / 2 % 2 * 8, first + i / 4 * 8 + column + i % 2}});
      }
#endif

#pragma unroll
      for (int key = 0; key < CHUNK; key += 16) {
        const float *low = scores[key / 8], *high = scores[key / 8 + 1];
        const unsigned weights[4] = {pair_of(low[0], low[1]), pair_of(low[2], low[3]),
                                     pair_of(high[0], high[1]), pair_of(high[2], high[3])};
#pragma unroll
        for (int d = 0; d < WIDTH; d += 16) {
          LOAD_MATRICES(".trans", right, v[staged + key + lane % 16][d + lane / 16 * 8]);
          multiply_add(sums[d / 8], weights, right);
          multiply_add(sums[d / 8 + 1], weights, right + 2);
        }
      }
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float total = rows[r].total;
      total += __shfl_xor_sync(~0u, total, 1);
      total += __shfl_xor_sync(~0u, total, 2);
      const index query = top + r * 8;
      if (!writes[r]) continue;
      const float share = 1 / total;
#pragma unroll
      for (int d = 0; d < VALUE_SIZE / 8; ++d) {
        *(unsigned*)(ROW(o, batch, head, query) + d * 8 + column) =
            total == 0 ? 0 : pair_of(sums[d][2 * r] * share, sums[d][2 * r + 1] * share);
      }
      if (column == 0) remember(a, batch, head, query, {rows[r].most, total});
    }
  }
)cuda";

inline KernelCall tensor_core_attention_kernel(const char* name, const AttentionPass& pass) {
  constexpr std::int64_t queries_per_block = block_threads / 2;
  const Shape& q = pass.q.shape();
  KernelCall call = scores_kernel(name, short_attention_source, pass,
                                  q.with(2, divide_up(q[2], queries_per_block)), block_threads);
  use_tensor_cores(call, pass.q.type);
  call.constant("HEAD_SIZE", q[3]);
  call.constant("VALUE_SIZE", pass.v.shape()[3]);
  add_attention_tensors(call, pass);
  return call;
}

/// A forward pass in 16 bits, whose heads are at most 256 and lie in whole 16-byte words.
inline KernelCall short_attention_kernel(const AttentionPass& pass) {
  KernelCall call = tensor_core_attention_kernel("short_attention", pass);
  check_lengths(call, pass);
  return call;
}

/// After cuDNN's forward pass on such tensors, does all that `clear_blind_kernel` does. It also
/// computes again the rows that are swamped, and those that are not finite: cuDNN multiplies the
/// values of unseen keys by 0, and they may be NaN. With no such row, it only reads the output.
inline KernelCall mend_rows_kernel(const AttentionPass& pass) {
  KernelCall call = tensor_core_attention_kernel("mend_rows", pass);
  call.define("#define MENDS");
  call.constant("HAS_OFFSETS", pass.scores.has_offsets() ? 1 : 0);
  return call;
}

}  // namespace safednn::detail
