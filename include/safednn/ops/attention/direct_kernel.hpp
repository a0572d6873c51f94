#pragma once

// Attention without cuDNN: the softmax between two matrix products, and the whole of it directly.

#include <cstdint>
#include <optional>

#include "safednn/ops/attention/row_kernels.hpp"

namespace safednn::detail {

inline constexpr const char* softmax_source = R"cuda(
  void compute(const Arguments& a, index row, index batch, index head, index position) {
    const index keys = a.keys, query = position + index(a.first_query), first = threadIdx.x % WORKERS;
    const auto at = [&](index key) { return Place{{batch, head, query, key}}; };
    const Range range = visible(a, batch, query);
    Real* const s = a.products + row * keys;
    for (index key = first; key < keys; key += WORKERS)
      s[key] = range.has(key) ? score(a, s[key], at(key)) : -INFINITE;
    const Softmax softmax(keys, [&](index key) { return s[key]; });
#ifdef BACKWARD
    const Real* const dp = a.probability_gradients + row * keys;
    Real mean = 0;
    for (index key = first; key < keys; key += WORKERS)
      mean += softmax.probability(s[key]) * kept(a, at(key)) * dp[key];
    mean = over_row<false>(mean);
    Real gradient_scale = a.scale;
#ifdef GRADIENT_GAINS
    gradient_scale *= a.gradient_gains[batch * index(a.key_heads) + head / index(a.group)];
#endif
#else
    if (first == 0) remember(a, batch, head, query, softmax);
#endif
    for (index key = first; key < keys; key += WORKERS) {
      const Real p = softmax.probability(s[key]), factor = kept(a, at(key));
#ifdef BACKWARD
      a.product_gradients[row * keys + key] =
          narrow<T>(gradient_scale * p * (factor * dp[key] - mean));
#endif
      a.probabilities[row * keys + key] = narrow<T>(p * factor * Real(a.gain));
    }
  }
)cuda";

/// A packed (B, H, some queries, keys) in the accumulator's type, and what it becomes in the
/// operands' type. They may be the same memory.
struct ScoreBlock {
  TensorRef wide;
  TensorRef narrow;
};

/// Powers of two that lift small values clear of half's subnormals, on their way into a product.
struct Gains {
  double probabilities = 1;
  std::optional<TensorRef> gradients{};  ///< Float (B, key heads, 1, 1).
};

/// Turns products into dropped probabilities, for the queries from `first_query`, and as many
/// further with each trip of a loop. With `gradients`, also turns theirs into the products'.
inline KernelCall softmax_kernel(const AttentionPass& pass, std::int64_t first_query,
                                 const ScoreBlock& scores,
                                 const std::optional<ScoreBlock>& gradients, const Gains& gains) {
  const Shape& shape = scores.wide.shape();
  KernelCall call =
      scores_kernel("softmax", softmax_source, pass, shape, shape[3] > 1024 ? block_threads : 32);
  check_lengths(call, pass);
  call.stepping("first_query", first_query, shape[2]);
  call.tensor("products", scores.wide);
  call.tensor("probabilities", scores.narrow);
  call.real("gain", gains.probabilities);
  if (gains.gradients) {
    call.define("#define GRADIENT_GAINS");
    call.tensor("gradient_gains", *gains.gradients);
    call.index_argument("key_heads", pass.k.shape()[1]);
    call.index_argument("group", pass.q.shape()[1] / pass.k.shape()[1]);
  }
  if (gradients) {
    call.define("#define BACKWARD");
    call.tensor("probability_gradients", gradients->wide);
    call.tensor("product_gradients", gradients->narrow);
  }
  return call;
}

inline constexpr const char* longest_row_source = R"cuda(
  void compute(const Arguments& a, index, index batch, index head, index position) {
    if (a.of_queries && visible(a, batch, position).is_empty()) return;
    float squares = 0;
    for (index d = threadIdx.x % WORKERS; d < index(a.size); d += WORKERS) {
      const float value = widen(ROW(x, batch, head, position)[d * a.x_stride[3]]);
      squares += value * value;
    }
    squares = over_row<false>(squares);
    float* const most = a.most + batch * index(a.key_heads) + head / index(a.group);
    // Floats that are not negative are ordered as their bits are.
    if (threadIdx.x % WORKERS == 0 && squares > *most && squares < INFINITE)
      atomicMax((int*)most, __float_as_int(squares));
  }
)cuda";

/// Raises `most`, a float (B, key heads, 1, 1), to the largest sum of squares of a row of `x`.
/// Blind queries, and rows that are not finite, do not count.
inline KernelCall longest_row_kernel(const AttentionPass& pass, Rows rows, const TensorRef& x,
                                     const TensorRef& most) {
  KernelCall call =
      scores_kernel("longest_row", longest_row_source, with_visibility_only(pass), x.shape(), 32);
  call.strided("x", x);
  call.tensor("most", most);
  call.index_argument("of_queries", rows == Rows::queries ? 1 : 0);
  call.index_argument("size", x.shape()[3]);
  call.index_argument("key_heads", most.shape()[1]);
  call.index_argument("group", x.shape()[1] / most.shape()[1]);
  return call;
}

/// A block computes one row of the result, as a weighted sum of rows of another tensor.
inline constexpr const char* direct_attention_source = R"cuda(
  Real dot(const T* x, index x_step, const T* y, index y_step, index size) {
    Real sum = 0;
    for (index d = 0; d < size; ++d) sum += widen(x[d * x_step]) * widen(y[d * y_step]);
    return sum;
  }

#define OF_QUERY(x, place) ROW(x, place.at[BATCH], place.at[HEAD], place.at[QUERY])
#define OF_KEY(x, place) ROW(x, place.at[BATCH], place.at[HEAD] / index(a.group), place.at[KEY])

  Real score_at(const Arguments& a, Place at) {
    if (!visible(a, at.at[BATCH], at.at[QUERY]).has(at.at[KEY])) return -INFINITE;
    return score(a, dot(OF_QUERY(q, at), a.q_stride[3], OF_KEY(k, at), a.k_stride[3], a.head_size),
                 at);
  }

  template <class Weight, class Row>
  void weighted_sum(T* result, index result_step, index size, index terms, Weight weight, Row row,
                    index row_step) {
    __shared__ Real weights[THREADS];
    for (index d = threadIdx.x; d - index(threadIdx.x) < size; d += THREADS) {
      double total = 0;  // A float would lose terms among millions.
      for (index first = 0; first < terms; first += THREADS) {
        __syncthreads();
        weights[threadIdx.x] = first + index(threadIdx.x) < terms ? weight(first + threadIdx.x) : 0;
        __syncthreads();
        Real sum = 0;
        for (int i = 0; d < size && i < THREADS; ++i) {
          if (weights[i] != 0) sum += weights[i] * widen(row(first + i)[d * row_step]);
        }
        total += sum;
      }
      if (d < size) result[d * result_step] = narrow<T>(total);
    }
  }

#if PASS == 0
  void compute(const Arguments& a, index, index batch, index head, index query) {
    const auto at = [&](index key) { return Place{{batch, head, query, key}}; };
    const Softmax softmax(a.keys, [&](index key) { return score_at(a, at(key)); });
    if (threadIdx.x == 0) remember(a, batch, head, query, softmax);
    weighted_sum(
        ROW(o, batch, head, query), a.o_stride[3], a.value_size, a.keys,
        [&](index key) { return softmax.probability(score_at(a, at(key))) * kept(a, at(key)); },
        [&](index key) { return OF_KEY(v, at(key)); }, a.v_stride[3]);
  }
#else
  Real probability(const Arguments& a, Place at) {
    return remembered_probability(a, at.at[BATCH], at.at[HEAD], at.at[QUERY], score_at(a, at));
  }

  Real product_gradient(const Arguments& a, Place at) {
    const Real p = probability(a, at);
    if (p == 0) return 0;
    const T* const d_o = OF_QUERY(d_o, at);
    const Real dp = dot(d_o, a.d_o_stride[3], OF_KEY(v, at), a.v_stride[3], a.value_size);
    const Real mean = dot(d_o, a.d_o_stride[3], OF_QUERY(o, at), a.o_stride[3], a.value_size);
    return Real(a.scale) * p * (kept(a, at) * dp - mean);
  }

  void compute(const Arguments& a, index, index batch, index head, index position) {
#if PASS == 1
    const auto at = [&](index key) { return Place{{batch, head, position, key}}; };
    weighted_sum(
        ROW(dq, batch, head, position), a.dq_stride[3], a.head_size, a.keys,
        [&](index key) { return product_gradient(a, at(key)); },
        [&](index key) { return OF_KEY(k, at(key)); }, a.k_stride[3]);
#else
    const index queries = a.queries, terms = a.group * queries;
    const auto at = [&](index i) {
      return Place{{batch, head * index(a.group) + i / queries, i % queries, position}};
    };
    weighted_sum(
        ROW(dk, batch, head, position), a.dk_stride[3], a.head_size, terms,
        [&](index i) { return product_gradient(a, at(i)); },
        [&](index i) { return OF_QUERY(q, at(i)); }, a.q_stride[3]);
    weighted_sum(
        ROW(dv, batch, head, position), a.dv_stride[3], a.value_size, terms,
        [&](index i) { return probability(a, at(i)) * kept(a, at(i)); },
        [&](index i) { return OF_QUERY(d_o, at(i)); }, a.d_o_stride[3]);
#endif
  }
#endif
)cuda";

enum class AttentionResult : std::uint8_t { output, query_gradient, key_and_value_gradients };

/// Slow, but it takes any strides, needs no workspace, and is deterministic.
inline KernelCall direct_attention_kernel(const AttentionPass& pass, AttentionResult result) {
  const TensorRef& rows = result == AttentionResult::key_and_value_gradients ? pass.k : pass.q;
  KernelCall call =
      scores_kernel("direct_attention", direct_attention_source, pass, rows.shape(), block_threads);
  call.define(message("#define PASS ", static_cast<int>(result)));
  check_lengths(call, pass);
  add_attention_tensors(call, pass);
  call.widen_index_for(pass.q.shape()[1] * pass.q.shape()[2]);
  call.index_argument("head_size", pass.q.shape()[3]);
  call.index_argument("value_size", pass.v.shape()[3]);
  const double others = counted(pass.scores.shape().element_count()) / call.effort().blocks;
  call.set_work(others * (5 + counted(pass.q.shape()[3]) / 4), others / 8);
  return call;
}

}  // namespace safednn::detail
