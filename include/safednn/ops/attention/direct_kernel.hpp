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
    const auto score_of = [&](index key) {
      return range.has(key) ? score(a, s[key], at(key)) : -INFINITE;
    };
    Softmax softmax(keys, score_of);
    softmax.add_sink(a, head);
#ifdef BACKWARD
    const Real* const dp = a.probability_gradients + row * keys;
    Real mean = 0;
    for (index key = first; key < keys; key += WORKERS)
      mean += softmax.probability(score_of(key)) * kept(a, at(key)) * dp[key];
    mean = over_row<false>(mean);
    Real gradient_gain = 1;
#ifdef GRADIENT_GAINS
    gradient_gain = a.gradient_gains[batch * index(a.key_heads) + head / index(a.group)];
#endif
#else
    if (first == 0) remember(a, batch, head, query, softmax);
#endif
    for (index key = first; key < keys; key += WORKERS) {
      const Real p = softmax.probability(score_of(key)), factor = kept(a, at(key));
#ifdef BACKWARD
      const Real slope = p * (factor * dp[key] - mean);
      keep_score_gradient(a, at(key), slope);
      a.product_gradients[row * keys + key] =
          narrow<T>(p == 0 ? 0 : gradient_gain * score_slope(a, s[key]) * slope);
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
  check_sequences(call, pass);
  call.stepping("first_query", first_query, shape[2]);
  call.tensor("products", scores.wide);
  call.tensor("probabilities", scores.narrow);
  call.real("gain", gains.probabilities);
  if (gains.gradients) {
    call.define("#define GRADIENT_GAINS");
    call.tensor("gradient_gains", *gains.gradients);
    call.index_argument("key_heads", pass.k.shape()[1]);
    call.index_argument("group", pass.group());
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

#define OF_QUERY(x, place) QUERY_ROW(x, place.at[BATCH], place.at[HEAD], place.at[QUERY])
#define OF_KEY(x, place) KEY_ROW(x, place.at[BATCH], place.at[HEAD] / index(a.group), place.at[KEY])

  Real product_at(const Arguments& a, Place at) {
    return dot(OF_QUERY(q, at), a.q_stride[3], OF_KEY(k, at), a.k_stride[3], a.head_size);
  }

  Real score_at(const Arguments& a, Place at) {
    if (!visible(a, at.at[BATCH], at.at[QUERY]).has(at.at[KEY])) return -INFINITE;
    return score(a, product_at(a, at), at);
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
  void compute(const Arguments& a, index, index outer, index head, index slot) {
    const Spot spot = locate(query_side(a), outer, slot, 1);
    if (spot.top < 0) return;
    const index batch = spot.batch, query = spot.top, keys = keys_of(a, batch);
    const auto at = [&](index key) { return Place{{batch, head, query, key}}; };
    Softmax softmax(keys, [&](index key) { return score_at(a, at(key)); });
    softmax.add_sink(a, head);
    if (threadIdx.x == 0) remember(a, batch, head, query, softmax);
    weighted_sum(
        QUERY_ROW(o, batch, head, query), a.o_stride[3], a.value_size, keys,
        [&](index key) { return softmax.probability(score_at(a, at(key))) * kept(a, at(key)); },
        [&](index key) { return OF_KEY(v, at(key)); }, a.v_stride[3]);
  }
#else
  Real probability(const Arguments& a, Place at) {
    return remembered_probability(a, at.at[BATCH], at.at[HEAD], at.at[QUERY], score_at(a, at));
  }

  Real score_gradient(const Arguments& a, Place at) {
    const Real p = probability(a, at);
    if (p == 0) return 0;
    const T* const d_o = OF_QUERY(d_o, at);
    const Real dp = dot(d_o, a.d_o_stride[3], OF_KEY(v, at), a.v_stride[3], a.value_size);
    const Real mean = dot(d_o, a.d_o_stride[3], OF_QUERY(o, at), a.o_stride[3], a.value_size);
    return p * (kept(a, at) * dp - mean);
  }

  Real product_gradient(const Arguments& a, Place at) {
    const Real gradient = score_gradient(a, at);
    return gradient == 0 ? 0 : score_slope(a, product_at(a, at)) * gradient;
  }
#endif

#if PASS == 1
  void compute(const Arguments& a, index, index outer, index head, index slot) {
    const Spot spot = locate(query_side(a), outer, slot, 1);
    if (spot.top < 0) return;
    const auto at = [&](index key) { return Place{{spot.batch, head, spot.top, key}}; };
    weighted_sum(
        QUERY_ROW(dq, spot.batch, head, spot.top), a.dq_stride[3], a.head_size,
        keys_of(a, spot.batch), [&](index key) { return product_gradient(a, at(key)); },
        [&](index key) { return OF_KEY(k, at(key)); }, a.k_stride[3]);
  }
#elif PASS == 2
  void compute(const Arguments& a, index, index outer, index head, index slot) {
    const Spot spot = locate(key_side(a), outer, slot, 1);
    if (spot.top < 0) return;
    const index queries = queries_of(a, spot.batch), terms = a.group * queries;
    const auto at = [&](index i) {
      return Place{{spot.batch, head * index(a.group) + i / queries, i % queries, spot.top}};
    };
    weighted_sum(
        KEY_ROW(dk, spot.batch, head, spot.top), a.dk_stride[3], a.head_size, terms,
        [&](index i) { return product_gradient(a, at(i)); },
        [&](index i) { return OF_QUERY(q, at(i)); }, a.q_stride[3]);
    weighted_sum(
        KEY_ROW(dv, spot.batch, head, spot.top), a.dv_stride[3], a.value_size, terms,
        [&](index i) { return probability(a, at(i)) * kept(a, at(i)); },
        [&](index i) { return OF_QUERY(d_o, at(i)); }, a.d_o_stride[3]);
  }
#elif PASS == 3
  void compute(const Arguments& a, index, index batch, index head, index query) {
    for (index key = threadIdx.x; key < index(a.bias_keys); key += THREADS) {
      double total = 0;
      for (index i = 0; i < index(a.terms); ++i) {
        const Place by(i, a.repeats);
        total += score_gradient(a, {{batch + by.at[BATCH], head + by.at[HEAD], query + by.at[QUERY],
                                     key + by.at[KEY]}});
      }
      ROW(d_bias, batch, head, query)[key * a.d_bias_stride[3]] = narrow<T>(total);
    }
  }
#endif
)cuda";

enum class AttentionResult : std::uint8_t {
  output,
  query_gradient,
  key_and_value_gradients,
  bias_gradient
};

/// Slow, but it takes any strides, needs no workspace, and is deterministic.
inline KernelCall direct_attention_kernel(const AttentionPass& pass, AttentionResult result) {
  const Scores& scores = pass.scores;
  const bool of_bias = result == AttentionResult::bias_gradient;
  const Shape rows = of_bias ? pass.bias_gradient->shape()
                     : result == AttentionResult::key_and_value_gradients
                         ? slots_for(scores, Rows::keys, pass.k.shape(), 1)
                         : slots_for(scores, Rows::queries, pass.q.shape(), 1);
  KernelCall call =
      scores_kernel("direct_attention", direct_attention_source, pass, rows, block_threads);
  if (of_bias) {
    Integers repeats;
    for (std::size_t axis = 0; axis < 4; ++axis)
      repeats.push_back(scores.shape()[axis] / rows[axis]);
    call.strided("d_bias", *pass.bias_gradient);
    call.index_argument("bias_keys", rows[3]);
    call.index_argument("terms", Shape(repeats).element_count());
    call.divisors("repeats", repeats);
  }
  call.define(message("#define PASS ", static_cast<int>(result)));
  check_sequences(call, pass);
  add_attention_tensors(call, pass);
  call.widen_index_for(pass.q.shape()[1] * pass.q.shape()[2]);
  call.index_argument("head_size", pass.q.shape()[3]);
  call.index_argument("value_size", pass.v.shape()[3]);
  const double others = counted(pass.scores.shape().element_count()) / call.effort().blocks;
  call.set_work(others * (5 + counted(pass.q.shape()[3]) / 4), others / 8);
  return call;
}

}  // namespace safednn::detail
