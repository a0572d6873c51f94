#pragma once

// Attention's backward pass on tensor cores. One kernel has the queries' gradients, and
// another those of the keys and the values. Both compute the scores again, so no sum is shared.

#include "safednn/ops/attention/row_kernels.hpp"
#include "safednn/ops/attention/tile_products.hpp"

namespace safednn::detail {

/// A warp's own rows are queries, or else keys. The others pass through shared memory.
inline constexpr const char* attention_gradient_source = R"cuda(
  // What the forward pass has left of a query's softmax, and the mean of its probabilities'
  // gradients.
  struct alignas(16) QueryFacts {
    float most, share, mean;  // The most of a query that sees nothing is infinite.

    static QueryFacts of(const Arguments& a, index batch, index head, index query) {
      if (query >= queries_of(a, batch)) return {INFINITE, 1};
      const float statistic = *ROW(statistics, batch, head, query);
#ifdef SWAMPED
      const float* const apart = ROW(swamped, batch, head, query);
      if (statistic == INFINITE && apart[1] != 0) return {apart[0], 1 / apart[1]};
#endif
      return {statistic, 1};
    }

    bool sees() const { return most != INFINITE; }

    // A swamped score that is computed again may round to a whole step above the maximum.
    float probability(float score) const {
      float exponent;
      asm("min.NaN.f32 %0, %1, 0.0;" : "=f"(exponent) : "f"(score - most));
      if (!sees() || score == -INFINITE) return 0;
#ifdef SWAMPED
      return quick_exp(exponent) * share;
#else
      return quick_exp(exponent);
#endif
    }
  };

  // Turns the products of Q and K into dropped probabilities, and those of dO and V into the first
  // ones' gradients. `facts_of` takes a thread's row, and a column of the chunk.
  template <class Facts>
  __forceinline__ void differentiate(const Arguments& a, Scores& scores, Scores& slopes,
                                     const Range (&ranges)[2], index batch, index head, index top,
                                     index first, Facts facts_of) {
    const auto take = [&](bool is_whole) {
#pragma unroll
      for (int i = 0; i < CHUNK / 2; ++i) {
        const int r = i / 2 % 2, column = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
        const index own = top + r * 8, other = first + column;
        const Place at({batch, head, OF_KEYS ? other : own, OF_KEYS ? own : other});
        const QueryFacts facts = facts_of(r, column);
        float &value = scores[i / 4][i % 4], &slope = slopes[i / 4][i % 4];
        const float p = facts.probability(score_if(is_whole || ranges[r].has(other), a, value, at));
        const float factor = kept(a, at);
        slope = p == 0 ? 0 : p * float(a.scale) * (factor * slope - facts.mean);
        value = p * factor;
      }
    };
    sees_all(ranges, first) ? take(true) : take(false);
  }

#if OF_KEYS
  // The queries that see some key from `first` up to `end`.
  Range seeing(const Arguments& a, index batch, index first, index end) {
    const index queries = queries_of(a, batch), keys = keys_of(a, batch);
    const index shift = a.bottom_right ? keys - queries : 0;
    if (first >= keys) return {0, 0};
    return {max(first - index(a.keys_after) - shift, index(0)),
            min(min(end, keys) + index(a.keys_before) - shift, queries)};
  }

  void compute(const Arguments& a, index, index batch, index key_head, index block) {
    __shared__ __align__(16) Tile<DEPTH> q;
    __shared__ __align__(16) Tile<WIDTH> d_o;
    __shared__ QueryFacts facts[STAGE];
    const index top = block * OWN_ROWS + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    const Range seen = seeing(a, batch, block * OWN_ROWS, (block + 1) * OWN_ROWS);
    const Range ranges[2] = {seeing(a, batch, top, top + 1), seeing(a, batch, top + 8, top + 9)};
    const bool is_seen[2] = {!ranges[0].is_empty(), !ranges[1].is_empty()};
    const OwnRows<HEAD_SIZE, DEPTH> k(ROW(k, batch, key_head, top), a.k_stride[2], is_seen);
    const OwnRows<VALUE_SIZE, WIDTH> v(ROW(v, batch, key_head, top), a.v_stride[2], is_seen);

    float dk[DEPTH / 8][4] = {}, dv[WIDTH / 8][4] = {};
    for (index head = key_head * index(a.group); head < (key_head + 1) * index(a.group); ++head) {
      for (index first = seen.first / STAGE * STAGE; first < seen.end; first += CHUNK) {
        const int staged = first % STAGE;
        if (staged == 0) {
          __syncthreads();
          fetch<HEAD_SIZE, DEPTH>(q, ROW(q, batch, head, 0), a.q_stride[2], first, seen);
          fetch<VALUE_SIZE, WIDTH>(d_o, ROW(d_o, batch, head, 0), a.d_o_stride[2], first, seen);
          for (int i = threadIdx.x; i < STAGE; i += THREADS) {
            const float mean = seen.has(first + i) ? *ROW(means, batch, head, first + i) : 0;
            facts[i] = QueryFacts::of(a, batch, head, first + i);
            facts[i].mean = mean;
          }
          await_tiles<MAY_HIDE_ALL>(q, d_o, [&](int row) { return !facts[row].sees(); });
        }
        if (!sees_some(ranges, first)) continue;
        Scores scores, slopes;
        k.multiply(scores, q, staged);
        v.multiply(slopes, d_o, staged);
        differentiate(a, scores, slopes, ranges, batch, head, top, first,
                      [&](int, int column) { return facts[staged + column]; });
        add_weighted<WIDTH>(dv, scores, d_o, staged);
        add_weighted<DEPTH>(dk, slopes, q, staged);
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (top + r * 8 >= index(a.keys)) continue;
      store_row<HEAD_SIZE>(ROW(dk, batch, key_head, top + r * 8), dk, r,
                           [&](float sum) { return is_seen[r] ? sum : 0; });
      store_row<VALUE_SIZE>(ROW(dv, batch, key_head, top + r * 8), dv, r,
                            [&](float sum) { return is_seen[r] ? sum : 0; });
    }
  }
#else
  void compute(const Arguments& a, index, index batch, index head, index block) {
    __shared__ __align__(16) Tile<DEPTH> k;
    __shared__ __align__(16) Tile<WIDTH> v;
    block = index(a.extent[2].value) - 1 -
            block;  // Under a causal mask, the longest work starts first.
    const index top = block * OWN_ROWS + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    const Range seen = seen_by(a, batch, block * OWN_ROWS, (block + 1) * OWN_ROWS);
    const KeyTiles keys{k, v, batch, head / index(a.group), seen};
    const index start = seen.first / STAGE * STAGE;
    if (start < seen.end) keys.start(a, start);
    const Range ranges[2] = {visible(a, batch, top), visible(a, batch, top + 8)};
    QueryFacts facts[2] = {QueryFacts::of(a, batch, head, top),
                           QueryFacts::of(a, batch, head, top + 8)};
    const bool sees[2] = {facts[0].sees(), facts[1].sees()};
    const OwnRows<HEAD_SIZE, DEPTH> q(ROW(q, batch, head, top), a.q_stride[2], sees);
    const OwnRows<VALUE_SIZE, WIDTH> d_o(ROW(d_o, batch, head, top), a.d_o_stride[2], sees);
    const OwnRows<VALUE_SIZE, WIDTH> o(ROW(o, batch, head, top), a.o_stride[2], sees);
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
      if (!sees_some(ranges, first)) continue;
      Scores scores, slopes;
      q.multiply(scores, k, staged);
      d_o.multiply(slopes, v, staged);
      differentiate(a, scores, slopes, ranges, batch, head, top, first,
                    [&](int r, int) { return facts[r]; });
      add_weighted<DEPTH>(dq, slopes, k, staged);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (top + r * 8 >= index(a.queries)) continue;
      store_row<HEAD_SIZE>(ROW(dq, batch, head, top + r * 8), dq, r,
                           [&](float sum) { return sees[r] ? sum : 0; });
      if (threadIdx.x % 4 == 0) *ROW(means, batch, head, top + r * 8) = facts[r].mean;
    }
  }
#endif
)cuda";

/// That of the queries comes first, and leaves a float for each of them in `means`, for the other.
inline KernelCall attention_gradient_kernel(const AttentionPass& pass, Rows rows,
                                            const TensorRef& means) {
  const bool of_keys = rows == Rows::keys;
  const Shape &q = pass.q.shape(), &k = pass.k.shape();
  KernelCall call = of_keys ? tile_products_kernel("key_gradients", attention_gradient_source, pass,
                                                   k, q[2], 2 * counted(q[1] / k[1]))
                            : tile_products_kernel("query_gradients", attention_gradient_source,
                                                   pass, q, k[2], 1.5);
  if (is_16_bit_float(pass.q.type)) {
    call.fit_blocks(of_keys ? 3 : 4);  // Left alone, the compiler takes a few registers too many.

    // With wide heads, fewer warps are at hand to fill one another's waits.
    const double crowding = 0.7 + counted(q[3] + pass.v.shape()[3]) / 170;
    Effort effort = call.effort();
    effort.cycles *= crowding;
    effort.waits *= crowding;
    call.set_effort(effort);
  }
  call.define(message("#define OF_KEYS ", of_keys ? 1 : 0));
  call.constant("MAY_HIDE_ALL", pass.mask || pass.bias ? 1 : 0);
  call.strided("means", means);
  if (!of_keys) check_lengths(call, pass);
  return call;
}

}  // namespace safednn::detail
