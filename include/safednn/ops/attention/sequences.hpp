#pragma once

// Where a kernel finds each sequence's queries and keys, and which of them see each other. Lengths,
// offsets and pages are clamped wherever they are used, so no value leads out of bounds.

#include <algorithm>
#include <cstdint>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/ops/attention/pass.hpp"

namespace safednn::detail {

/// `batch` always counts the sequences, and a position counts from the start of its sequence.
inline constexpr const char* sequences_source = R"cuda(
  struct Range {
    index first, end;
    bool has(index key) const { return key >= first && key < end; }
    bool is_empty() const { return first >= end; }
  };

  index clamped(index length, index most) { return min(max(length, index(0)), most); }

  // The rows of the queries, or of the keys. The last packed sequence has any spare ones as
  // padding.
  struct Side {
    const int *offsets, *lengths;
    index all, sequences;
    bool is_packed, has_lengths;

    index start(index batch) const {
      return is_packed && batch > 0 ? clamped(offsets[batch], all) : 0;
    }
    index room(index batch) const {
      return is_packed ? max(clamped(offsets[batch + 1], all) - start(batch), index(0)) : all;
    }
    index rows(index batch) const {
      return batch + 1 == sequences ? all - start(batch) : room(batch);
    }
    index length(index batch) const {
      return has_lengths ? clamped(lengths[batch], room(batch)) : room(batch);
    }
  };

  Side query_side(const Arguments& a) {
    return {QUERY_OFFSETS,      QUERY_LENGTHS,     index(a.queries),
            index(a.sequences), HAS_QUERY_OFFSETS, HAS_QUERY_LENGTHS};
  }
  Side key_side(const Arguments& a) {
    return {KEY_OFFSETS,        KEY_LENGTHS,     index(a.keys),
            index(a.sequences), HAS_KEY_OFFSETS, HAS_KEY_LENGTHS};
  }
  index queries_of(const Arguments& a, index batch) { return query_side(a).length(batch); }
  index keys_of(const Arguments& a, index batch) { return key_side(a).length(batch); }

#define ROW(x, batch, head, position) \
    (a.x + (batch)*a.x##_stride[0] + (head)*a.x##_stride[1] + (position)*a.x##_stride[2])
#define QUERY_ROW(x, batch, head, position) \
    ROW(x, batch, head, query_side(a).start(batch) + (position))

  // The table's entry for a key, and the row that this gives. Without pages, a sequence is one.
#ifdef PAGE_SIZE
  const int* page_entry(const Arguments& a, index batch, index key) {
    return a.pages + batch * a.pages_stride[0] + index(size_t(key) / PAGE_SIZE) * a.pages_stride[1];
  }
  index page_of(const Arguments& a, index batch, index key) { return *page_entry(a, batch, key); }
#define PAGE_ROW(x, page, head, key) ROW(x, clamped(page, a.last_page), head, (key) % PAGE_SIZE)
#else
  index page_of(const Arguments&, index batch, index) { return batch; }
#define PAGE_ROW(x, page, head, key) ROW(x, page, head, key_side(a).start(page) + (key))
#endif
#define KEY_ROW(x, batch, head, key) PAGE_ROW(x, page_of(a, batch, key), head, key)

  index own_key(const Arguments& a, index batch, index query) {
    return query + (a.bottom_right ? keys_of(a, batch) - queries_of(a, batch) : 0);
  }

  Range visible(const Arguments& a, index batch, index query) {
    if (query >= queries_of(a, batch)) return {0, 0};
    const index own = own_key(a, batch, query);
    return {max(own - index(a.keys_before), index(0)),
            min(own + index(a.keys_after) + 1, keys_of(a, batch))};
  }

  // The keys that some query from `first` up to `end` sees.
  Range seen_by(const Arguments& a, index batch, index first, index end) {
    end = min(end, queries_of(a, batch));
    if (first >= end) return {0, 0};
    return {visible(a, batch, first).first, visible(a, batch, end - 1).end};
  }

  // The queries that see some key from `first` up to `end`.
  Range seeing(const Arguments& a, index batch, index first, index end) {
    const index keys = keys_of(a, batch), shift = own_key(a, batch, 0);
    if (first >= keys) return {0, 0};
    return {max(first - index(a.keys_after) - shift, index(0)),
            min(min(end, keys) + index(a.keys_before) - shift, queries_of(a, batch))};
  }

  // The first of `span` rows of one sequence, which has `per` rows for each position. It is
  // negative for a slot that has none.
  struct Spot {
    index batch, top;
  };

  // Each packed sequence gets a slot more than its rows fill, so no sum over the lengths is needed.
  // A whole warp searches together.
  Spot locate(Side side, index batch, index slot, index span, index per = 1) {
    if (!side.is_packed) return {batch, slot * span};
    const auto first_slot = [&](index of) { return side.start(of) * per / span + of; };
    batch = 0;
    for (index count = side.sequences; count > 1;) {
      const index step = (count + 31) / 32, mine = threadIdx.x % 32 * step;
      const index passed = step * __popc(__ballot_sync(~0u, mine > 0 && mine < count &&
                                                                first_slot(batch + mine) <= slot));
      batch += passed;
      count = min(step, count - passed);
    }
    const index top = (slot - first_slot(batch)) * span;
    return {batch, top < side.rows(batch) * per ? top : -1};
  }

#ifdef CHECKS_SEQUENCES
  void check_side(const Arguments& a, Side side, index batch, const char* offsets,
                  const char* lengths) {
    if (side.is_packed) {
      if (batch == 0) in_range(a, offsets, side.offsets[0], 0, 0);
      in_range(a, offsets, side.offsets[batch + 1], side.start(batch), side.all);
    }
    if (side.has_lengths) in_range(a, lengths, side.lengths[batch], 0, side.room(batch));
  }
#endif

  void check_page(const Arguments& a, index page) {
#if defined(CHECKS_SEQUENCES) && defined(PAGE_SIZE)
    in_range(a, "an attention's pages", page, 0, a.last_page);
#endif
  }

  // All the threads of the grid call these two.
  void check_sequences(const Arguments& a) {
#ifdef CHECKS_SEQUENCES
    for (int64_t batch = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; batch < a.sequences;
         batch += int64_t(gridDim.x) * blockDim.x) {
      check_side(a, query_side(a), batch, "an attention's query_offsets",
                 "an attention's query_lengths");
      check_side(a, key_side(a), batch, "an attention's key_offsets", "an attention's key_lengths");
    }
#endif
  }

  void check_pages(const Arguments& a) {
#ifdef PAGE_SIZE
    for (int64_t entry = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; entry < a.entries;
         entry += int64_t(gridDim.x) * blockDim.x) {
      const Position<2> at(entry, a.table);
      const index batch = at.at[0], key = at.at[1] * PAGE_SIZE;
      const Range seen = seen_by(a, batch, 0, a.queries);
      if (max(key, seen.first) < min(key + PAGE_SIZE, seen.end))
        check_page(a, page_of(a, batch, key));
    }
#endif
  }
)cuda";

/// The arguments of `sequences_source`.
inline void add_sequences(KernelCall& call, const AttentionPass& pass) {
  const Scores& scores = pass.scores;
  const Shape& all = scores.shape();
  call.index_argument("sequences", scores.sequences());
  call.index_argument("queries", all[2]);
  call.index_argument("keys", all[3]);
  call.index_argument("keys_before", scores.keys_before().value_or(all[2] + all[3]));
  call.index_argument("keys_after", scores.keys_after().value_or(all[2] + all[3]));
  call.widen_index_for(4 * (all[2] + all[3]));
  call.index_argument("bottom_right", scores.diagonal() == Diagonal::bottom_right ? 1 : 0);
  const auto add = [&](const char* flag, const char* field,
                       const std::optional<TensorRef>& tensor) {
    call.define(message("#define HAS_", flag, ' ', tensor ? 1 : 0, "\n#define ", flag,
                        tensor ? message(" a.", field) : " nullptr"));
    if (tensor) call.tensor(field, *tensor);
  };
  add("QUERY_LENGTHS", "query_lengths", pass.query_lengths);
  add("KEY_LENGTHS", "key_lengths", pass.key_lengths);
  add("QUERY_OFFSETS", "query_offsets", pass.query_offsets);
  add("KEY_OFFSETS", "key_offsets", pass.key_offsets);
  if (!pass.pages) return;
  call.define(message("#define PAGE_SIZE index(", pass.k.shape()[2], ')'));
  call.tensor("pages", *pass.pages);
  call.index_arguments("pages_stride", pass.pages->layout.strides());
  call.divisors("table", pass.pages->shape().extents());
  call.index_argument("entries", pass.pages->shape().element_count());
  call.index_argument("last_page", pass.k.shape()[0] - 1);
}

/// Has a kernel report a length, an offset or a page that is out of range. One of each route does.
inline void check_sequences(KernelCall& call, const AttentionPass& pass) {
  if (!pass.scores.has_lengths()) return;
  call.checks_values();
  call.define("#define CHECKS_SEQUENCES");
}

/// The slots of `locate` for the `rows` of (B, H, S), in place of S.
inline Shape slots_for(const Scores& scores, Rows rows, const Shape& shape, std::int64_t span,
                       std::int64_t per = 1) {
  const bool is_packed =
      rows == Rows::queries ? scores.has_query_offsets() : scores.has_key_offsets();
  return {shape[0], shape[1] / per,
          is_packed ? shape[2] * per / span + scores.sequences() : divide_up(shape[2] * per, span)};
}

/// For estimates, which cannot see the lengths: those of sequences that are all alike and full.
struct TypicalSequence {
  double queries, keys;
  double share = 1;  ///< Of the scores that are seen.

  explicit TypicalSequence(const Scores& scores)
      : queries(counted(scores.shape()[2]) /
                counted(scores.has_query_offsets() ? scores.sequences() : 1)),
        keys(counted(scores.shape()[3]) /
             counted(scores.has_key_offsets() ? scores.sequences() : 1)) {
    if (!scores.keys_after() && !scores.keys_before()) return;
    const double own =
        queries / 2 + (scores.diagonal() == Diagonal::bottom_right ? keys - queries : 0);
    const double first =
        scores.keys_before() ? std::max(own - counted(*scores.keys_before()), 0.0) : 0;
    const double end =
        scores.keys_after() ? std::min(own + counted(*scores.keys_after()) + 1, keys) : keys;
    share = std::clamp((end - first) / keys, 0.0, 1.0);
  }
};

}  // namespace safednn::detail
