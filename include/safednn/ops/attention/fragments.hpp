#pragma once

// What attention's tensor-core kernels do in registers. A warp has 16 rows of its own, and CHUNK of
// their scores at a time. As `mma` and `wgmma` lay those out, a thread has a part of two rows,
// which are 8 apart.

#include <algorithm>
#include <cstdint>
#include <string>

#include "safednn/detail/kernels/async_copy.hpp"
#include "safednn/ops/attention/score_kernels.hpp"

namespace safednn::detail {

inline constexpr const char* fragments_source = R"cuda(
  constexpr int WORD = 16 / sizeof(T);
  constexpr int DEPTH = (HEAD_SIZE + 2 * WORD - 1) / (2 * WORD) * (2 * WORD);
  constexpr int WIDTH = (VALUE_SIZE + 2 * WORD - 1) / (2 * WORD) * (2 * WORD);
  constexpr float LOG2_E = 1.44269504f;
  using Scores = float[CHUNK / 8][4];

#if SIXTEEN_BITS
  unsigned pair_of(float first, float second) {
    unsigned pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
#else
    pair = narrow<T>(first).bits | unsigned(narrow<T>(second).bits) << 16;
#endif
    return pair;
  }
  void store_pair(T* to, float first, float second) { *(unsigned*)to = pair_of(first, second); }

  // Those for 16 rows of a tile, from `row` on.
  struct RoundedWeights {
    unsigned pairs[4];

    __forceinline__ RoundedWeights(const Scores& weights, int row) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] =
            pair_of(weights[row / 8 + i / 2][i % 2 * 2], weights[row / 8 + i / 2][i % 2 * 2 + 1]);
    }
  };

#else
  void store_pair(T* to, float first, float second) { store(to, Pack<float, 2>{first, second}); }
#endif

  // Row `r` of a thread's two, or nothing if `row` is null. In 16 bits, its four threads first
  // trade pairs for whole words.
  template <int SIZE, int EIGHTS, class Finish>
  __forceinline__ void store_row(T* row, const float (&sums)[EIGHTS][4], int r, Finish finish) {
    constexpr int IN_WORDS = SIXTEEN_BITS ? SIZE / 32 * 32 : 0;
    const int lane = threadIdx.x % 4;
#if SIXTEEN_BITS
#pragma unroll
    for (int d = 0; d < IN_WORDS; d += 32) {
      unsigned pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] = pair_of(finish(sums[d / 8 + i][2 * r]), finish(sums[d / 8 + i][2 * r + 1]));
      const auto trade = [&](unsigned& low, unsigned& high, int apart) {
        const unsigned theirs = __shfl_xor_sync(~0u, lane & apart ? low : high, apart);
        low = lane & apart ? theirs : low, high = lane & apart ? high : theirs;
      };
      trade(pairs[0], pairs[1], 1), trade(pairs[2], pairs[3], 1), trade(pairs[0], pairs[2], 2),
          trade(pairs[1], pairs[3], 2);
      if (row != nullptr) *(uint4*)(row + d + lane * 8) = {pairs[0], pairs[1], pairs[2], pairs[3]};
    }
#endif
#pragma unroll
    for (int d = IN_WORDS; d < SIZE; d += 8) {
      if (row != nullptr && (SIZE % 8 == 0 || d + lane * 2 < SIZE))
        store_pair(row + d + lane * 2, finish(sums[d / 8][2 * r]), finish(sums[d / 8][2 * r + 1]));
    }
  }

  // Over the four threads of a row.
  float row_total(float share) {
    share += __shfl_xor_sync(~0u, share, 1);
    return share + __shfl_xor_sync(~0u, share, 2);
  }

  // It reads the mask and the bias whether or not the place `is_seen`, so no load waits for a
  // branch.
  float score_if(bool is_seen, const Arguments& a, float product, Place at) {
    if (!is_seen) at.at[QUERY] = at.at[KEY] = 0;
    const float value = score(a, product, at);
    return is_seen ? value : -INFINITE;
  }

  float quick_exp(float x) { return quick_exp2(x * LOG2_E); }

  // Whether the warp's rows see some of the chunk from `first`, or all of it.
  bool sees_some(const Range (&ranges)[2], index first) {
    const auto sees = [&](Range range) { return range.first < first + CHUNK && range.end > first; };
    return __any_sync(~0u, sees(ranges[0]) || sees(ranges[1]));
  }
  bool sees_all(const Range (&ranges)[2], index first) {
    const auto sees = [&](Range range) { return range.first <= first && range.end >= first + CHUNK; };
    return __all_sync(~0u, sees(ranges[0]) && sees(ranges[1]));
  }

  // Of the chunk, for a thread's score `i`.
  int column_of(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  // Dropout's factors for a thread's scores. Their long code stays in a loop.
  struct Kept {
    unsigned long long bits = 0;
    float factor = 1;

    template <class PlaceOf>
    __forceinline__ Kept(const Arguments& a, PlaceOf place_of) {
#ifdef DROPOUT
      factor = a.kept_scale;
#pragma unroll 1
      for (int four = 0; four < CHUNK / 2; four += 4) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          bits |= size_t(kept(a, place_of(i / 2, column_of(four + i))) == 0) << (four + i);
      }
#endif
    }
    float operator[](int i) const { return bits >> i & 1 ? 0 : factor; }
  };

  // A thread's two rows. Each position has one for each of a `group` of heads.
  struct Queries {
    index batch, heads[2], positions[2];
    Range ranges[2];
    bool exists[2];

    __forceinline__ Queries(const Arguments& a, index its_batch, index first_head,
                            const Divisor& group, index top)
        : batch(its_batch) {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const index row = top + threadIdx.x % 32 / 4 + r * 8;
        positions[r] = group.quotient(row);
        heads[r] = first_head + row - positions[r] * index(group.value);
        ranges[r] = visible(a, batch, positions[r]);
        exists[r] = positions[r] < query_side(a).rows(batch);
      }
    }

    // Those of one head.
    __forceinline__ Queries(const Arguments& a, index its_batch, index head, index top)
        : Queries(a, its_batch, head, Divisor{1, 0, 0}, top) {}

    Place at(int r, index key) const { return {{batch, heads[r], positions[r], key}}; }
  };
#define OWN_ROW(x, own, r) QUERY_ROW(x, own.batch, own.heads[r], own.positions[r])
)cuda";

inline constexpr const char* running_softmax_source = R"cuda(
  // The softmax of a thread's rows so far. Each of a row's four threads has a share of the total.
  // If the scores are only PLAIN multiples of the products, `most` is a product.
  struct RunningSoftmax {
    float most[2] = {-INFINITE, -INFINITE}, total[2] = {}, fading[2];

    // Turns the products with the keys from `first` into weights.
    __forceinline__ void take(const Arguments& a, Scores& scores, const Queries& own, index first) {
      const auto make_scores = [&](bool is_whole) {
#pragma unroll
        for (int i = 0; i < CHUNK / 2; ++i) {
          const index key = first + column_of(i);
          const Range range = own.ranges[i / 2 % 2];
          const index mine = first + column_of(0), offset = i / 4 * 8 + i % 2;  // It is a constant.
          const bool is_seen = is_whole || (offset < range.end - mine &&
                                            (!HAS_WINDOW || offset >= range.first - mine));
          float& value = scores[i / 4][i % 4];
          value = !PLAIN    ? score_if(is_seen, a, value, own.at(i / 2 % 2, key))
                  : is_seen ? value
                            : -INFINITE;
        }
      };
      const auto is_whole = [&](int r) {
        return (PLAIN && !own.exists[r]) |
               ((own.ranges[r].first <= first) & (own.ranges[r].end >= first + CHUNK));
      };
      __all_sync(~0u, is_whole(0) & is_whole(1)) ? make_scores(true) : make_scores(false);

      const float factor = unit(a) * LOG2_E;
      float base[2];
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        float higher = most[r], odd = most[r];
#pragma unroll
        for (auto& four : scores)
          higher = fmax(higher, four[2 * r]), odd = fmax(odd, four[2 * r + 1]);
        higher = fmax(higher, odd);
        higher = fmax(higher, __shfl_xor_sync(~0u, higher, 1));
        higher = fmax(higher, __shfl_xor_sync(~0u, higher, 2));
        base[r] = higher == -INFINITE ? 0 : higher;
        fading[r] = quick_exp2((most[r] - base[r]) * factor);
        most[r] = higher;
      }
      float parts[4] = {total[0] * fading[0], 0, total[1] * fading[1], 0};
      const auto raise = [&](auto exponent_of) {
#pragma unroll
        for (int i = 0; i < CHUNK / 2; ++i) {
          float& value = scores[i / 4][i % 4];
          parts[i % 4] += value = quick_exp2(exponent_of(value, base[i / 2 % 2]));
        }
      };
      // One instruction can scale and subtract, but it would lose the last digits of large scores.
      if (PLAIN && __all_sync(~0u, fmax(fabs(base[0]), fabs(base[1])) * factor <= 256)) {
        raise([&](float value, float of_row) { return fmaf(value, factor, -of_row * factor); });
      } else {
        raise([&](float value, float of_row) { return (value - of_row) * factor; });
      }
      total[0] = parts[0] + parts[1];
      total[1] = parts[2] + parts[3];
    }

    // Scales the sums of the earlier weights to match the latest.
    template <int EIGHTS>
    __forceinline__ void fade(float (&sums)[EIGHTS][4]) const {
#pragma unroll
      for (int i = 0; i < EIGHTS * 4; ++i) sums[i / 4][i % 4] *= fading[i / 2 % 2];
    }

    static float unit(const Arguments& a) { return PLAIN ? float(a.scale) : 1; }
    Softmax of_row(const Arguments& a, int r) const {
      return {most[r] * unit(a), row_total(total[r])};
    }
  };

  __forceinline__ void drop(const Arguments& a, Scores& weights, const Queries& own, index first) {
    const Kept kept(a, [&](int r, int column) { return own.at(r, first + column); });
#pragma unroll
    for (int i = 0; i < CHUNK / 2; ++i) weights[i / 4][i % 4] *= kept[i];
  }

  __forceinline__ void store_output(const Arguments& a, const Queries& own, int r, Softmax softmax,
                                    const float (&sums)[WIDTH / 8][4], float divisor) {
    const float share = softmax.add_sink(a, own.heads[r]) * reciprocal(divisor);
    store_row<VALUE_SIZE>(own.exists[r] ? OWN_ROW(o, own, r) : nullptr, sums, r,
                          [&](float sum) { return divisor == 0 ? 0 : sum * share; });
    if (own.exists[r] && threadIdx.x % 4 == 0)
      remember(a, own.batch, own.heads[r], own.positions[r], softmax);
  }
)cuda";

/// The warp's own rows are queries, or else it is OF_KEYS.
inline constexpr const char* differentiation_source = R"cuda(
  // What the forward pass has left of a query's softmax, and the mean of its probabilities'
  // gradients.
  struct alignas(16) QueryFacts {
    float most, share, mean;  // The most of a query that sees nothing is infinite.

    static QueryFacts of(const Arguments& a, const Queries& own, int r) {
      if (own.ranges[r].is_empty()) return {INFINITE, 1};
      const float statistic = *OWN_ROW(statistics, own, r);
#ifdef SWAMPED
      const float* const apart = OWN_ROW(swamped, own, r);
      if (statistic == INFINITE && apart[1] != 0) return {apart[0], 1 / apart[1]};
#endif
      return {statistic, 1};
    }

    bool sees() const { return most != INFINITE; }

    // A swamped score that is computed again may round to a whole step above the maximum.
    float probability(float score) const {
      float exponent = score - most;
#if __CUDA_ARCH__ >= 800
      asm("min.NaN.f32 %0, %0, 0.0;" : "+f"(exponent));
#else
      if (exponent > 0) exponent = 0;
#endif
#ifdef SWAMPED
      return quick_exp(exponent) * share;
#else
      return quick_exp(exponent);
#endif
    }
  };

  // The kernel of the queries leaves them here for that of the keys.
  QueryFacts* facts_at(const Arguments& a, index batch, index head, index query) {
    return (QueryFacts*)QUERY_ROW(facts, batch, head, query);
  }

  // Turns the products of Q and K into dropped probabilities, and those of dO and V into the first
  // ones' gradients. `place_of` and `facts_of` take a thread's row, and a column of the chunk.
  template <class PlaceOf, class FactsOf>
  __forceinline__ void differentiate(const Arguments& a, Scores& scores, Scores& slopes,
                                     const Range (&ranges)[2], index first, PlaceOf place_of,
                                     FactsOf facts_of) {
    const Kept kept(a, place_of);
    const auto take = [&](bool is_whole) {
#pragma unroll
      for (int i = 0; i < CHUNK / 2; ++i) {
        const int r = i / 2 % 2, column = column_of(i);
        const Place at = place_of(r, column);
        const QueryFacts facts = facts_of(r, column);
        float &value = scores[i / 4][i % 4], &slope = slopes[i / 4][i % 4];
        const float its_score = score_if(is_whole || ranges[r].has(first + column), a, value, at);
        const bool is_hidden =
            (MAY_HIDE_ALL || !is_whole) && (!facts.sees() || its_score == -INFINITE);
        const float p = facts.probability(its_score), factor = kept[i],
                    gradient = p * (factor * slope - facts.mean);
        if (!OF_KEYS && !is_hidden) keep_score_gradient(a, at, gradient);
        slope = is_hidden ? 0 : gradient * score_slope(a, value);
        value = is_hidden ? 0 : p * factor;
      }
    };
    sees_all(ranges, first) ? take(true) : take(false);
  }

  __forceinline__ void store_query_gradients(const Arguments& a, const Queries& own,
                                             const QueryFacts (&facts)[2],
                                             const float (&dq)[DEPTH / 8][4]) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      store_row<HEAD_SIZE>(own.exists[r] ? OWN_ROW(dq, own, r) : nullptr, dq, r,
                           [&](float sum) { return facts[r].sees() ? sum : 0; });
      if (own.exists[r] && threadIdx.x % 4 == 0)
        *facts_at(a, own.batch, own.heads[r], own.positions[r]) = facts[r];
    }
  }

  // A thread's two rows, with the queries that see them.
  struct Keys {
    index batch, head, top;
    Range ranges[2];

    __forceinline__ Keys(const Arguments& a, index its_batch, index its_head, index warps_top)
        : batch(its_batch),
          head(its_head),
          top(warps_top + threadIdx.x % 32 / 4),
          ranges{seeing(a, batch, top, top + 1), seeing(a, batch, top + 8, top + 9)} {}

    template <int SIZE, int EIGHTS>
    __forceinline__ void store(const Arguments& a, T* row, index stride,
                               const float (&sums)[EIGHTS][4]) const {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        store_row<SIZE>(top + r * 8 < key_side(a).rows(batch) ? row + r * 8 * stride : nullptr,
                        sums, r, [&](float sum) { return ranges[r].is_empty() ? 0 : sum; });
      }
    }
  };
#define STORE_FOR_KEYS(x, own, SIZE) \
    own.store<SIZE>(a, KEY_ROW(x, own.batch, own.head, own.top), a.x##_stride[2], x)
)cuda";

/// A `scores_kernel` with one block for each of the `slots`. The heads are in whole 16-byte words.
inline KernelCall fragments_kernel(const char* name, const std::string& body,
                                   const AttentionPass& pass, const Shape& slots,
                                   std::int64_t threads, std::int64_t chunk) {
  const Scores& scores = pass.scores;
  const bool is_narrow = is_16_bit_float(pass.q.type);
  KernelCall call =
      scores_kernel(name,
                    message(fragments_source,
                            pass.gradients ? differentiation_source : running_softmax_source, body),
                    pass, slots, threads, threads);
  call.define(message("#define SIXTEEN_BITS ", is_narrow ? 1 : 0));
  call.constant("HEAD_SIZE", pass.q.shape()[3]);
  call.constant("VALUE_SIZE", pass.v.shape()[3]);
  call.constant("CHUNK", chunk);
  call.define(async_copy_source);
  call.constant("PLAIN", is_narrow && !scores.has_addend() && !scores.mask() &&
                                 !scores.soft_cap() && scores.scale() > 1e-20 &&
                                 scores.scale() < 1e20
                             ? 1
                             : 0);
  call.constant("MAY_HIDE_ALL", pass.mask || pass.bias ? 1 : 0);
  call.widen_index_for(4 * pass.q.shape()[2] * pass.group());
  call.constant("HAS_WINDOW", scores.keys_before() ? 1 : 0);
  call.divisors("groups", {pass.group()});
  add_attention_tensors(call, pass);

  // Not all of a cache is read, and a page may be read for several sequences.
  const TypicalSequence typical(scores);
  const double keys = std::min(typical.keys, typical.keys * typical.share + typical.queries);
  const double rows = counted(scores.sequences()) * (typical.queries * counted(pass.q.shape()[1]) +
                                                     keys * counted(pass.k.shape()[1]));
  Effort effort = call.effort();
  effort.bytes = rows *
                 counted((pass.q.shape()[3] + pass.v.shape()[3]) * Integer(size_of(pass.q.type))) *
                 (pass.gradients ? 1.5 : 1);
  for (const auto& tensor : {pass.bias, pass.mask, pass.score_gradients})
    effort.bytes += tensor ? distinct_bytes(*tensor) : 0;
  call.set_effort(effort);
  return call;
}

/// For a gradient's kernel. `facts` is a float (B, H, queries, 4).
inline void add_differentiation(KernelCall& call, Rows own, const TensorRef& facts) {
  call.define(message("#define OF_KEYS ", own == Rows::keys ? 1 : 0));
  call.strided("facts", facts);
}

/// About how many instructions a score takes, beyond its products.
inline double instructions_per_score(const Scores& scores) {
  return 6 + (scores.mask() ? 8 : 0) + (scores.bias() ? 8 : 0) + (scores.has_alibi() ? 5 : 0) +
         (scores.soft_cap() ? 8 : 0) + (scores.dropout() > 0 ? 80 : 0);
}

}  // namespace safednn::detail
