#pragma once

// Attention's forward pass in small tiles, for any GPU. On Hopper it is for floats,
// and for few keys and small heads. It also mends the rows that cuDNN gets wrong.

#include "safednn/ops/attention/tile_products.hpp"

namespace safednn::detail {

/// A warp takes 16 queries, and keeps their scores and sums in registers, as `mma` lays them out.
inline constexpr const char* short_attention_source =
    R"cuda(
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
      if (range.is_empty() || (!HAS_ADDEND && statistic == -INFINITE)) return Found::blind;
      return zero == 0 && fabs(statistic) < (HAS_ADDEND ? SWAMPING : INFINITE) ? Found::right
                                                                               : Found::wrong;
    }
  };
#endif

  void compute(const Arguments& a, index, index outer, index head, index slot) {
    __shared__ Tile<DEPTH> k;
    __shared__ Tile<WIDTH> v;
    // Under a causal mask, the longest work starts first.
    const Spot spot = locate(query_side(a), outer, index(a.extent[2].value) - 1 - slot, OWN_ROWS);
    if (spot.top < 0) return;
    const index batch = spot.batch, top = spot.top + threadIdx.x / 32 * 16;
#ifdef MENDS
    const index mine = top + threadIdx.x % 32 / 4;
    const Inspection inspections[2] = {{a, batch, head, mine}, {a, batch, head, mine + 8}};
#endif
    Range seen = seen_by(a, batch, spot.top, spot.top + OWN_ROWS);
    Queries own(a, batch, head, top);
#ifdef MENDS
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Found found = inspections[r].verdict(own.ranges[r]);
      if (found == Found::right) own.exists[r] = false;
      if (found != Found::wrong) own.ranges[r] = {0, 0};
    }
    if (!__syncthreads_or(!own.ranges[0].is_empty() || !own.ranges[1].is_empty())) {
      if (!__any_sync(~0u, own.exists[0] || own.exists[1])) return;
      seen = {0, 0};
    }
#endif

    const OwnRows<HEAD_SIZE, DEPTH> q(OWN_ROW(q, own, 0), OWN_ROW(q, own, 1),
                                      {!own.ranges[0].is_empty(), !own.ranges[1].is_empty()});
    float sums[WIDTH / 8][4] = {}, divisors[1][4] = {};
    RunningSoftmax softmax;
    const KeyTiles keys{k, v, batch, head / index(a.group), seen};
    for (index first = seen.first / STAGE * STAGE; first < seen.end; first += CHUNK) {
      const int staged = first % STAGE;
      if (staged == 0) {
        if (first > seen.first) __syncthreads();
        keys.start(a, first);
        keys.await<WIDTH>(a, first, v);
      }
      if (!sees_some(own.ranges, first)) continue;

      Scores scores;
      q.multiply(scores, k, staged);
      softmax.take(a, scores, own, first);
      softmax.fade(sums);
#if SIXTEEN_BITS  // A row is divided by the total of its rounded weights, so their errors cancel.
      softmax.fade(divisors);
      add_weights(divisors[0], scores);
#endif
      drop(a, scores, own, first);
      add_weighted<WIDTH>(sums, scores, v, staged);
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Softmax row = softmax.of_row(a, r);
      store_output(a, own, r, row, sums, SIXTEEN_BITS ? divisors[0][2 * r] : row.total);
    }
  }
    )cuda";

inline KernelCall tensor_core_attention_kernel(const char* name, const AttentionPass& pass) {
  return tile_products_kernel(name, short_attention_source, pass, Rows::queries, 1);
}

/// A forward pass whose heads have at most 512 bytes, in whole words.
inline KernelCall short_attention_kernel(const AttentionPass& pass) {
  KernelCall call = tensor_core_attention_kernel("short_attention", pass);
  check_sequences(call, pass);
  return call;
}

/// After cuDNN's forward pass on such tensors, does all that `clear_blind_kernel` does. It also
/// computes again the rows that are swamped, and those that are not finite: cuDNN multiplies the
/// values of unseen keys by 0, and they may be NaN. With no such row, it only reads the output.
inline KernelCall mend_rows_kernel(const AttentionPass& pass) {
  KernelCall call = tensor_core_attention_kernel("mend_rows", pass);
  call.define("#define MENDS");
  call.constant("HAS_ADDEND", pass.scores.has_addend() ? 1 : 0);
  call.set_effort({distinct_bytes(pass.o), call.effort().blocks, 200});
  return call;
}

}  // namespace safednn::detail
