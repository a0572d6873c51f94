#pragma once

// The device code of a `RowReductionKernel`.

namespace safednn::detail {

/// A block has TEAMS teams of WORKERS threads, and a team takes ROWS rows, or one part of them.
/// Neighbouring threads read neighbouring memory: they are in different teams if the fastest axis
/// runs across rows, and in one if it runs along them.
inline constexpr const char* row_reduction_basics = R"cuda(
  constexpr int TEAMS = THREADS / WORKERS;
  constexpr int ROWS = ACROSS_ROWS ? LANES : 1;
  constexpr int APART = ACROSS_ROWS ? TEAMS : 1;  // The workers of a team.
  constexpr bool SPANS_WARPS = APART * WORKERS > 32 && WORKERS > 1;
  using Row = Position<ROW_RANK>;
  using Term = Position<TERM_RANK>;

  // At an EDGE there is only one element.
  template <bool EDGE, int N, bool PACKED, class T>
  __forceinline__ Pack<T, N> take(const T* from, index step) {
    return EDGE ? Pack<T, N>{*from} : fetch<N, PACKED>(from, step);
  }

  template <bool EDGE, int WHOLE, bool PACKED, class T, class Formula>
  __forceinline__ void put(T* to, index step, bool accumulates, Formula formula) {
    constexpr int N = EDGE ? 1 : WHOLE;
    decltype(widen(T())) wide[N];
#pragma unroll
    for (int lane = 0; lane < N; ++lane) wide[lane] = formula(lane);
    if (accumulates) {
      const auto earlier = fetch<N, PACKED>(to, step);
#pragma unroll
      for (int lane = 0; lane < N; ++lane) wide[lane] += widen(earlier[lane]);
    }
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) pack.lane[lane] = narrow<T>(wide[lane]);
    if constexpr (PACKED) return store(to, pack);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) to[lane * step] = pack[lane];
  }
)cuda";

/// It follows what `RowReductionCode` writes. Rows that are RESIDENT are read only once.
inline constexpr const char* row_reduction_source = R"cuda(
  __forceinline__ void merge(Totals (&totals)[ROWS], const Totals (&others)[ROWS]) {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) merge(totals[r], others[r]);
  }

  // Every worker ends with the totals of its team.
  __forceinline__ void merge_workers(Totals (&totals)[ROWS]) {
    constexpr int WORDS = (sizeof totals + 3) / 4;
    __shared__ unsigned mail[SPANS_WARPS ? WORDS : 1][THREADS];
#pragma unroll
    for (int partner = APART; partner < APART * WORKERS; partner *= 2) {
      unsigned words[WORDS];
      memcpy(words, totals, sizeof totals);
      if (partner >= 32) {
        __syncthreads();
#pragma unroll
        for (int w = 0; w < WORDS; ++w) mail[w][threadIdx.x] = words[w];
        __syncthreads();
      }
#pragma unroll
      for (int w = 0; w < WORDS; ++w) {
        words[w] = partner >= 32 ? mail[w][threadIdx.x ^ partner]
                                 : __shfl_xor_sync(~0u, words[w], partner);
      }
      Totals theirs[ROWS];
      memcpy(theirs, words, sizeof totals);
      merge(totals, theirs);
    }
  }

  // Whether the totals have to be gathered again, which all that merge together then do. Workers
  // may round differently, so each takes the first one's units.
  __forceinline__ bool choose_units(const Totals (&totals)[ROWS], int worker,
                                    Pack<Real, ROWS>& unit) {
    bool again = false;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) again |= unit_of(totals[r]) != 1;
    if (!(SPANS_WARPS ? __syncthreads_or(again) : __any_sync(~0u, again))) return false;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      unit.lane[r] = unit_of(totals[r]);
      if (!SPANS_WARPS) unit.lane[r] = __shfl_sync(~0u, unit[r], 0, WORKERS);
    }
    if constexpr (SPANS_WARPS) {
      __shared__ Pack<Real, ROWS> chosen[TEAMS];
      const int team = ACROSS_ROWS ? threadIdx.x % TEAMS : threadIdx.x / WORKERS;
      if (worker == 0) chosen[team] = unit;
      __syncthreads();
      unit = chosen[team];
    }
    return true;
  }

  // Rows that are SKEWED start or end within a pack. The whole packs then lie after a `head`, and
  // each element around them is the edge of one worker.
  struct Packs {
    index head = 0, count, edge = -1;

    __forceinline__ Packs(const Arguments& a, const Row& row, int worker) : count(a.terms) {
#if SKEWED
      head = -row.offset(a.lead_stride) & (LANES - 1);
      count = (index(a.length) - head) / LANES;
      const index own = worker < head ? worker : worker + count * LANES;
      if (blockIdx.y == 0 && own < index(a.length)) edge = own;
#endif
    }
  };

  // For rows that need another unit. It is apart and holds little, so that it costs the rest no
  // registers.
  template <bool AGAIN>
  __noinline__ void reduce_apart(const Arguments& a, Pack<Real, ROWS> unit);

  template <bool AGAIN>
  __forceinline__ void reduce(const Arguments& a, Pack<Real, ROWS> unit) {
    constexpr index ITEMS = AGAIN ? 1 : ::ITEMS, RESIDENT = !AGAIN && ::RESIDENT;
    const int worker = ACROSS_ROWS ? threadIdx.x / TEAMS : threadIdx.x % WORKERS;
    const index team =
        index(blockIdx.x) * TEAMS + (ACROSS_ROWS ? threadIdx.x % TEAMS : threadIdx.x / WORKERS);
    const Row row(min(team, index(a.teams) - 1), a.row_extent);
    const index part = blockIdx.y, begin = part * index(a.terms_per_part) + worker;
    const Packs packs(a, row, worker);
    const index end = min(begin - worker + index(a.terms_per_part), packs.count);

    Elements of_row = {}, held[ITEMS];
    of_row.first_row = team * ROWS;
    of_row.unit = unit;
    of_row.terms_before = packs.head;
    fetch_for_row(a, row, of_row);

    const Term start(0, a.term_extent);
    Elements edge = of_row;
    edge.terms_before = max(packs.edge, index(0));
    if (SKEWED) fetch_for_term<true>(a, row, start, edge);

    // All of a batch is loaded before any is used, which keeps enough bytes in flight.
    const auto hold = [&](index first) {
#pragma unroll
      for (int item = 0; item < ITEMS; ++item) {
        const Term term(min(first + item * WORKERS, end - 1), a.term_extent);
        held[item] = of_row;
        held[item].i = term.offset(a.i_stride);
        fetch_for_term<false>(a, row, term, held[item]);
      }
    };
    const auto for_each_batch = [&](index first, index stop, bool fetches, auto visit) {
      do {
        if (fetches) hold(first);
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) {
          if (first + item * WORKERS < end) visit(held[item], first + item * WORKERS);
        }
        first += ITEMS * WORKERS;
      } while (!RESIDENT && first < stop);
    };

    const auto gather = [&](index first, index stop, Totals(&totals)[ROWS]) {
      RunningTotals running[ROWS];
      for_each_batch(first, stop, true, [&](const Elements& here, index) {
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) add_term(a, running[lane % ROWS], here, lane);
      });
#pragma unroll
      for (int r = 0; r < ROWS; ++r) settle(totals[r], running[r]);
    };

    // In one running sum, the late terms of a long row would be rounded away. So the first level
    // has one stretch of terms, and each later one up to FAN_IN totals of the level before.
    Totals levels[LEVELS][ROWS];
    Totals(&totals)[ROWS] = levels[LEVELS - 1];
    if constexpr (HAS_TOTALS) {
      // NVRTC 13.0 gives only the first row of such an array its default values.
#pragma unroll
      for (int i = 0; i < LEVELS * ROWS; ++i) levels[i / ROWS][i % ROWS] = {};
      if constexpr (LEVELS == 1) gather(begin, end, totals);
      for (index first = begin, done = 1; LEVELS > 1 && first < end; first += STRETCH, ++done) {
        gather(first, min(first + STRETCH, end), levels[0]);
        index full = 1;
#pragma unroll
        for (int level = 1; level < LEVELS; ++level, full *= FAN_IN) {
          if (done % full != 0 && first + STRETCH < end) break;
          merge(levels[level], levels[level - 1]);
#pragma unroll
          for (int r = 0; r < ROWS; ++r) levels[level - 1][r] = {};
        }
      }
      if (packs.edge >= 0) {
        RunningTotals running;
        Totals of_edge;
        add_term(a, running, edge, 0);
        settle(of_edge, running);
        merge(totals[0], of_edge);
      }
      merge_workers(totals);
    }
    if constexpr (SCALED && !AGAIN) {
      if (choose_units(totals, worker, unit)) return reduce_apart<!AGAIN>(a, unit);
    }
    if (team >= index(a.teams)) return;
    Values values[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) values[r] = values_of(a, totals[r], of_row, r);

    if (worker == 0) store_results(a, row, part * index(a.part_step), totals, values, of_row);
    if constexpr (HAS_ELEMENTS) {
      for_each_batch(begin, end, !RESIDENT || !HAS_TOTALS, [&](const Elements& here, index term) {
        store_elements<false>(a, row, Term(term, a.term_extent), totals[0], values, here);
      });
      if (packs.edge >= 0) store_elements<true>(a, row, start, totals[0], values, edge);
    }
  }

  template <bool AGAIN>
  __noinline__ void reduce_apart(const Arguments& a, Pack<Real, ROWS> unit) {
    reduce<AGAIN>(a, unit);
  }

  void kernel(const Arguments& a) {
    Pack<Real, ROWS> ones;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) ones.lane[r] = 1;
    reduce<false>(a, ones);
  }
)cuda";

}  // namespace safednn::detail
