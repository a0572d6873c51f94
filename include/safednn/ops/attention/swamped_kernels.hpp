#pragma once

// The gradients of the swamped rows, which cuDNN's backward pass has passed over.

#include <algorithm>
#include <cstdint>

#include "safednn/ops/attention/score_kernels.hpp"

namespace safednn::detail {

/// A block takes `SPAN` positions of one key head, as queries and then as keys, and a warp one row
/// at a time. The time follows the number of swamped rows: with none, a block only reads their
/// statistics.
inline constexpr const char* swamped_gradients_source = R"cuda(
  // One row, spread over the lanes of a warp.
  template <int SIZE>
  struct Spread {
    static constexpr int PARTS = (SIZE + 31) / 32;
    float part[PARTS] = {};

    Spread() = default;
    Spread(const T* row) {
#pragma unroll
      for (int i = 0; i < PARTS; ++i) part[i] = column(i) < SIZE ? widen(row[column(i)]) : 0;
    }
    static int column(int i) { return i * 32 + threadIdx.x % 32; }

    float dot(const Spread& other) const {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < PARTS; ++i) sum += part[i] * other.part[i];
      for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
      return sum;
    }
    void add(float factor, const Spread& other) {
#pragma unroll
      for (int i = 0; i < PARTS; ++i) part[i] += factor * other.part[i];
    }
    void add_to(T* row) const {
#pragma unroll
      for (int i = 0; i < PARTS; ++i) {
        if (part[i] != 0) row[column(i)] = narrow<T>(widen(row[column(i)]) + part[i]);
      }
    }
  };

  bool is_swamped(const Arguments& a, index batch, index head, index query) {
    return query < index(a.queries) && *ROW(statistics, batch, head, query) == INFINITE &&
           ROW(swamped, batch, head, query)[1] != 0;
  }

  // Most swamped rows are padding, which no loss depends on.
  bool has_gradient(const Arguments& a, index batch, index head, index query) {
    if (!is_swamped(a, batch, head, query)) return false;
    bool some = false;
    for (int d = 0; d < VALUE_SIZE; d += 8) {
      const auto values = load<8>(ROW(d_o, batch, head, query) + d);
#pragma unroll
      for (int i = 0; i < 8; ++i) some |= widen(values[i]) != 0;
    }
    return some;
  }

  struct Query {
    index batch, head, position;
    Spread<HEAD_SIZE> q;
    Spread<VALUE_SIZE> d_o;
    float mean;

    Query(const Arguments& a, index b, index h, index p)
        : batch(b),
          head(h),
          position(p),
          q(ROW(q, b, h, p)),
          d_o(ROW(d_o, b, h, p)),
          mean(d_o.dot(ROW(o, b, h, p))) {}

    // The dropped probability of a key in its range, and the gradient of their product.
    float2 terms(const Arguments& a, index key, const Spread<HEAD_SIZE>& k,
                 const Spread<VALUE_SIZE>& v) const {
      const Place at{{batch, head, position, key}};
      const float p = remembered_probability(a, batch, head, position, score(a, q.dot(k), at));
      if (p == 0) return {0, 0};
      const float factor = kept(a, at);
      return {p * factor, float(a.scale) * p * (factor * d_o.dot(v) - mean)};
    }
  };

  void compute(const Arguments& a, index, index batch, index key_head, index block) {
    const index queries = a.queries, first_head = key_head * index(a.group),
                end_head = first_head + index(a.group);
    bool some = false;
    for (index head = first_head; head < end_head; ++head) {
      for (index query = threadIdx.x; query < queries; query += THREADS)
        some = some || has_gradient(a, batch, head, query);
    }
    if (!__syncthreads_or(some)) return;

    for (index position = block * SPAN + threadIdx.x / 32; position < (block + 1) * SPAN;
         position += THREADS / 32) {
      for (index head = first_head; head < end_head; ++head) {
        if (!has_gradient(a, batch, head, position)) continue;
        const Query query(a, batch, head, position);
        const Range range = visible(a, batch, position);
        Spread<HEAD_SIZE> dq;
        for (index key = range.first; key < range.end; ++key) {
          const Spread<HEAD_SIZE> k(ROW(k, batch, key_head, key));
          dq.add(query.terms(a, key, k, ROW(v, batch, key_head, key)).y, k);
        }
        dq.add_to(ROW(dq, batch, head, position));
      }

      if (position >= index(a.keys)) continue;
      const Spread<HEAD_SIZE> k(ROW(k, batch, key_head, position));
      const Spread<VALUE_SIZE> v(ROW(v, batch, key_head, position));
      Spread<HEAD_SIZE> dk;
      Spread<VALUE_SIZE> dv;
      for (index head = first_head; head < end_head; ++head) {
        for (index first = 0; first < queries; first += 32) {
          const index mine = first + threadIdx.x % 32;
          const bool counts =
              is_swamped(a, batch, head, mine) && visible(a, batch, mine).has(position);
          for (unsigned rest = __ballot_sync(~0u, counts); rest != 0; rest &= rest - 1) {
            const Query query(a, batch, head, first + __ffs(rest) - 1);
            const float2 terms = query.terms(a, position, k, v);
            dv.add(terms.x, query.d_o);
            dk.add(terms.y, query.q);
          }
        }
      }
      dk.add_to(ROW(dk, batch, key_head, position));
      dv.add_to(ROW(dv, batch, key_head, position));
    }
  }
)cuda";

/// Adds to the gradients of a 16-bit `pass`, whose heads lie in whole 16-byte words, and whose
/// unseen keys are finite.
inline KernelCall swamped_gradients_kernel(const AttentionPass& pass) {
  constexpr std::int64_t span = 64;
  const Shape& q = pass.q.shape();
  const Shape& k = pass.k.shape();
  KernelCall call = scores_kernel("swamped_gradients", swamped_gradients_source, pass,
                                  k.with(2, divide_up(std::max(q[2], k[2]), span)), block_threads);
  call.constant("SPAN", span);
  call.constant("HEAD_SIZE", q[3]);
  call.constant("VALUE_SIZE", pass.v.shape()[3]);
  add_attention_tensors(call, pass);
  return call;
}

}  // namespace safednn::detail
