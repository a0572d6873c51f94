#pragma once

// What attention's kernels share: the masks and the dropout of one score, and sums over a row.

#include <cstdint>
#include <optional>
#include <string>

#include "safednn/kernels/dropout.hpp"
#include "safednn/kernels/kernel_call.hpp"
#include "safednn/specs/scores.hpp"

namespace safednn::detail {

/// What `Scores` needs besides the products.
struct ScoreTensors {
  std::optional<TensorRef> bias, mask, query_lengths, key_lengths, random;
};

/// One attention, on tensors that a route has placed. Its own are (B, H, S, D).
struct AttentionPass : ScoreTensors {
  struct Gradients {
    TensorRef d_o, dq, dk, dv;
  };

  Scores scores;
  TensorRef q, k, v, o;

  /// (B, H, queries, 1): the log of each row's sum of exponentials, or plus infinity for a row
  /// that sees nothing. Forward writes it, if it is there.
  std::optional<TensorRef> statistics{};
  std::optional<Gradients> gradients{};  ///< If so, this is the backward pass.
};

inline constexpr const char* scores_source = R"cuda(
using Real = decltype(widen(T()));
using Place = Position<4>;
enum { BATCH, HEAD, QUERY, KEY };
#define INFINITE Real(__int_as_float(0x7f800000))

struct Range {
  index first, end;
  bool has(index key) const { return key >= first && key < end; }
};

index clamped(index length, index most) { return min(max(length, index(0)), most); }

index queries_of(const Arguments& a, index batch) {
#ifdef QUERY_LENGTHS
  return clamped(a.query_lengths[batch], a.queries);
#else
  return a.queries;
#endif
}

index keys_of(const Arguments& a, index batch) {
#ifdef KEY_LENGTHS
  return clamped(a.key_lengths[batch], a.keys);
#else
  return a.keys;
#endif
}

Range visible(const Arguments& a, index batch, index query) {
  const index queries = queries_of(a, batch), keys = keys_of(a, batch);
  if (query >= queries) return {0, 0};
  const index own = query + (a.bottom_right ? keys - queries : 0);
  return {max(own - index(a.keys_before), index(0)), min(own + index(a.keys_after) + 1, keys)};
}

// The score that a product of a query and a key in its range becomes.
Real score(const Arguments& a, Real product, Place at) {
  Real offset = 0;
#ifdef BIAS
  offset += widen(a.bias[at.offset(a.bias_stride)]);
#endif
#ifdef BOOLEAN_MASK
  if (!a.mask[at.offset(a.mask_stride)]) return -INFINITE;
#endif
#ifdef ADDITIVE_MASK
  offset += widen(a.mask[at.offset(a.mask_stride)]);
#endif
  return offset == -INFINITE ? offset : product * Real(a.scale) + offset;
}

// What dropout multiplies a probability by.
Real kept(const Arguments& a, Place at) {
#ifdef DROPOUT
  const int64_t position = ((at.at[BATCH] * a.heads + at.at[HEAD]) * a.queries + at.at[QUERY]) * a.keys + at.at[KEY];
  const auto numbers = draw(a, position);
  const int lane = position & 3;
  const unsigned number = lane < 2 ? numbers[0] * (lane == 0) + numbers[1] * (lane == 1)
                                   : numbers[2] * (lane == 2) + numbers[3] * (lane == 3);
  return keeps(a, number) ? Real(a.kept_scale) : 0;
#else
  return 1;
#endif
}

// The maximum or the sum over the WORKERS threads of a row: a warp, or the whole block.
template <bool MAXIMUM> Real over_row(Real value) {
  const auto combine = [](Real x, Real y) { return MAXIMUM ? fmax(x, y) : x + y; };
  for (int lanes = 16; lanes > 0; lanes /= 2) value = combine(value, __shfl_xor_sync(~0u, value, lanes));
  if constexpr (WORKERS > 32) {
    __shared__ Real warps[THREADS / 32];
    __syncthreads();
    warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = warps[0];
    for (int warp = 1; warp < THREADS / 32; ++warp) value = combine(value, warps[warp]);
  }
  return value;
}

// A softmax's two numbers. A row that sees nothing gets probabilities of 0.
struct Softmax {
  Real most, total;

  template <class Score> Softmax(index keys, Score score_of) {
    most = -INFINITE;
    for (index key = threadIdx.x % WORKERS; key < keys; key += WORKERS) most = fmax(most, score_of(key));
    most = over_row<true>(most);
    if (most == -INFINITE) most = 0;
    total = 0;
    for (index key = threadIdx.x % WORKERS; key < keys; key += WORKERS) total += exp(score_of(key) - most);
    total = over_row<false>(total);
  }

  Real probability(Real score) const { return total == 0 ? 0 : exp(score - most) / total; }
  Real statistic() const { return total == 0 ? INFINITE : most + log(total); }
};

#define ROW(x, batch, head, position) \
  (a.x + (batch) * a.x##_stride[0] + (head) * a.x##_stride[1] + (position) * a.x##_stride[2])

void compute(const Arguments& a, index row, index batch, index head, index position);

void kernel(const Arguments& a) {
  const index row = index(blockIdx.x) * (THREADS / WORKERS) + threadIdx.x / WORKERS;
  if (row >= index(a.rows)) return;
  const Position<3> at(row, a.extent);
  compute(a, row, at.at[0], at.at[1], at.at[2]);
}
)cuda";

/// A kernel whose `body` defines `compute`, which `workers` threads run for each (B, H, S) of
/// `rows`.
inline KernelCall scores_kernel(const char* name, const char* body, const AttentionPass& pass,
                                const Shape& rows, std::int64_t workers) {
  const Scores& scores = pass.scores;
  const Shape& all = scores.shape();
  KernelCall call(name, std::string(scores_source) + body);
  call.define(message("using T = ", pass.q.type, ';'));
  call.constant("WORKERS", workers);
  call.number("heads", all[1]);
  call.number("queries", all[2]);
  call.number("keys", all[3]);
  call.number("keys_before", scores.keys_before().value_or(all[2] + all[3]));
  call.number("keys_after", scores.keys_after().value_or(all[2] + all[3]));
  call.cover(4 * (all[2] + all[3]));
  call.number("bottom_right", scores.diagonal() == Diagonal::bottom_right ? 1 : 0);
  call.real("scale", scores.scale());
  const auto add = [&](const char* flag, const char* field, const std::optional<TensorRef>& tensor,
                       const Shape& shape) {
    if (!tensor) return;
    call.define(message("#define ", flag));
    call.strided(field, tensor->broadcast_to(shape));
  };
  add("BIAS", "bias", pass.bias, all);
  add(scores.mask_type() == DataType::uint8 ? "BOOLEAN_MASK" : "ADDITIVE_MASK", "mask", pass.mask,
      all);
  add("QUERY_LENGTHS", "query_lengths", pass.query_lengths, {all[0]});
  add("KEY_LENGTHS", "key_lengths", pass.key_lengths, {all[0]});
  add("STATISTICS", "statistics", pass.statistics, all.with(3, 1));
  if (scores.dropout() > 0) {
    call.define("#define DROPOUT");
    add_dropout(call, scores.dropout(), *pass.random);
  }
  const Shape places{rows[0], rows[1], rows[2]};
  call.divisors("extent", places.extents());
  call.number("rows", places.element_count());
  call.set_blocks(divide_up(places.element_count(), block_threads / workers));
  return call;
}

inline constexpr const char* clear_rows_source = R"cuda(
void compute(const Arguments& a, index, index batch, index head, index position) {
#if defined(PADDING)
  const bool unused = position + index(a.first_position) >= a.lengths[batch];
#elif defined(UNSEEN)
  const index queries = queries_of(a, batch);
  const bool unused = queries == 0 || position < visible(a, batch, 0).first ||
                      position >= visible(a, batch, queries - 1).end;
#else
  const Range range = visible(a, batch, position);
  Real* const statistic = ROW(statistics, batch, head, position);
  const bool unused = range.first >= range.end || fabs(*statistic) == INFINITE;
  if (unused && MENDS && threadIdx.x % WORKERS == 0) *statistic = INFINITE;
#endif
  for (index d = threadIdx.x % WORKERS; unused && d < index(a.size); d += WORKERS) {
    ROW(x, batch, head, position)[d * a.x_stride[3]] = T();
  }
}
)cuda";

inline KernelCall clear_rows_kernel(const AttentionPass& pass, const TensorRef& tensor) {
  KernelCall call = scores_kernel("clear_rows", clear_rows_source, pass, tensor.shape(), 8);
  call.strided("x", tensor);
  call.number("size", tensor.shape()[3]);
  return call;
}

/// Writes zeros over the rows of the queries that see no key. In a forward pass it also mends
/// their statistics, where cuDNN leaves minus infinity or nothing.
inline KernelCall clear_blind_kernel(const AttentionPass& pass, const TensorRef& tensor) {
  KernelCall call = clear_rows_kernel(pass, tensor);
  call.constant("MENDS", pass.gradients ? 0 : 1);
  return call;
}

/// Writes zeros over the rows of the keys that no query sees, which cuDNN may leave unwritten.
inline KernelCall clear_unseen_kernel(const AttentionPass& pass, const TensorRef& tensor) {
  KernelCall call = clear_rows_kernel(pass, tensor);
  call.define("#define UNSEEN");
  return call;
}

/// Writes zeros over the rows past `lengths`, in a tensor that starts at `first_position`, and as
/// much further with each trip of a loop.
inline KernelCall clear_padding_kernel(const AttentionPass& pass, const TensorRef& lengths,
                                       std::int64_t first_position, const TensorRef& tensor) {
  KernelCall call = clear_rows_kernel(pass, tensor);
  call.define("#define PADDING");
  call.tensor("lengths", lengths);
  call.stepping("first_position", first_position, tensor.shape()[2]);
  return call;
}

/// Writes the query lengths, then the key lengths, clamped to the scores' shape or else that
/// shape's.
inline KernelCall lengths_kernel(const AttentionPass& pass, const TensorRef& queries,
                                 const TensorRef& keys) {
  KernelCall call = scores_kernel("lengths", R"cuda(
void compute(const Arguments& a, index, index batch, index, index) {
  a.all_queries[batch] = queries_of(a, batch);
  a.all_keys[batch] = keys_of(a, batch);
}
)cuda",
                                  pass, {pass.scores.shape()[0], 1, 1}, 1);
  call.tensor("all_queries", queries);
  call.tensor("all_keys", keys);
  return call;
}

}  // namespace safednn::detail
