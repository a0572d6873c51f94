#pragma once

// The device code of a `RowReductionKernel`.

namespace safednn::detail {

/// A block has TEAMS teams of WORKERS threads, and a team takes ROWS rows, or one part of them.
/// Neighbouring threads read neighbouring memory: they are in different teams if the fastest axis
/// runs across rows, and in one if it runs along them. Rows that are RESIDENT are read only once.
inline constexpr const char* row_reduction_source = R"cuda(
constexpr int TEAMS = THREADS / WORKERS;
constexpr int ROWS = ACROSS_ROWS ? LANES : 1;
constexpr int APART = ACROSS_ROWS ? TEAMS : 1;  // The workers of a team.
constexpr bool SPANS_WARPS = APART * WORKERS > 32 && WORKERS > 1;
using Row = Position<ROW_RANK>;
using Term = Position<TERM_RANK>;

#define ELEMENT(x) Pack<x##_TYPE, x##_LANES> x;
struct Elements { INPUTS(ELEMENT) index i, first_row; Pack<Real, ROWS> unit; };
#define TOTAL(name, Kind, term) Kind name;
struct Totals { TOTALS(TOTAL) };
#define RUNNING(name, Kind, term) Running<Kind> name;
struct RunningTotals { TOTALS(RUNNING) };
#define VALUE(name, formula) Real name;
struct Values { VALUES(VALUE) };

#define NAME_INPUT(x) const auto x = widen(here.x[lane]);
#define NAME_REAL(name) const Real name = Real(a.name);
#define NAME_TOTAL(name, Kind, term) const Kind& name = totals.name;
#define NAME_VALUE(name, formula) const Real name = values.name;
#define NAMES INPUTS(NAME_INPUT) REALS(NAME_REAL) const Real unit = here.unit[lane % ROWS]; \
  const index i = here.i + lane * index(a.i_step), row_number = here.first_row + lane % ROWS;

template <int N, bool PACKED, class T> Pack<T, N> fetch(const T* from, index step) {
  if constexpr (PACKED) return load<N>(from);
  Pack<T, N> pack;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) pack.lane[lane] = from[lane * step];
  return pack;
}

template <int N, bool PACKED, class T, class Formula>
__forceinline__ void put(T* to, index step, bool accumulates, Formula formula) {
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

#define FETCH(x, beyond) fetch<x##_LANES, x##_PACKED>(a.x + row.offset(a.x##_stride) + (beyond), a.x##_step)
#define PUT(y, beyond, formula) \
  put<y##_LANES, y##_PACKED>(a.y + row.offset(a.y##_stride) + (beyond), a.y##_step, a.y##_accumulates, formula);

__forceinline__ void add_term(const Arguments& a, RunningTotals& running, const Elements& here, int lane) {
#define ADD(name, Kind, term) running.name.add(term, i);
  NAMES TOTALS(ADD)
}

__forceinline__ void merge(Totals (&totals)[ROWS], const Totals (&others)[ROWS]) {
#define MERGE(name, Kind, term) totals[r].name.merge(others[r].name);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) { TOTALS(MERGE) }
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
      words[w] = partner >= 32 ? mail[w][threadIdx.x ^ partner] : __shfl_xor_sync(~0u, words[w], partner);
    }
    Totals theirs[ROWS];
    memcpy(theirs, words, sizeof totals);
    merge(totals, theirs);
  }
}

#ifdef SCALED
// Whether the totals have to be gathered again, which all that merge together then do. Workers may
// round differently, so each takes the first one's units.
__forceinline__ bool choose_units(const Totals (&totals)[ROWS], int worker, Pack<Real, ROWS>& unit) {
  bool again = false;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) again |= unit_for(totals[r].SCALED, MAY_GROW) != 1;
  if (!(SPANS_WARPS ? __syncthreads_or(again) : __any_sync(~0u, again))) return false;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    unit.lane[r] = unit_for(totals[r].SCALED, MAY_GROW);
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
#endif

__forceinline__ Values values_of(const Arguments& a, const Totals& totals, const Elements& here, int lane) {
#define DERIVE(name, formula) const Real name = formula;
#define LIST(name, formula) name,
  NAMES TOTALS(NAME_TOTAL) VALUES(DERIVE)
  return {VALUES(LIST)};
}

#define DEFINE_RESULT(y, formula) \
  __forceinline__ auto y##_of(const Arguments& a, const Totals& totals, const Values& values, const Elements& here, int lane) { \
    NAMES TOTALS(NAME_TOTAL) VALUES(NAME_VALUE) return formula; }
RESULTS(DEFINE_RESULT)
THEN(DEFINE_RESULT)

// For rows that need another unit. It is apart and holds little, so that it costs the rest no registers.
__noinline__ void fold_again(const Arguments& a, Pack<Real, ROWS> unit);

template <bool AGAIN> __forceinline__ void fold(const Arguments& a, Pack<Real, ROWS> unit) {
  constexpr index ITEMS = AGAIN ? 1 : ::ITEMS, RESIDENT = !AGAIN && ::RESIDENT;
  const int worker = ACROSS_ROWS ? threadIdx.x / TEAMS : threadIdx.x % WORKERS;
  const index team = index(blockIdx.x) * TEAMS + (ACROSS_ROWS ? threadIdx.x % TEAMS : threadIdx.x / WORKERS);
  const Row row(min(team, index(a.teams) - 1), a.row_extent);
  const index part = blockIdx.y, begin = part * index(a.terms_per_part) + worker;
  const index end = min(begin - worker + index(a.terms_per_part), index(a.terms));

  Elements of_row = {}, held[ITEMS];
  of_row.first_row = team * ROWS;
  of_row.unit = unit;
#define FETCH_ONCE(x) if constexpr (x##_PER_ROW) of_row.x = FETCH(x, 0);
  INPUTS(FETCH_ONCE)
  // All of a batch is loaded before any is used, which keeps enough bytes in flight.
  const auto hold = [&](index first) {
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      const Term term(min(first + item * WORKERS, end - 1), a.term_extent);
      held[item] = of_row;
      held[item].i = term.offset(a.i_stride);
#define FETCH_TERM(x) if constexpr (!x##_PER_ROW) held[item].x = FETCH(x, term.offset(a.x##_term_stride));
      INPUTS(FETCH_TERM)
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

  const auto gather = [&](index first, index stop, Totals (&totals)[ROWS]) {
    RunningTotals running[ROWS];
    for_each_batch(first, stop, true, [&](const Elements& here, index) {
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) add_term(a, running[lane % ROWS], here, lane);
    });
#define SETTLE(name, Kind, term) totals[r].name = running[r].name.total();
#pragma unroll
    for (int r = 0; r < ROWS; ++r) { TOTALS(SETTLE) }
  };

  // In one running sum, the late terms of a long row would be rounded away. So the first level has
  // one stretch of terms, and each later one up to FAN_IN totals of the level before.
  Totals levels[LEVELS][ROWS];
  Totals (&totals)[ROWS] = levels[LEVELS - 1];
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
    merge_workers(totals);
  }
#ifdef SCALED
  if constexpr (!AGAIN) {
    if (choose_units(totals, worker, unit)) return fold_again(a, unit);
  }
#endif
  if (team >= index(a.teams)) return;
  Values values[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) values[r] = values_of(a, totals[r], of_row, r);

#define STORE_RESULT(y, formula) \
  PUT(y, part * index(a.part_step), [&](int r) { return y##_of(a, totals[r], values[r], of_row, r); })
  if (worker == 0) { RESULTS(STORE_RESULT) }

#define STORE_ELEMENTS(y, formula) \
  for_each_batch(begin, end, !RESIDENT || !HAS_TOTALS, [&](const Elements& here, index term) { \
    PUT(y, Term(term, a.term_extent).offset(a.y##_term_stride), \
        [&](int lane) { return y##_of(a, totals[0], values[lane % ROWS], here, lane); }) });
  THEN(STORE_ELEMENTS)
}

#ifdef SCALED
__noinline__ void fold_again(const Arguments& a, Pack<Real, ROWS> unit) { fold<true>(a, unit); }
#endif

void kernel(const Arguments& a) {
  Pack<Real, ROWS> ones;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) ones.lane[r] = 1;
  fold<false>(a, ones);
}
)cuda";

}  // namespace safednn::detail
