#pragma once

// The rows that an attention does not use: queries that see no key, and keys that no query sees.
// They may hold anything, and a matrix product would spread their NaN even at a weight of 0.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/ops/attention/score_kernels.hpp"

namespace safednn::detail {

inline bool has_unused(const Scores& scores, Rows rows) {
  return (rows == Rows::keys || scores.has_blind_queries()) &&
         (rows == Rows::queries || scores.has_unseen_keys());
}

/// `pass` with only what decides which rows are used. Fewer options make fewer kernels to compile.
inline AttentionPass with_visibility_only(const AttentionPass& pass) {
  AttentionPass bare{{}, pass.scores, pass.q, pass.k, pass.v, pass.o};
  bare.query_lengths = pass.query_lengths;
  bare.key_lengths = pass.key_lengths;
  bare.mask = pass.mask;
  return bare;
}

inline constexpr const char* used_rows_source = R"cuda(
  void compute(const Arguments& a, index, index batch, index head, index position) {
    const index at = position + index(a.first_position);
    const bool as_query = a.of_queries && !visible(a, batch, at).is_empty();
    const bool as_key =
        a.of_keys && seen_by(a, batch, 0, a.queries).has(at) && !is_masked_out(a, batch, at);
    const bool used = as_query || as_key;
#ifndef FINE_MASK
    if (used && a.in_place) return;
#endif
    for (index d = threadIdx.x % WORKERS * LANES; d < index(a.size); d += WORKERS * LANES) {
      Pack<T, LANES> values{};
      if (used && d < index(a.given_size))
        values = load<LANES>(ROW(from, batch, head, position) + d * a.from_stride[3]);
#ifdef FINE_MASK
      if (is_wild(values) && (!as_query || is_hidden_from_all<QUERY>(a, batch, at)) &&
          (!as_key || is_hidden_from_all<KEY>(a, batch, at))) {
        values = {};
      } else if (used && a.in_place) {
        continue;
      }
#endif
      store(ROW(to, batch, head, position) + d * a.to_stride[3], values);
    }
  }
)cuda";

/// Copies the used rows of a (B, H, S, D), and writes zeros over the others and over any further
/// columns of `to`, which may be `from`. With `first_position`, the tensors are the part that
/// starts there, and the next one with each trip of a loop; without, it can run `side_by_side`.
inline KernelCall used_rows_kernel(const AttentionPass& pass, Rows rows, const TensorRef& from,
                                   const TensorRef& to,
                                   std::optional<std::int64_t> first_position = std::nullopt) {
  const auto lanes = [](const TensorRef& tensor) {
    return widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), 3);
  };
  KernelCall call =
      scores_kernel("used_rows", used_rows_source, with_visibility_only(pass), to.shape(), 8);
  call.constant("LANES", std::min(lanes(from), lanes(to)));
  call.strided("from", from);
  call.strided("to", to);
  call.index_argument("given_size", from.shape()[3]);
  call.index_argument("size", to.shape()[3]);
  call.index_argument("of_queries", rows != Rows::keys ? 1 : 0);
  call.index_argument("of_keys", rows != Rows::queries ? 1 : 0);
  call.index_argument("in_place", from.buffer == to.buffer && from.offset == to.offset ? 1 : 0);
  if (first_position) {
    call.stepping("first_position", *first_position, to.shape()[2]);
  } else {
    call.index_argument("first_position", 0);
  }
  return call;
}

/// Writes zeros over the unused rows of tensors, all in one launch. None, if none has any.
inline std::optional<KernelCall> clear_unused_kernel(const AttentionPass& pass,
                                                     const std::vector<TensorRef>& of_queries,
                                                     const std::vector<TensorRef>& of_keys) {
  std::vector<KernelCall> calls;
  for (const Rows rows : {Rows::queries, Rows::keys}) {
    if (!has_unused(pass.scores, rows)) continue;
    for (const TensorRef& tensor : rows == Rows::queries ? of_queries : of_keys)
      calls.push_back(used_rows_kernel(pass, rows, tensor, tensor));
  }
  return calls.empty() ? std::nullopt : std::optional(side_by_side(calls));
}

/// After cuDNN's forward pass, writes zeros over the output of the queries that see no key. It also
/// mends their statistics, where cuDNN leaves minus infinity or nothing.
inline KernelCall clear_blind_kernel(const AttentionPass& pass) {
  AttentionPass bare = with_visibility_only(pass);
  bare.statistics = pass.statistics;
  KernelCall call = scores_kernel("clear_blind", R"cuda(
                                    void compute(const Arguments& a, index, index batch, index head,
                                                 index query) {
                                      Real* const statistic = ROW(statistics, batch, head, query);
                                      if (!visible(a, batch, query).is_empty() && fabs(*statistic) != INFINITE) return;
                                      if (threadIdx.x % WORKERS == 0) *statistic = INFINITE;
                                      for (index d = threadIdx.x % WORKERS; d < index(a.size); d += WORKERS)
                                        ROW(o, batch, head, query)[d * a.o_stride[3]] = T();
                                    }
                                  )cuda",
                                  bare, pass.o.shape(), 8);
  call.strided("o", pass.o);
  call.index_argument("size", pass.o.shape()[3]);
  return call;
}

/// Writes the query lengths, then the key lengths, clamped to the scores' shape or else that
/// shape's.
inline KernelCall lengths_kernel(const AttentionPass& pass, const TensorRef& queries,
                                 const TensorRef& keys) {
  KernelCall call =
      scores_kernel("lengths", R"cuda(
                      void compute(const Arguments& a, index, index batch, index, index) {
                        a.all_queries[batch] = queries_of(a, batch);
                        a.all_keys[batch] = keys_of(a, batch);
                      }
                    )cuda",
                    with_visibility_only(pass), {pass.scores.shape()[0], 1, 1}, 1);
  check_sequences(call, pass);
  call.tensor("all_queries", queries);
  call.tensor("all_keys", keys);
  return call;
}

}  // namespace safednn::detail
