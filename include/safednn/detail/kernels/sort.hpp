#pragma once

// Kernels that find the first k elements of each row, in order. They sort *entries*, which are a
// key and a position. No two entries are equal, so ties go to the lower position.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"

namespace safednn::detail {

/// A pass takes entries from the input or from the pass before it, and puts them in the results or
/// where the next pass finds them.
inline constexpr const char* sort_entry_source = R"cuda(
  struct alignas(2 * sizeof(Key)) Entry {
    Key key, position;

    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : position < other.position;
    }
  };

  // Rises with the value. NaN is above all else, and -0 equals 0.
  template <class Value>
  Key key_of(Value value) {
    constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
    if constexpr (same<Value, float> || same<Value, double>) {
      const Key bits = sizeof(Key) == 8 ? __double_as_longlong(value) : __float_as_uint(value);
      return value != value ? ~Key(0) : value < 0 ? ~bits : bits | SIGN;
    } else {
      return Key(value) ^ SIGN;
    }
  }

  auto input(const Arguments& a, index row, index position) {
    return a.x[Position<RANK>(row, a.extent).offset(a.x_stride) + position * a.x_step_stride[0]];
  }

  Entry take(const Arguments& a, index row, index place) {
#ifdef FROM_ENTRIES
    return ((const Entry*)a.from)[row * index(a.count) + place];
#else
    const Key key = key_of(widen(input(a, row, place)));
    return {SMALLEST ? key : ~key, Key(place)};
#endif
  }

  void put(const Arguments& a, index row, index place, Entry entry) {
#ifdef TO_ENTRIES
    ((Entry*)a.to)[row * index(a.left) + place] = entry;
#else
    const Position<RANK> at(row, a.extent);
    a.values[at.offset(a.values_stride) + place * a.values_step_stride[0]] =
        input(a, row, index(entry.position));
    a.indices[at.offset(a.indices_stride) + place * a.indices_step_stride[0]] = entry.position;
#endif
  }
)cuda";

/// A block sorts the groups that fill its tile, by a bitonic network. Once its sorted runs are as
/// long as what is kept, it drops the worse half of each merge.
inline constexpr const char* sort_groups_source = R"cuda(
  void kernel(const Arguments& a) {
    __shared__ Entry tile[TILE];
    const int width = a.group, log_width = __ffs(width) - 1;
    const int best = a.best, log_best = __ffs(best) - 1, groups = TILE >> log_width;
    const auto row_and_group = [&](int own) {
      return Position<2>(index(blockIdx.x) * groups + own, a.groups);
    };
    const auto order = [&](int low, int high) {
      const Entry first = tile[low], second = tile[high];
      if (second < first) tile[low] = second, tile[high] = first;
    };

#pragma unroll
    for (int item = 0; item < TILE / THREADS; ++item) {
      const int t = item * THREADS + threadIdx.x;
      const Position<2> of = row_and_group(t >> log_width);
      const index place = of.at[1] * width + (t & (width - 1));
      // With no branch around them, the loads are all in flight at once.
      const Entry entry = take(a, min(of.at[0], index(a.rows) - 1), min(place, index(a.count) - 1));
      tile[t] = place < index(a.count) ? entry : Entry{~Key(0), ~Key(0)};
    }
    __syncthreads();

    for (int log_size = 1; log_size <= log_width; ++log_size) {
      const int merges = TILE >> log_size;
      const int log_run = min(log_size - 1, log_best), run = 1 << log_run;
      for (int t = threadIdx.x; t < merges << log_run; t += THREADS) {
        const int start = t >> log_run << log_size, i = t & (run - 1);
        order(start + i, start + (1 << (log_size - 1)) + run - 1 - i);
      }
      __syncthreads();
      const int log_pairs = min(log_size, log_best) - 1;
      for (int gap = run / 2; gap > 0; gap /= 2) {
        for (int t = threadIdx.x; t < merges << log_pairs; t += THREADS) {
          const int i = t & ((1 << log_pairs) - 1);
          const int low = (t >> log_pairs << log_size) + 2 * i - (i & (gap - 1));
          order(low, low + gap);
        }
        __syncthreads();
      }
    }

    for (int t = threadIdx.x; t < groups << log_best; t += THREADS) {
      const int own = t >> log_best, rank = t & (best - 1);
      const Position<2> of = row_and_group(own);
      const index place = of.at[1] * index(a.kept) + rank;
      if (of.at[0] < index(a.rows) && rank < index(a.kept) && place < index(a.left))
        put(a, of.at[0], place, tile[own * width + rank]);
    }
  }
)cuda";

/// Each group is two sorted runs. An entry's rank is its place in its own run, plus the entries of
/// the other that come before it.
inline constexpr const char* merge_runs_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x, count = a.count, run = a.group / 2;
    const index row = i / count, place = i % count, own = place / run, other = (own ^ 1) * run;
    if (row >= index(a.rows)) return;
    const Entry entry = take(a, row, place);
    index low = other;
    for (index high = min(other + run, count); low < high;) {
      const index middle = low + (high - low) / 2;
      if (take(a, row, middle) < entry)
        low = middle + 1;
      else
        high = middle;
    }
    const index rank = place - own * run + (low - other);
    if (rank < index(a.kept)) put(a, row, own / 2 * index(a.kept) + rank, entry);
  }
)cuda";

inline constexpr const char* count_ranks_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x, count = a.count, kept = a.kept;
    const index row = i / count;
    if (row >= index(a.rows)) return;
    const Entry entry = take(a, row, i % count);
    index rank = 0;
    for (index other = 0; other < count && rank < kept; ++other) rank += take(a, row, other) < entry;
    if (rank < kept) put(a, row, rank, entry);
  }
)cuda";

/// Cuts the `count` entries of each row into groups, and keeps the first of each, in order.
struct SortPass {
  std::int64_t count, group, kept;

  /// Packed entries. Without them, the input and the results.
  std::optional<TensorRef> from{}, to{};

  [[nodiscard]] std::int64_t groups() const noexcept { return divide_up(count, group); }

  /// The entries of a row after it. The last group may be short.
  [[nodiscard]] std::int64_t left() const noexcept {
    return (groups() - 1) * kept + std::min(kept, count - (groups() - 1) * group);
  }
};

/// For the rows of `x` along `axis`. `values` and `indices` have k on that axis, and are not empty.
class SortKernels {
 public:
  /// The entries that a block sorts.
  static constexpr std::int64_t tile = 2048;

  SortKernels(const TensorRef& x, const TensorRef& values, const TensorRef& indices,
              std::size_t axis, bool smallest)
      : x_(x),
        values_(values),
        indices_(indices),
        axis_(axis),
        smallest_(smallest),
        rows_(x.shape().with(axis, 1), x.layout.axis_order(), {x, values, indices}) {}

  [[nodiscard]] std::int64_t length() const { return x_.shape()[axis_]; }
  [[nodiscard]] std::int64_t k() const { return values_.shape()[axis_]; }

  /// Of the `int64_t` that hold `count` entries for each row.
  [[nodiscard]] Shape entries(std::int64_t count) const {
    return {rows_.count(), count, has_wide_keys() ? 2 : 1};
  }

  /// For groups of a power of two, up to `tile`.
  [[nodiscard]] KernelCall sort_groups(const SortPass& pass) const {
    KernelCall call = start("sort", sort_groups_source, pass);
    call.constant("TILE", tile);
    call.index_argument("best", power_of_two_for(pass.kept, tile));
    call.divisors("groups", {rows_.count(), pass.groups()});
    call.use_shared_memory();
    call.set_threads(512);
    call.set_blocks(divide_up(rows_.count() * pass.groups(), tile / pass.group));
    return call;
  }

  [[nodiscard]] KernelCall merge_runs(const SortPass& pass) const {
    return for_each_entry("merge", merge_runs_source, pass);
  }

  /// All in one pass, whose time is up to the square of the length.
  [[nodiscard]] KernelCall count_ranks() const {
    return for_each_entry("rank", count_ranks_source, {length(), length(), k()});
  }

 private:
  [[nodiscard]] bool has_wide_keys() const { return size_of(x_.type) == 8 || length() >> 31 != 0; }

  [[nodiscard]] KernelCall start(const char* name, const char* body, const SortPass& pass) const {
    KernelCall call(name, message(sort_entry_source, body));
    call.define(message("using Key = ", has_wide_keys() ? "unsigned long long" : "unsigned", ';'));
    call.constant("RANK", Integer(rows_.extents.size()));
    call.divisors("extent", rows_.extents);
    const auto add_rows = [&](const std::string& its_name, const TensorRef& tensor, std::size_t i) {
      call.tensor(its_name, tensor);
      call.strides(its_name, rows_.strides[i]);
      call.strides(its_name + "_step", {tensor.layout.strides()[axis_]});
    };
    add_rows("x", x_, 0);
    if (pass.from) {
      call.define("#define FROM_ENTRIES");
      call.tensor("from", *pass.from);
    } else {
      call.constant("SMALLEST", smallest_ ? 1 : 0);
    }
    if (pass.to) {
      call.define("#define TO_ENTRIES");
      call.tensor("to", *pass.to);
    } else {
      add_rows("values", values_, 1);
      add_rows("indices", indices_, 2);
    }
    call.index_argument("rows", rows_.count());
    call.index_argument("count", pass.count);
    call.index_argument("group", pass.group);
    call.index_argument("kept", pass.kept);
    call.index_argument("left", pass.left());
    return call;
  }

  [[nodiscard]] KernelCall for_each_entry(const char* name, const char* body,
                                          const SortPass& pass) const {
    KernelCall call = start(name, body, pass);
    call.set_blocks(divide_up(rows_.count() * pass.count, block_threads));
    return call;
  }

  TensorRef x_, values_, indices_;
  std::size_t axis_;
  bool smallest_;
  Iteration rows_;
};

}  // namespace safednn::detail
