#pragma once

// A block has ROWS rows, with a TEAM of threads for each. It walks one segment of them in tiles, of
// which each thread takes ITEMS neighbours.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/detail/kernels/running_sum.hpp"

namespace safednn::detail {

inline constexpr const char* scan_team_source = R"cuda(
  constexpr int ROWS = THREADS / TEAM, TILE = TEAM * ITEMS;

  // Neighbouring threads take neighbouring addresses: ALONG a row, or else across the rows.
  constexpr int SPACING = ALONG ? 1 : ROWS;
  constexpr int IN_WARP = SPACING >= 32 ? 1 : TEAM < 32 / SPACING ? TEAM : 32 / SPACING;

  struct Prefix {
    Sum before, all;
  };

  struct Member {
    const Arguments& a;
    const int rank = threadIdx.x / SPACING % TEAM;
    const int slot = ALONG ? threadIdx.x / TEAM : threadIdx.x % ROWS;
    const index row = index(blockIdx.x) * ROWS + slot;
    const bool has_row = row < index(a.rows);
    const Position<RANK> at{has_row ? row : 0, a.extent};
    const index begin = index(blockIdx.y) * index(a.segment);
    const index end = min(begin + index(a.segment), index(a.length));

    // Where the pack of this thread's `item` starts in the row, or -1 if there is none.
    index place(index tile, int item) const {
      const index i = tile + rank * ITEMS + item;
      return !has_row || i >= end ? -1 : REVERSE ? index(a.length) - LANES - i : i;
    }
    static int lane_of(int i) { return REVERSE ? LANES - 1 - i : i; }

    // Returns their sum.
    Sum read(index tile, Sum (&terms)[ITEMS]) const {
#pragma unroll
      for (int item = 0; item < ITEMS; item += LANES) {
        const index from = place(tile, item);
        Pack<T, LANES> pack{};
        if (from >= 0) pack = load<LANES>(a.x + at.offset(a.x_stride) + from * a.x_step_stride[0]);
#pragma unroll
        for (int i = 0; i < LANES; ++i) terms[item + i] = Sum(widen(pack[lane_of(i)]));
      }
      Sum sum = 0;
#pragma unroll
      for (const Sum term : terms) sum += term;
      return sum;
    }

    // Over the team. The whole block calls this.
    Prefix prefix(Sum own) const {
      if (TEAM == 1) return {0, own};
      const int in_warp = rank % IN_WARP, part = rank / IN_WARP;
#pragma unroll
      for (int gap = 1; gap < IN_WARP; gap *= 2) {
        const Sum earlier = __shfl_up_sync(~0u, own, gap * SPACING);
        if (in_warp >= gap) own += earlier;
      }
      const Sum earlier = IN_WARP > 1 ? __shfl_up_sync(~0u, own, SPACING) : 0;
      Prefix sums{in_warp > 0 ? earlier : 0, 0};

      __shared__ Sum parts[TEAM / IN_WARP][ROWS];
      __syncthreads();
      if (in_warp == IN_WARP - 1) parts[part][slot] = own;
      __syncthreads();
#pragma unroll
      for (int other = 0; other < TEAM / IN_WARP; ++other) {
        if (other == part) sums.before += sums.all;
        sums.all += parts[other][slot];
      }
      return sums;
    }
  };
)cuda";

inline constexpr const char* segment_totals_source = R"cuda(
  void kernel(const Arguments& a) {
    const Member me{a};
    RunningSum share;
    for (index tile = me.begin; tile < me.end; tile += TILE) {
      Sum terms[ITEMS];
      share.add(me.read(tile, terms));
    }
    const Sum total = me.prefix(share.plus(0)).all;
    if (me.has_row && me.rank == 0) ((Sum*)a.totals)[blockIdx.y * a.rows + me.row] = total;
  }
)cuda";

inline constexpr const char* scan_source = R"cuda(
  void kernel(const Arguments& a) {
    const Member me{a};
    RunningSum carry;
#ifdef SEGMENTED
    RunningSum share;
#pragma unroll 4
    for (int earlier = me.rank; me.has_row && earlier < blockIdx.y; earlier += TEAM)
      share.add(((const Sum*)a.totals)[earlier * a.rows + me.row]);
    carry.add(me.prefix(share.plus(0)).all);
#endif
    for (index tile = me.begin; tile < me.end; tile += TILE) {
      Sum terms[ITEMS];
      const Prefix team = me.prefix(me.read(tile, terms));
      Sum sum = team.before;
#pragma unroll
      for (int item = 0; item < ITEMS; item += LANES) {
        const index to = me.place(tile, item);
        if (to < 0) break;
        T* const y = a.y + me.at.offset(a.y_stride) + to * a.y_step_stride[0];
        Pack<T, LANES> pack{};
        if (ACCUMULATES) pack = load<LANES>(y);
#pragma unroll
        for (int i = 0; i < LANES; ++i) {
          T& result = pack.lane[me.lane_of(i)];
          const Sum before = sum;
          sum += terms[item + i];
          const Sum value = carry.plus(EXCLUSIVE ? before : sum);
          result = rounded(ACCUMULATES ? value + Sum(widen(result)) : value);
        }
        store(y, pack);
      }
      carry.add(team.all);
    }
  }
)cuda";

/// Sums `x`, which is not empty, along `axis` into `y`.
struct Scan {
  TensorRef x, y;
  std::size_t axis;
  bool exclusive, reverse, accumulates;
};

class ScanKernels {
 public:
  explicit ScanKernels(const Scan& scan)
      : scan_(scan),
        length_(scan.y.shape()[scan.axis]),
        rows_(scan.y.shape().with(scan.axis, 1), scan.y.layout.axis_order(), {scan.x, scan.y}),
        along_(rows_.count() == 1 ||
               scan.y.layout.strides()[scan.axis] < rows_.strides[1][rows_.last()]),
        lanes_(std::min(widest_pack_of(scan.x), widest_pack_of(scan.y))),
        items_(std::max<std::int64_t>(lanes_, along_ ? 4 : 8)),
        team_(power_of_two_for(
            divide_up(length_, items_),
            block_threads / (along_ ? 1 : power_of_two_for(rows_.extents[rows_.last()], 32)))) {}

  /// Into how many a row is best cut, so that a few long rows fill the GPU too.
  [[nodiscard]] std::int64_t best_segments() const {
    constexpr std::int64_t enough_blocks = 1024, fewest_tiles = 8, most_totals_per_thread = 32;
    if (tiles() < fewest_tiles) return 1;
    const std::int64_t most =
        std::clamp<std::int64_t>(enough_blocks / row_blocks(), 1, team_ * most_totals_per_thread);
    return divide_up(tiles(), divide_up(tiles(), most));
  }

  /// Of the `totals`, whose type is as large as a sum.
  [[nodiscard]] Shape totals_shape() const { return {best_segments(), rows_.count()}; }
  [[nodiscard]] DataType totals_type() const {
    return size_of(scan_.x.type) == 8 ? DataType::int64 : DataType::int32;
  }

  [[nodiscard]] KernelCall total(const TensorRef& totals) const {
    return start("segment_totals", segment_totals_source, totals);
  }

  /// Without `totals`, a row is one segment.
  [[nodiscard]] KernelCall scan(const std::optional<TensorRef>& totals) const {
    KernelCall call = start("scan", scan_source, totals);
    call.constant("EXCLUSIVE", scan_.exclusive ? 1 : 0);
    call.constant("ACCUMULATES", scan_.accumulates ? 1 : 0);
    call.tensor("y", scan_.y);
    call.strides("y", rows_.strides[1]);
    call.strides("y_step", {scan_.y.layout.strides()[scan_.axis]});
    return call;
  }

 private:
  [[nodiscard]] std::int64_t widest_pack_of(const TensorRef& tensor) const {
    return widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), scan_.axis);
  }
  [[nodiscard]] std::int64_t tiles() const { return divide_up(length_, team_ * items_); }
  [[nodiscard]] std::int64_t row_blocks() const {
    return divide_up(rows_.count(), block_threads / team_);
  }

  [[nodiscard]] KernelCall start(const char* name, const char* body,
                                 const std::optional<TensorRef>& totals) const {
    const std::int64_t segments = totals ? totals->shape()[0] : 1;
    KernelCall call(name, message(scan_team_source, body));
    define_running_sum(call, scan_.x.type);
    call.constant("RANK", Integer(rows_.extents.size()));
    call.constant("ALONG", along_ ? 1 : 0);
    call.constant("TEAM", team_);
    call.constant("ITEMS", items_);
    call.constant("LANES", lanes_);
    call.constant("REVERSE", scan_.reverse ? 1 : 0);
    call.divisors("extent", rows_.extents);
    call.tensor("x", scan_.x);
    call.strides("x", rows_.strides[0]);
    call.strides("x_step", {scan_.x.layout.strides()[scan_.axis]});
    if (totals) {
      call.define("#define SEGMENTED");
      call.tensor("totals", *totals);
    }
    call.index_argument("rows", rows_.count());
    call.index_argument("length", length_);
    call.index_argument("segment", divide_up(tiles(), segments) * team_ * items_);
    call.use_shared_memory();
    call.set_blocks(row_blocks(), segments);
    return call;
  }

  Scan scan_;
  std::int64_t length_;
  Iteration rows_;
  bool along_;
  std::int64_t lanes_, items_, team_;
};

}  // namespace safednn::detail
