#pragma once

// What attention's kernels share: the masks and the dropout of one score, and sums over a row.

#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/attention/sequences.hpp"

namespace safednn::detail {

inline constexpr const char* scores_source = R"cuda(
  using Real = decltype(widen(T()));
  using Place = Position<4>;
  enum { BATCH, HEAD, QUERY, KEY };
#define INFINITE Real(__int_as_float(0x7f800000))

#if MASKS_WHOLE_KEYS
  auto mask_at(const Arguments& a, Place at) {
    return a.mask[Place({at.at[BATCH], 0, 0, at.at[KEY]}).offset(a.mask_stride)];
  }
#elif defined(FINE_MASK)
  auto mask_at(const Arguments& a, Place at) { return a.mask[at.offset(a.mask_stride)]; }
#endif

#if defined(BOOLEAN_MASK)
  bool is_hidden(const Arguments& a, Place at) { return !mask_at(a, at); }
#elif defined(ADDITIVE_MASK)
  bool is_hidden(const Arguments& a, Place at) { return widen(mask_at(a, at)) == -INFINITE; }
#endif

  // Whether a mask of whole keys hides this one.
  bool is_masked_out(const Arguments& a, index batch, index key) {
#if MASKS_WHOLE_KEYS
    return is_hidden(a, {{batch, 0, 0, key}});
#else
    return false;
#endif
  }

#ifdef FINE_MASK
  // Whether the mask hides a QUERY or a KEY from all the others, in every head. This reads much of
  // the mask, so it is asked only for values that are wild: no weight of 0 would cancel them.
  template <int AXIS>
  __noinline__ bool is_hidden_from_all(const Arguments& a, index batch, index position) {
    constexpr int OTHER = AXIS == KEY ? QUERY : KEY;
    const index heads = a.mask_stride[HEAD] ? a.heads : 1;
    const index others = !a.mask_stride[OTHER] ? 1 : AXIS == KEY ? a.queries : a.keys;
    for (index head = 0; head < heads; ++head) {
      for (index other = 0; other < others; ++other) {
        if (!is_hidden(
                a, {{batch, head, AXIS == KEY ? other : position, AXIS == KEY ? position : other}}))
          return false;
      }
    }
    return true;
  }

  template <int LANES>
  bool is_wild(const Pack<T, LANES>& values) {
    bool tame = true;
#pragma unroll
    for (int i = 0; i < LANES; ++i) tame &= fabs(widen(values[i])) < Real(1e12f);
    return !tame;
  }
#endif

#ifdef SOFT_CAP
  // The share of the cap that a product becomes.
  Real capped(const Arguments& a, Real product) {
    const Real x = product * Real(a.scale_over_cap);
    if constexpr (QUICK_TANH) return 1 - 2 * reciprocal(1 + quick_exp2(x * 2.88539008f));
    return tanh(x);
  }
#endif

  // Of the score, by the product.
  Real score_slope(const Arguments& a, Real product) {
#ifdef SOFT_CAP
    const Real share = capped(a, product);
    return Real(a.scale) * (1 - share * share);
#else
    return a.scale;
#endif
  }

  // The score that a product of a query and a key in its range becomes.
  Real score(const Arguments& a, Real product, Place at) {
    Real offset = 0;
#ifdef BIAS
    offset += widen(a.bias[at.offset(a.bias_stride)]);
#endif
#ifdef BOOLEAN_MASK
    if (is_hidden(a, at)) return -INFINITE;
#endif
#ifdef ADDITIVE_MASK
    offset += widen(mask_at(a, at));
#endif
#ifdef ALIBI
    offset -= a.slopes[at.at[HEAD]] * Real(abs(own_key(a, at.at[BATCH], at.at[QUERY]) - at.at[KEY]));
#endif
#ifdef SOFT_CAP
    return offset == -INFINITE ? offset : capped(a, product) * Real(a.cap) + offset;
#else
    return offset == -INFINITE ? offset : product * Real(a.scale) + offset;
#endif
  }

  void keep_score_gradient(const Arguments& a, Place at, Real gradient) {
#ifdef SCORE_GRADIENTS
    a.score_gradients[at.offset(a.score_gradients_stride)] = narrow<ScoreGradient>(gradient);
#endif
  }

  // What dropout multiplies a probability by.
  Real kept(const Arguments& a, Place at) {
#ifdef DROPOUT
    const int64_t outer = HAS_QUERY_OFFSETS ? 0 : at.at[BATCH],
                  query = query_side(a).start(at.at[BATCH]) + at.at[QUERY];
    const int64_t position =
        ((outer * a.heads + at.at[HEAD]) * a.queries + query) * a.keys + at.at[KEY];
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
  template <bool MAXIMUM>
  Real over_row(Real value) {
    const auto combine = [](Real x, Real y) { return MAXIMUM ? fmax(x, y) : x + y; };
    for (int lanes = 16; lanes > 0; lanes /= 2)
      value = combine(value, __shfl_xor_sync(~0u, value, lanes));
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

    Softmax(Real its_most, Real its_total) : most(its_most), total(its_total) {}
    template <class Score>
    Softmax(index keys, Score score_of) {
      most = -INFINITE;
      for (index key = threadIdx.x % WORKERS; key < keys; key += WORKERS)
        most = fmax(most, score_of(key));
      most = over_row<true>(most);
      if (most == -INFINITE) most = 0;
      total = 0;
      for (index key = threadIdx.x % WORKERS; key < keys; key += WORKERS)
        total += exp(score_of(key) - most);
      total = over_row<false>(total);
    }

    // Gives the head's sink its share, and returns what is left for the keys.
    Real add_sink(const Arguments& a, index head) {
#ifdef SINKS
      if (total == 0) return 1;
      const Real sink = widen(a.sinks[head]), higher = fmax(most, sink),
                 of_keys = total * exp(most - higher);
      most = higher;
      total = of_keys + exp(sink - higher);
      return of_keys / total;
#else
      return 1;
#endif
    }

    // A swamped score that is computed again may round to a whole step above the maximum.
    Real probability(Real score) const {
      return total == 0 ? 0 : exp(score > most ? 0 : score - most) / total;
    }
  };

  // Keeps what the backward pass needs of a row, if there is one.
  void remember(const Arguments& a, index batch, index head, index query, Softmax softmax) {
#ifdef STATISTICS
    Real statistic = softmax.total == 0 ? INFINITE : softmax.most + log(softmax.total);
#ifdef SWAMPED
    if (fabs(statistic) >= SWAMPING) {
      statistic = INFINITE;
      QUERY_ROW(swamped, batch, head, query)[0] = softmax.most;
      QUERY_ROW(swamped, batch, head, query)[1] = softmax.total;
    }
#endif
    *QUERY_ROW(statistics, batch, head, query) = statistic;
#endif
  }

#ifdef STATISTICS
  // From what `remember` kept.
  Real remembered_probability(const Arguments& a, index batch, index head, index query, Real score) {
    const Real statistic = *QUERY_ROW(statistics, batch, head, query);
#ifdef SWAMPED
    const Real* const apart = QUERY_ROW(swamped, batch, head, query);
    if (statistic == INFINITE) return Softmax(apart[0], apart[1]).probability(score);
#endif
    return exp(score - statistic);
  }
#endif

  void compute(const Arguments& a, index row, index batch, index head, index position);

  void kernel(const Arguments& a) {
#ifndef CHECKS_LATER
    check_sequences(a), check_pages(a);
#endif
    const index row = index(blockIdx.x) * (THREADS / WORKERS) + threadIdx.x / WORKERS;
    if (row >= index(a.rows)) return;
    const Position<3> at(row, a.extent);
    compute(a, row, at.at[0], at.at[1], at.at[2]);
  }
)cuda";

/// A kernel whose `body` defines `compute`, which `workers` threads run for each (B, H, S) of
/// `rows`.
inline KernelCall scores_kernel(const char* name, const std::string& body,
                                const AttentionPass& pass, const Shape& rows, std::int64_t workers,
                                std::int64_t threads = block_threads) {
  const Scores& scores = pass.scores;
  const Shape& all = scores.shape();
  KernelCall call(name, message(sequences_source, scores_source, body));
  call.set_threads(threads);
  call.define(message("using T = ", pass.q.type, ';'));
  call.constant("WORKERS", workers);
  call.constant("SWAMPING", swamping_score);
  call.index_argument("heads", all[1]);
  add_sequences(call, pass);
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
  const bool masks_whole_keys = pass.mask && scores.masks_whole_keys();
  call.define(message("#define MASKS_WHOLE_KEYS ", masks_whole_keys ? 1 : 0));
  if (pass.mask && !masks_whole_keys) call.define("#define FINE_MASK");
  add("ALIBI", "slopes", pass.slopes, {all[1]});
  add("SINKS", "sinks", pass.sinks, {all[1]});
  add("SCORE_GRADIENTS", "score_gradients", pass.score_gradients, all);
  if (pass.score_gradients)
    call.define(message("using ScoreGradient = ", pass.score_gradients->type, ';'));
  if (const auto& cap = scores.soft_cap()) {
    call.define("#define SOFT_CAP");
    // The quick one is off by 2e-7, which the cap multiplies.
    call.constant("QUICK_TANH", is_16_bit_float(pass.q.type) && *cap <= 256 ? 1 : 0);
    call.real("cap", *cap);
    call.real("scale_over_cap", scores.scale() / *cap);
  }
  add("STATISTICS", "statistics", pass.statistics, all.with(3, 1));
  add("SWAMPED", "swamped", pass.swamped, all.with(3, 2));
  if (scores.dropout() > 0 && pass.random) {
    call.define("#define DROPOUT");
    add_dropout(call, scores.dropout(), *pass.random);
  }
  const Shape places{rows[0], rows[1], rows[2]};
  call.divisors("extent", places.extents());
  call.index_argument("rows", places.element_count());
  call.set_blocks(divide_up(places.element_count(), threads / workers));
  return call;
}

/// Gives a kernel the tensors of `pass`, and `group`: how many query heads share a key head.
inline void add_attention_tensors(KernelCall& call, const AttentionPass& pass) {
  call.strided("q", pass.q);
  call.strided("k", pass.k);
  call.strided("v", pass.v);
  call.strided("o", pass.o);
  if (pass.gradients) {
    call.strided("d_o", pass.gradients->d_o);
    call.strided("dq", pass.gradients->dq);
    call.strided("dk", pass.gradients->dk);
    call.strided("dv", pass.gradients->dv);
  }
  call.index_argument("group", pass.group());
}

}  // namespace safednn::detail
