#pragma once

// Attention's forward pass on tensor cores. In 16 bits it is for few keys and small heads, where
// cuDNN's tiles are mostly empty, and it mends the rows that cuDNN gets wrong. For floats cuDNN has
// nothing.

#include "safednn/ops/attention/tile_products.hpp"

namespace safednn::detail {

/// A warp takes 16 queries, and keeps their scores and sums in registers, as `mma` lays them out.
inline constexpr const char* short_attention_source = R"cuda(
  // A row's softmax so far. Each of its four threads has a share of the total.
  struct RunningSoftmax {
    float most = -INFINITE, total = 0;

    // Turns row `R` of `scores` into weights, and scales the sums of the earlier ones to match.
    template <int R>
    void take(Scores& scores, float (&sums)[WIDTH / 8][4], float (&divisors)[4]) {
      const float before = most;
#pragma unroll
      for (auto& four : scores) most = fmax(most, fmax(four[2 * R], four[2 * R + 1]));
      most = fmax(most, __shfl_xor_sync(~0u, most, 1));
      most = fmax(most, __shfl_xor_sync(~0u, most, 2));
      const float shift = most == -INFINITE ? 0 : most, fading = quick_exp(before - shift);
      float part = 0;
#pragma unroll
      for (int i = 2 * R; i < 2 * R + 2; ++i) {
#pragma unroll
        for (auto& four : scores) part += four[i] = quick_exp(four[i] - shift);
#pragma unroll
        for (auto& four : sums) four[i] *= fading;
      }
      total = total * fading + part;
      divisors[2 * R] *= fading;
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
      const float zero = row_total(zero_if_finite);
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
    block = index(a.extent[2].value) - 1 -
            block;  // Under a causal mask, the longest work starts first.
    const index top = block * OWN_ROWS + threadIdx.x / 32 * 16 + lane / 4;
#ifdef MENDS
    const Inspection inspections[2] = {{a, batch, head, top}, {a, batch, head, top + 8}};
#endif
    const index key_head = head / index(a.group);
    Range seen = seen_by(a, batch, block * OWN_ROWS, (block + 1) * OWN_ROWS);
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

    const OwnRows<HEAD_SIZE, DEPTH> q(ROW(q, batch, head, top), a.q_stride[2],
                                      {!ranges[0].is_empty(), !ranges[1].is_empty()});
    float sums[WIDTH / 8][4] = {}, divisors[4] = {};
    RunningSoftmax rows[2];
    const KeyTiles keys{k, v, batch, key_head, seen};
    for (index first = seen.first / STAGE * STAGE; first < seen.end; first += CHUNK) {
      const int staged = first % STAGE;
      if (staged == 0) {
        if (first > seen.first) __syncthreads();
        keys.start(a, first);
        keys.await<WIDTH>(a, first, v);
      }
      if (!sees_some(ranges, first)) continue;

      Scores scores;
      q.multiply(scores, k, staged);
      const auto make_scores = [&](bool is_whole) {
#pragma unroll
        for (int i = 0; i < CHUNK / 2; ++i) {
          const int r = i / 2 % 2;
          const index key = first + i / 4 * 8 + column + i % 2;
          float& value = scores[i / 4][i % 4];
          value =
              score_if(is_whole || ranges[r].has(key), a, value, {{batch, head, top + r * 8, key}});
        }
      };
      sees_all(ranges, first) ? make_scores(true) : make_scores(false);
      rows[0].take<0>(scores, sums, divisors);
      rows[1].take<1>(scores, sums, divisors);
#if SIXTEEN_BITS  // A row is divided by the total of its rounded weights, so their errors cancel.
      add_weights(divisors, scores);
#endif
#ifdef DROPOUT
#pragma unroll
      for (int i = 0; i < CHUNK / 2; ++i) {
        scores[i / 4][i % 4] *=
            kept(a, {{batch, head, top + i / 2 % 2 * 8, first + i / 4 * 8 + column + i % 2}});
      }
#endif
      add_weighted<WIDTH>(sums, scores, v, staged);
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float total = row_total(rows[r].total);
      const float divisor = SIXTEEN_BITS ? divisors[2 * r] : total, share = 1 / divisor;
      const index query = top + r * 8;
      if (!writes[r]) continue;
      store_row<VALUE_SIZE>(ROW(o, batch, head, query), sums, r,
                            [&](float sum) { return divisor == 0 ? 0 : sum * share; });
      if (column == 0) remember(a, batch, head, query, {rows[r].most, total});
    }
  }
)cuda";

inline KernelCall tensor_core_attention_kernel(const char* name, const AttentionPass& pass) {
  return tile_products_kernel(name, short_attention_source, pass, pass.q.shape(), pass.k.shape()[2],
                              1);
}

/// A forward pass whose heads have at most 512 bytes, in whole words.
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
  call.set_effort({distinct_bytes(pass.o), call.effort().blocks, 200});
  return call;
}

}  // namespace safednn::detail
