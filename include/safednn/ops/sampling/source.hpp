#pragma once

// The device code of sampling. Nothing is sorted: top-k and top-p each find the least logit that
// they keep by a radix select, and the draw is an argmax over the rest with Gumbel noise. Sums are
// in integers, so the ids do not depend on how a row is shared among blocks.

namespace safednn::detail {

/// A block takes every `a.parts`-th tile of its row, and a thread ITEMS neighbours of a tile.
inline constexpr const char* logits_source = R"cuda(
  using Mass = unsigned long long;
  constexpr int WARPS = THREADS / 32;

  Real infinity() { return __int_as_float(0x7f800000); }
  index own_row(const Arguments& a) { return blockIdx.x / unsigned(a.parts); }
  index own_part(const Arguments& a) { return blockIdx.x % unsigned(a.parts); }

  // NaN becomes +infinity, which wins every comparison, and is reported when it has.
  template <class Visit>
  __forceinline__ void for_each_logit(const Arguments& a, Visit visit) {
    const T* const row = a.x + Position<RANK>(own_row(a), a.extent).offset(a.x_stride);
    const index length = a.vocabulary, step = a.x_step_stride[0];
    for (index first = (own_part(a) * THREADS + threadIdx.x) * ITEMS; first < length;
         first += index(a.parts) * THREADS * ITEMS) {
      Pack<T, LANES> packs[ITEMS / LANES];
#pragma unroll
      for (int i = 0; i < ITEMS; i += LANES)
        packs[i / LANES] = load<LANES>(row + min(first + i, length - LANES) * step);
#pragma unroll
      for (int i = 0; i < ITEMS; ++i) {
        const T logit = packs[i / LANES][i % LANES];
        if (first + i >= length) break;
        visit(first + i, i, widen(logit) == widen(logit) ? logit : narrow<T>(infinity()));
      }
    }
  }

  struct Choice {
    Score score = -infinity();
    int id = 0x7fffffff;

    void consider(const Choice& other) {
      if (other.score > score || (other.score == score && other.id < id)) *this = other;
    }
  };

  // Every thread gets it.
  Choice best_in_block(Choice best) {
    __shared__ Score scores[WARPS];
    __shared__ int ids[WARPS];
#pragma unroll
    for (int lanes = 16; lanes > 0; lanes /= 2)
      best.consider({__shfl_xor_sync(~0u, best.score, lanes), __shfl_xor_sync(~0u, best.id, lanes)});
    if (threadIdx.x % 32 == 0) scores[threadIdx.x / 32] = best.score, ids[threadIdx.x / 32] = best.id;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) best.consider({scores[warp], ids[warp]});
    __syncthreads();
    return best;
  }

  Choice largest_logit(const Arguments& a) {
    Choice best;
    for_each_logit(a, [&](index id, int, T logit) { best.consider({widen(logit), int(id)}); });
    return best_in_block(best);
  }

  // A row with no answer gets 0, so that what reads the ids stays in bounds.
  void write_id(const Arguments& a, index row, const Choice& best) {
    if (threadIdx.x != 0) return;
    const char* const name = "sampling's list of rows that have NaN, +infinity or no finite logit";
    a.ids[Position<RANK>(row, a.extent).offset(a.ids_stride)] =
        in_range(a, name, row, row, row, isfinite(best.score)) ? best.id : 0;
  }
)cuda";

/// Top-k and then top-p each take DIGITS passes. A pass makes a histogram of one byte of the keys,
/// with a bin for each thread. Top-k counts the tokens, and top-p adds up their probabilities.
inline constexpr const char* radix_select_source = R"cuda(
  constexpr int DIGITS = sizeof(T);
  static_assert(THREADS == 256);

  // Rises with the logit, and is the same for -0 and 0.
  Key key_of(T logit) {
    constexpr Key SIGN = Key(1) << (8 * DIGITS - 1);
    Key bits = 0;
    memcpy(&bits, &logit, DIGITS);
    return bits & SIGN ? SIGN - (bits - SIGN) : SIGN + bits;
  }

  struct Search {
    Real largest;
    Key least = 0;              // That a finished select has kept.
    Key prefix = 0;             // The digits that the present select has found.
    Mass wanted = 0, held = 0;  // Of the tokens that have that prefix.
  };

  bool is_top_p(const Arguments& a, int pass) { return pass >= int(a.top_k_passes); }

  // In fixed point, and not yet divided by the row's total.
  Mass probability(const Arguments& a, const Search& search, Real logit) {
    const Real below = logit == search.largest ? 0 : logit - search.largest;
    return Mass(exp(below * Real(a.coldness)) * Real(a.unit));
  }

  // This block's share of this thread's bin. Thread 0 has the highest digit.
  Mass histogram(const Arguments& a, const Search& search, int pass) {
    // Logits crowd into a few bins, so each has copies. It is two words, since a 64-bit add in
    // shared memory is a compare-and-swap loop.
    constexpr int COPIES = 8;
    __shared__ unsigned low[COPIES][THREADS + 1], high[COPIES][THREADS + 1];
#pragma unroll
    for (int copy = 0; copy < COPIES; ++copy) low[copy][threadIdx.x] = high[copy][threadIdx.x] = 0;
    __syncthreads();
    const int shift = 8 * (DIGITS - 1 - pass % DIGITS), copy = threadIdx.x % COPIES;
    for_each_logit(a, [&](index, int, T logit) {
      const Key key = key_of(logit);
      if (key < search.least || key >> shift >> 8 != search.prefix) return;
      const Mass mass = is_top_p(a, pass) ? probability(a, search, widen(logit)) : 1;
      const int bin = ~key >> shift & 255;
      const unsigned carry = (mass + atomicAdd(&low[copy][bin], unsigned(mass))) >> 32;
      if (carry != 0) atomicAdd(&high[copy][bin], carry);
    });
    __syncthreads();
    Mass sum = 0;
#pragma unroll
    for (int copy = 0; copy < COPIES; ++copy)
      sum += low[copy][threadIdx.x] + (Mass(high[copy][threadIdx.x]) << 32);
    return sum;
  }

  struct Sums {
    Mass before, total;
  };

  Sums scan_block(Mass own) {
    __shared__ Mass of_warp[WARPS];
    Mass running = own;
#pragma unroll
    for (int lanes = 1; lanes < 32; lanes *= 2) {
      const Mass earlier = __shfl_up_sync(~0u, running, lanes);
      if (threadIdx.x % 32 >= lanes) running += earlier;
    }
    if (threadIdx.x % 32 == 31) of_warp[threadIdx.x / 32] = running;
    __syncthreads();
    Sums sums{running - own, 0};
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) {
      if (warp < threadIdx.x / 32) sums.before += of_warp[warp];
      sums.total += of_warp[warp];
    }
    return sums;
  }

  // Goes into the bin in which the running sum reaches what is wanted. `bin` is the whole row's.
  Search after_pass(const Arguments& a, Search search, int pass, Mass bin) {
    __shared__ Mass wanted, held;
    __shared__ int digit;
    const Sums sums = scan_block(bin);
    if (pass % DIGITS == 0) {
      const Mass goal = is_top_p(a, pass) ? Mass(ceil(a.top_p * double(sums.total))) : a.top_k;
      search.wanted = min(max(goal, Mass(1)), sums.total);
    }
    if (sums.before < search.wanted && search.wanted <= sums.before + bin)
      wanted = search.wanted - sums.before, held = bin, digit = 255 - threadIdx.x;
    __syncthreads();
    const Key prefix = search.prefix << 8 | digit;
    if (pass % DIGITS == DIGITS - 1) return {search.largest, prefix, 0, wanted, held};
    return {search.largest, search.least, prefix, wanted, held};
  }

  // Top-k keeps all the ties with its last token. Top-p keeps a whole number of them, whose
  // probability they share, so that none is favoured for its id.
  float kept_share(const Arguments& a, const Search& search, T logit) {
    const Key key = key_of(logit);
    if (key != search.least || !is_top_p(a, PASSES - 1)) return key >= search.least;
    const Mass each = max(probability(a, search, widen(logit)), Mass(1));
    return float((search.wanted + each - 1) / each * each) / float(search.held);
  }
)cuda";

/// `share(logit)` is how much of its probability a token keeps.
inline constexpr const char* gumbel_source = R"cuda(
  template <class Share>
  __forceinline__ Choice drawn_logit(const Arguments& a, Share share) {
    Choice best;
    Pack<unsigned, 4> numbers;
    for_each_logit(a, [&](index id, int item, T logit) {
      if (item % 4 == 0) numbers = draw(a, own_row(a) * a.draws_per_row + id);
      const float kept = share(logit);
      if (kept == 0) return;
      // The winners have the smallest numbers, where a float has all their bits.
      const float uniform = fminf((float(numbers[item % 4]) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f);
      best.consider({widen(logit) - a.temperature * logf(-log1pf(-uniform) / kept), int(id)});
    });
    return best_in_block(best);
  }
)cuda";

/// A block does all of a row.
inline constexpr const char* whole_row_source = R"cuda(
  void kernel(const Arguments& a) {
#if FILTERS
    Search search{Real(largest_logit(a).score)};
    for (int pass = 0; pass < PASSES; ++pass)
      search = after_pass(a, search, pass, histogram(a, search, pass));
    const Choice best = drawn_logit(a, [&](T logit) { return kept_share(a, search, logit); });
#elif DRAWS
    const Choice best = drawn_logit(a, [](T) { return 1.0f; });
#else
    const Choice best = largest_logit(a);
#endif
    write_id(a, own_row(a), best);
  }
)cuda";

/// Blocks share a row, and meet in the workspace between launches. Each launch does one `a.stage`,
/// and its blocks all begin by finishing the stage before, which saves a launch for that.
inline constexpr const char* split_row_source = R"cuda(
  Choice best_of_parts(const Arguments& a, index row) {
    Choice best;
    if (threadIdx.x < a.parts) best = ((const Choice*)a.choices)[row * a.parts + threadIdx.x];
    return best_in_block(best);
  }

  void offer(const Arguments& a, const Choice& best) {
    if (threadIdx.x == 0) ((Choice*)a.choices)[blockIdx.x] = best;
  }

#if FILTERS
  Mass& own_bin(const Arguments& a, int pass) {
    return ((Mass*)a.bins)[(own_row(a) * PASSES + pass) * THREADS + threadIdx.x];
  }
  Search& saved_search(const Arguments& a, int pass) {
    static_assert(sizeof(Search) <= SEARCH_BYTES);
    return ((Search*)a.searches)[own_row(a) * PASSES + pass];
  }
  Search search_before(const Arguments& a, int pass) {
    if (pass == 0) return {Real(best_of_parts(a, own_row(a)).score)};
    return after_pass(a, saved_search(a, pass - 1), pass - 1, own_bin(a, pass - 1));
  }
#endif

  void kernel(const Arguments& a) {
    if (a.stage == CHOOSE) return write_id(a, blockIdx.x, best_of_parts(a, blockIdx.x));
#if FILTERS
    if (a.stage == PREPARE) {
      for (int pass = own_part(a); pass < PASSES; pass += a.parts) own_bin(a, pass) = 0;
      return offer(a, largest_logit(a));
    }
    const int pass = a.stage == OFFER ? PASSES : a.stage;
    const Search search = search_before(a, pass);
    if (a.stage == OFFER)
      return offer(a, drawn_logit(a, [&](T logit) { return kept_share(a, search, logit); }));
    if (own_part(a) == 0 && threadIdx.x == 0) saved_search(a, pass) = search;
    if (const Mass mass = histogram(a, search, pass)) atomicAdd(&own_bin(a, pass), mass);
#elif DRAWS
    offer(a, drawn_logit(a, [](T) { return 1.0f; }));
#else
    offer(a, largest_logit(a));
#endif
  }
)cuda";

}  // namespace safednn::detail
