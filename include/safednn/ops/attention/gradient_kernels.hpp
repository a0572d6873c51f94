#pragma once

// Attention's backward pass in small tiles. One kernel has the queries' gradients, and
// another those of the keys and the values. Both compute the scores again, so no sum is shared.

#include "safednn/ops/attention/tile_products.hpp"

namespace safednn::detail {

/// A warp's own rows are queries, or else keys. The others pass through shared memory.
inline constexpr const char* attention_gradient_source = R"cuda(
#if OF_KEYS
  void compute(const Arguments& a, index, index outer, index key_head, index slot) {
    __shared__ Tile<DEPTH> q;
    __shared__ Tile<WIDTH> d_o;
    __shared__ QueryFacts facts[STAGE];
    const Spot spot = locate(key_side(a), outer, slot, OWN_ROWS);
    if (spot.top < 0) return;
    const index batch = spot.batch;
    const Range seen = seeing(a, batch, spot.top, spot.top + OWN_ROWS);
    const Keys own(a, batch, key_head, spot.top + threadIdx.x / 32 * 16);
    const bool is_seen[2] = {!own.ranges[0].is_empty(), !own.ranges[1].is_empty()};
    const OwnRows<HEAD_SIZE, DEPTH> k(KEY_ROW(k, batch, key_head, own.top),
                                      KEY_ROW(k, batch, key_head, own.top + 8), is_seen);
    const OwnRows<VALUE_SIZE, WIDTH> v(KEY_ROW(v, batch, key_head, own.top),
                                       KEY_ROW(v, batch, key_head, own.top + 8), is_seen);

    float dk[DEPTH / 8][4] = {}, dv[WIDTH / 8][4] = {};
    for (index head = key_head * index(a.group); head < (key_head + 1) * index(a.group); ++head) {
      for (index first = seen.first / STAGE * STAGE; first < seen.end; first += CHUNK) {
        const int staged = first % STAGE;
        if (staged == 0) {
          __syncthreads();
          fetch<HEAD_SIZE, DEPTH>(q, first, seen,
                                  [&](index query) { return QUERY_ROW(q, batch, head, query); });
          fetch<VALUE_SIZE, WIDTH>(d_o, first, seen,
                                   [&](index query) { return QUERY_ROW(d_o, batch, head, query); });
          for (int i = threadIdx.x; i < STAGE; i += THREADS)
            facts[i] =
                seen.has(first + i) ? *facts_at(a, batch, head, first + i) : QueryFacts{INFINITE};
          await_tiles<MAY_HIDE_ALL>(q, d_o, [&](int row) { return !facts[row].sees(); });
        }
        if (!sees_some(own.ranges, first)) continue;
        Scores scores, slopes;
        k.multiply(scores, q, staged);
        v.multiply(slopes, d_o, staged);
        differentiate(
            a, scores, slopes, own.ranges, first,
            [&](int r, int column) {
              return Place({batch, head, first + column, own.top + r * 8});
            },
            [&](int, int column) { return facts[staged + column]; });
        add_weighted<WIDTH>(dv, scores, d_o, staged);
        add_weighted<DEPTH>(dk, slopes, q, staged);
      }
    }
    STORE_FOR_KEYS(dk, own, HEAD_SIZE);
    STORE_FOR_KEYS(dv, own, VALUE_SIZE);
  }
#else
  void compute(const Arguments& a, index, index outer, index head, index slot) {
    __shared__ Tile<DEPTH> k;
    __shared__ Tile<WIDTH> v;
    // Under a causal mask, the longest work starts first.
    const Spot spot = locate(query_side(a), outer, index(a.extent[2].value) - 1 - slot, OWN_ROWS);
    if (spot.top < 0) return;
    const Range seen = seen_by(a, spot.batch, spot.top, spot.top + OWN_ROWS);
    const KeyTiles keys{k, v, spot.batch, head / index(a.group), seen};
    const index start = seen.first / STAGE * STAGE;
    if (start < seen.end) keys.start(a, start);
    const Queries own(a, spot.batch, head, spot.top + threadIdx.x / 32 * 16);
    QueryFacts facts[2] = {QueryFacts::of(a, own, 0), QueryFacts::of(a, own, 1)};
    const bool sees[2] = {facts[0].sees(), facts[1].sees()};
    const OwnRows<HEAD_SIZE, DEPTH> q(OWN_ROW(q, own, 0), OWN_ROW(q, own, 1), sees);
    const OwnRows<VALUE_SIZE, WIDTH> d_o(OWN_ROW(d_o, own, 0), OWN_ROW(d_o, own, 1), sees);
    const OwnRows<VALUE_SIZE, WIDTH> o(OWN_ROW(o, own, 0), OWN_ROW(o, own, 1), sees);
    facts[0].mean = row_total(o.dot(d_o, 0));
    facts[1].mean = row_total(o.dot(d_o, 1));

    float dq[DEPTH / 8][4] = {};
    for (index first = start; first < seen.end; first += CHUNK) {
      const int staged = first % STAGE;
      if (staged == 0) {
        if (first > start) {
          __syncthreads();
          keys.start(a, first);
        }
        keys.await<DEPTH>(a, first, k);
      }
      if (!sees_some(own.ranges, first)) continue;
      Scores scores, slopes;
      q.multiply(scores, k, staged);
      d_o.multiply(slopes, v, staged);
      differentiate(
          a, scores, slopes, own.ranges, first,
          [&](int r, int column) { return own.at(r, first + column); },
          [&](int r, int) { return facts[r]; });
      add_weighted<DEPTH>(dq, slopes, k, staged);
    }
    store_query_gradients(a, own, facts, dq);
  }
#endif
)cuda";

/// That of the queries comes first, and fills `facts` for the other.
inline KernelCall attention_gradient_kernel(const AttentionPass& pass, Rows rows,
                                            const TensorRef& facts) {
  const bool of_keys = rows == Rows::keys;
  const Shape& q = pass.q.shape();
  KernelCall call =
      tile_products_kernel(of_keys ? "key_gradients" : "query_gradients", attention_gradient_source,
                           pass, rows, of_keys ? 2 * counted(pass.group()) : 1.5);
  if (is_16_bit_float(pass.q.type)) {
    // Left alone, the compiler takes a few registers too many.
    if (q[3] + pass.v.shape()[3] <= 128) call.fit_blocks(of_keys ? 3 : 4);

    // With wide heads, fewer warps are at hand to fill one another's waits.
    const double crowding = 0.7 + counted(q[3] + pass.v.shape()[3]) / 170;
    Effort effort = call.effort();
    effort.cycles *= crowding;
    effort.waits *= crowding;
    call.set_effort(effort);
  }
  add_differentiation(call, rows, facts);
  if (!of_keys) check_sequences(call, pass);
  return call;
}

}  // namespace safednn::detail
