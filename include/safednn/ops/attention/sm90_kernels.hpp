#pragma once

// Attention's passes on Hopper, in large tiles. As in small ones, the backward pass computes the
// scores once for the queries and once for the keys, so no sum is shared between blocks.

#include "safednn/detail/planner/route.hpp"
#include "safednn/ops/attention/sm90_tiles.hpp"

namespace safednn::detail {

/// A chunk's softmax is computed while the tensor cores add up the values of the one before.
inline constexpr const char* sm90_forward_source = R"cuda(
  Range others_of(const Arguments& a, Spot spot) {
    return keys_seen(a, spot);
  }

  void fetch_own(const Arguments& a, const Item& item, unsigned to) {
    FETCH_QUERIES(q, HEAD_SIZE, to, item);
  }

  void fetch_others(const Arguments& a, const Item& item, Chunks& chunks) {
    for (index first = item.others.first; first - CHUNK < item.others.end; first += CHUNK) {
      if (first < item.others.end) {
        const Slot slot = chunks.to_fill();
        FETCH_KEYS(k, HEAD_SIZE, slot, item, first);
      }
      if (first > item.others.first) {
        const Slot slot = chunks.to_fill();
        FETCH_KEYS(v, VALUE_SIZE, slot, item, first - CHUNK);
      }
    }
  }

  void consume(const Arguments& a, const Item& item, unsigned q, Slot own_slot, Chunks& chunks) {
    const Queries own(a, item.batch, item.head * index(a.group), a.groups[0], item.top + warps_top());
    float sums[WIDTH / 8][4] = {};
    RunningSoftmax softmax;
    if (item.others.is_empty()) {
      own_slot.release();
    } else {
      Scores scores;
      Weights weights;
      const auto weigh = [&](Slot k, index first) {
        k.release();
        softmax.take(a, scores, own, first);
        drop(a, scores, own, first);
      };
      const Slot first_k = chunks.filled();
      fence_async_proxy();
      start_scores<DEPTH>(scores, q, first_k.address);
      await_sums<0>(scores);
      weigh(first_k, item.others.first);
      weights.round(scores);
      for (index first = item.others.first + CHUNK; first < item.others.end; first += CHUNK) {
        const Slot k = chunks.filled(), v = chunks.filled();
        fence_async_proxy();
        start_scores<DEPTH>(scores, q, k.address);
        weights.start_sum(sums, v.address);
        await_sums<1>(scores);
        weigh(k, first);
        await_sums<0>(sums);
        v.release();
        weights.round(scores);
        softmax.fade(sums);
      }
      own_slot.release();
      const Slot v = chunks.filled();
      fence_async_proxy();
      weights.start_sum(sums, v.address);
      await_sums<0>(sums);
      v.release();
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Softmax row = softmax.of_row(a, r);
      store_output(a, own, r, row, sums, row.total);
    }
  }
)cuda";

inline constexpr const char* sm90_query_gradients_source = R"cuda(
  Range others_of(const Arguments& a, Spot spot) {
    return keys_seen(a, spot);
  }

  void fetch_own(const Arguments& a, const Item& item, unsigned to) {
    FETCH_QUERIES(q, HEAD_SIZE, to, item);
    FETCH_QUERIES(d_o, VALUE_SIZE, to + bytes_of(OWN_ROWS, DEPTH), item);
  }

  void fetch_others(const Arguments& a, const Item& item, Chunks& chunks) {
    for (index first = item.others.first; first < item.others.end; first += CHUNK) {
      const Slot k = chunks.to_fill();
      FETCH_KEYS(k, HEAD_SIZE, k, item, first);
      const Slot v = chunks.to_fill();
      FETCH_KEYS(v, VALUE_SIZE, v, item, first);
    }
  }

  __forceinline__ QueryFacts facts_with_mean(const Arguments& a, const Queries& own, int r) {
    QueryFacts facts = QueryFacts::of(a, own, r);
    float share = 0;
#pragma unroll
    for (int left = 0; left < VALUE_SIZE; left += 32) {
      const int d = left + threadIdx.x % 4 * 8;
      if (own.ranges[r].is_empty() || d >= VALUE_SIZE) continue;
      const auto o = load<8>(OWN_ROW(o, own, r) + d), d_o = load<8>(OWN_ROW(d_o, own, r) + d);
#pragma unroll
      for (int i = 0; i < 8; ++i) share += widen(o[i]) * widen(d_o[i]);
    }
    facts.mean = row_total(share);
    return facts;
  }

  void consume(const Arguments& a, const Item& item, unsigned q, Slot own_slot, Chunks& chunks) {
    const Queries own(a, item.batch, item.head * index(a.group), a.groups[0], item.top + warps_top());
    const QueryFacts facts[2] = {facts_with_mean(a, own, 0), facts_with_mean(a, own, 1)};
    float dq[DEPTH / 8][4] = {};
    for (index first = item.others.first; first < item.others.end; first += CHUNK) {
      const Slot k = chunks.filled(), v = chunks.filled();
      Scores scores, slopes;
      fence_async_proxy();
      start_scores<DEPTH>(scores, q, k.address);
      start_scores<WIDTH>(slopes, q + bytes_of(OWN_ROWS, DEPTH), v.address);
      await_sums<0>(scores);
      await_sums<0>(slopes);
      v.release();
      differentiate(
          a, scores, slopes, own.ranges, first,
          [&](int r, int column) { return own.at(r, first + column); },
          [&](int r, int) { return facts[r]; });
      Weights weights;
      weights.round(slopes);
      weights.start_sum(dq, k.address);
      await_sums<0>(dq);
      k.release();
    }
    own_slot.release();
    store_query_gradients(a, own, facts, dq);
  }
)cuda";

/// It may have only dK or only dV, if the registers cannot hold both.
inline constexpr const char* sm90_key_gradients_source = R"cuda(
  Range others_of(const Arguments& a, Spot spot) {
    return seeing(a, spot.batch, spot.top, spot.top + OWN_ROWS);
  }

  QueryFacts* facts_beside(Slot q) {
    extern __shared__ __align__(1024) unsigned char memory[];
    return (QueryFacts*)(memory + FACTS_AT) + q.number * CHUNK;
  }

  void fetch_own(const Arguments& a, const Item& item, unsigned to) {
    const index rows = keys_of(a, item.batch) - item.top;
    fetch_rows<OWN_ROWS, HEAD_SIZE>(to, [&](int row) {
      return Row{KEY_ROW(k, item.batch, item.head, item.top + row), row < rows};
    });
    fetch_rows<OWN_ROWS, VALUE_SIZE>(to + bytes_of(OWN_ROWS, DEPTH), [&](int row) {
      return Row{KEY_ROW(v, item.batch, item.head, item.top + row), row < rows};
    });
  }

  void fetch_others(const Arguments& a, const Item& item, Chunks& chunks) {
    const index batch = item.batch, group = a.group;
    for (index head = item.head * group; head < (item.head + 1) * group; ++head) {
      for (index first = item.others.first; first < item.others.end; first += CHUNK) {
        const auto is_used = [&](int row) {
          return first + row < item.others.end &&
                 (!MAY_HIDE_ALL || facts_at(a, batch, head, first + row)->sees());
        };
        const Slot q = chunks.to_fill();
        if (const int row = threadIdx.x; row < CHUNK)
          copy_word(facts_beside(q) + row, facts_at(a, batch, head, first + row),
                    first + row < item.others.end);
        fetch_rows<CHUNK, HEAD_SIZE>(q.address, [&](int row) {
          return Row{QUERY_ROW(q, batch, head, first + row), is_used(row)};
        });
        q.hand_over();
        const Slot d_o = chunks.to_fill();
        fetch_rows<CHUNK, VALUE_SIZE>(d_o.address, [&](int row) {
          return Row{QUERY_ROW(d_o, batch, head, first + row), is_used(row)};
        });
        d_o.hand_over();
      }
    }
  }

  void consume(const Arguments& a, const Item& item, unsigned k, Slot own_slot, Chunks& chunks) {
    const Keys own(a, item.batch, item.head, item.top + warps_top());
    float dk[DEPTH / 8][4] = {}, dv[WIDTH / 8][4] = {};
    for (index head = item.head * index(a.group); head < (item.head + 1) * index(a.group); ++head) {
      for (index first = item.others.first; first < item.others.end; first += CHUNK) {
        const Slot q = chunks.filled(), d_o = chunks.filled();
        Scores scores, slopes;
        fence_async_proxy();
        start_scores<DEPTH>(scores, k, q.address);
        if constexpr (HAS_DK) start_scores<WIDTH>(slopes, k + bytes_of(OWN_ROWS, DEPTH), d_o.address);
        await_sums<0>(scores);
        if constexpr (HAS_DK) await_sums<0>(slopes);
        differentiate(
            a, scores, slopes, own.ranges, first,
            [&](int r, int column) {
              return Place({item.batch, head, first + column, own.top + r * 8});
            },
            [&](int, int column) { return facts_beside(q)[column]; });
        Weights of_values, of_keys;
        if constexpr (HAS_DV) of_values.round(scores);
        if constexpr (HAS_DK) of_keys.round(slopes);
        if constexpr (HAS_DV) of_values.start_sum(dv, d_o.address);
        if constexpr (HAS_DK) of_keys.start_sum(dk, q.address);
        if constexpr (HAS_DV) await_sums<0>(dv);
        if constexpr (HAS_DK) await_sums<0>(dk);
        q.release();
        d_o.release();
      }
    }
    own_slot.release();
    if constexpr (HAS_DK) STORE_FOR_KEYS(dk, own, HEAD_SIZE);
    if constexpr (HAS_DV) STORE_FOR_KEYS(dv, own, VALUE_SIZE);
  }
)cuda";

/// For 16-bit heads of up to 256 in whole words. Under a fine mask, unused keys must be finite.
inline void attend_in_large_tiles(Route& route, const AttentionPass& pass) {
  const Capacity& gpu = route.platform().capacity;
  const auto kernel = [&](const char* name, const char* body, const Sm90Attention& work) {
    if (!work.shares_counter())
      return work.kernel(name, body, {workspace_buffer, DataType::int32, Layout{1}, 4});
    const TensorRef counter = route.scratch(DataType::int32, {1});
    route.add(kernel_step("clear the counter", zero_kernel(counter)));
    return work.kernel(name, body, counter);
  };
  const std::int64_t head = pass.q.shape()[3], value = pass.v.shape()[3],
                     widest = std::max(head, value);
  const std::int64_t long_chunk =
      widest <= 128 && !pass.bias && !pass.mask ? 128 : 64;  // As the registers allow.
  if (!pass.gradients) {
    KernelCall call =
        kernel("sm90_attention", sm90_forward_source, {pass, Rows::queries, long_chunk, 2, gpu});
    check_sequences(call, pass);
    return route.add(kernel_step("forward", call));
  }

  const TensorRef facts = route.scratch(DataType::float32, pass.statistics->shape().with(3, 4));
  KernelCall of_queries = kernel("sm90_query_gradients", sm90_query_gradients_source,
                                 {pass, Rows::queries, widest <= 128 ? long_chunk : 32, 3, gpu});
  add_differentiation(of_queries, Rows::queries, facts);
  check_sequences(of_queries, pass);
  route.add(kernel_step("dQ", of_queries));

  const auto add_for_keys = [&](const char* name, bool has_dk, bool has_dv) {
    KernelCall call = kernel(
        "sm90_key_gradients", sm90_key_gradients_source,
        {pass, Rows::keys, widest <= 128 ? 64 : 32, (has_dk ? 3.0 : 1.0) + (has_dv ? 1 : 0), gpu});
    add_differentiation(call, Rows::keys, facts);
    call.constant("HAS_DK", has_dk ? 1 : 0);
    call.constant("HAS_DV", has_dv ? 1 : 0);
    route.add(kernel_step(name, call));
  };
  if (head + value <= 256) return add_for_keys("dK and dV", true, true);
  add_for_keys("dK", true, false);
  add_for_keys("dV", false, true);
}

}  // namespace safednn::detail
