#pragma once

// Attention's forward pass for few queries, where reading the cache is all that takes time. The
// queries of all the heads that share a key head are one tile. Its keys are dealt out in turn to
// many warps, so any length keeps them equally busy, and only the keys in use are read.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "safednn/detail/planner/route.hpp"
#include "safednn/ops/attention/tile_products.hpp"

namespace safednn::detail {

/// The warps' results are merged within a block, and then within a cluster or by a second kernel.
inline constexpr const char* partial_sums_source = R"cuda(
  constexpr int PAIRS = VALUE_SIZE / 2;

  // Two columns of a row's output, from some of its keys.
  struct alignas(16) Partial {
    float sums[2], most, total;
  };

  template <int ABREAST, class PartialAt>
  __forceinline__ Partial merged(int count, PartialAt partial_at) {
    Partial all{{}, -INFINITE, 0};
    for (int first = 0; first < count; first += ABREAST) {
      Partial some[ABREAST + 1] = {all};
      float most = all.most;
#pragma unroll
      for (int i = 0; i < ABREAST; ++i) {
        some[i + 1] = first + i < count ? partial_at(first + i) : Partial{{}, -INFINITE, 0};
        most = fmax(most, some[i + 1].most);
      }
      all = {{}, most, 0};
#pragma unroll
      for (const Partial& one : some) {
        const float share = quick_exp(one.most - (most == -INFINITE ? 0 : most));
        all.sums[0] += one.sums[0] * share, all.sums[1] += one.sums[1] * share,
            all.total += one.total * share;
      }
    }
    return all;
  }

  // What a block does: one of the `splits` shares of the keys of up to 16 rows.
  struct Share {
    index batch, head, top, split, splits;

    int partials(const Arguments& a) const {
      return top < 0 ? 0 : PAIRS * min(index(16), query_side(a).rows(batch) * index(a.group) - top);
    }

    void store(const Arguments& a, int i, const Partial& all) const {
      const index row = top + i / PAIRS, query = a.groups[0].quotient(row),
                  its_head = (head - query) * index(a.group) + row;
      Softmax softmax(all.most, all.total);
      const float share = softmax.add_sink(a, its_head) * reciprocal(all.total);
      const auto finish = [&](float sum) { return all.total == 0 ? 0 : sum * share; };
      store_pair(QUERY_ROW(o, batch, its_head, query) + i % PAIRS * 2, finish(all.sums[0]),
                 finish(all.sums[1]));
      if (i % PAIRS == 0) remember(a, batch, its_head, query, softmax);
    }
  };

#if BALANCES
  // Splits each sequence's keys by its share of all the work. Each warp works that out for itself.
  class Schedule {
   public:
    index shares = 0;

    Schedule(const Arguments& a) {
      float work = 0;
#pragma unroll 2
      for (index batch = threadIdx.x % 32; batch < index(a.sequences); batch += 32)
        work = fmaf(keys_seen(a, batch), tiles_of(a, batch), work);
      for (int lanes = 16; lanes > 0; lanes /= 2) work += __shfl_xor_sync(~0u, work, lanes);
      splits_per_key = fmin(__fdividef(float(a.blocks_per_head), work), float(a.most_splits_per_key));
      for (index batch = threadIdx.x % 32; batch < index(a.sequences); batch += 32)
        shares += shares_of(a, batch);
      shares = __reduce_add_sync(~0u, int(shares));
    }

    // The shares of one tile of one head are neighbours.
    Share at(const Arguments& a, int number) const {
      index batch = 0;
      for (;; batch += 32) {
        const int own = batch + threadIdx.x % 32 < index(a.sequences)
                            ? shares_of(a, batch + threadIdx.x % 32)
                            : 0;
        int through = own;
        for (int lanes = 1; lanes < 32; lanes *= 2) {
          const int earlier = __shfl_up_sync(~0u, through, lanes);
          if (threadIdx.x % 32 >= lanes) through += earlier;
        }
        const int passed = __popc(__ballot_sync(~0u, through <= number));
        if (passed > 0) number -= __shfl_sync(~0u, through, passed - 1);
        if (passed == 32) continue;
        batch += passed;
        break;
      }
      const unsigned splits = splits_of(a, batch), unit = number / splits;
      const index tile = a.key_heads[0].quotient(unit);
      return {batch, index(unit - tile * a.key_heads[0].value), tile * 16,
              index(number - unit * splits), index(splits)};
    }

   private:
    static index keys_seen(const Arguments& a, index batch) {
      const Range seen = seen_by(a, batch, 0, a.queries);
      return max(seen.end - seen.first, index(0));
    }
    static index tiles_of(const Arguments& a, index batch) {
      return (query_side(a).rows(batch) * index(a.group) + 15) / 16;
    }
    index splits_of(const Arguments& a, index batch) const {
      return max(index(keys_seen(a, batch) * splits_per_key), index(1));
    }
    index shares_of(const Arguments& a, index batch) const {
      return splits_of(a, batch) * tiles_of(a, batch) * index(a.key_heads[0].value);
    }

    float splits_per_key;
  };

  // Offsets that overlap could ask for more than there is room for.
  index shares_of(const Arguments& a, const Schedule& schedule) {
    return min(schedule.shares, index(a.most_shares));
  }

  Partial* partials_of(const Arguments& a, index number) {
    return (Partial*)a.partials + number * index(a.partials_per_share);
  }
#endif
)cuda";

/// Each warp has two stages of shared memory to itself, and waits for no other until the end.
inline constexpr const char* split_keys_source = R"cuda(
  struct Stage {
    Tile<DEPTH> k;
    Tile<WIDTH> v;
  };
  union WarpMemory {
    Stage stages[2];
    Partial partials[16 * PAIRS];
  };

  // A lane's key of a chunk. Its page is looked up early, and without waiting for the length.
  struct Lookup {
    index key, page;
    bool is_hidden;

    Lookup(const Arguments& a, index batch, index first) : key(first + threadIdx.x % CHUNK) {
      page = page_of(a, batch, min(key, index(a.keys) - 1));
      is_hidden = is_masked_out(a, batch, min(key, index(a.keys) - 1));
    }
  };

  // Each lane has the `offset` of one row, which is negative for a row of zeros.
  template <int SIZE, int PADDED>
  __forceinline__ void fetch_chunk(Tile<PADDED>& tile, const T* tensor, index offset) {
    constexpr int WORDS = PADDED / WORD;
#pragma unroll
    for (int i = 0; i < CHUNK * WORDS; i += 32) {
      const int row = (i + threadIdx.x % 32) / WORDS, column = (i + threadIdx.x % 32) % WORDS * WORD;
      const index from = __shfl_sync(~0u, offset, row);
      const bool exists = from >= 0 && (SIZE == PADDED || column < SIZE);
      copy_word(tile.at(row, column), tensor + (from + column), exists);
    }
  }

  // Leaves each warp's partial sums in its memory.
  __forceinline__ void attend(const Arguments& a, const Share& share, WarpMemory& memory) {
    const index batch = share.batch, group = a.group, warp = threadIdx.x / 32,
                step = share.splits * (blockDim.x / 32 * CHUNK);
    const Range seen = seen_by(a, batch, a.groups[0].quotient(share.top),
                               a.groups[0].quotient(share.top + 15) + 1);
    index first = (HAS_WINDOW ? seen.first : 0) + (share.split * (blockDim.x / 32) + warp) * CHUNK;
    const auto fetch = [&](Stage& stage, const Lookup& mine) {
      if (__any_sync(~0u, mine.key < seen.end)) {
        const bool is_used = mine.key < seen.end && !mine.is_hidden;
        fetch_chunk<HEAD_SIZE, DEPTH>(
            stage.k, a.k, is_used ? PAGE_ROW(k, mine.page, share.head, mine.key) - a.k : -1);
        fetch_chunk<VALUE_SIZE, WIDTH>(
            stage.v, a.v, is_used ? PAGE_ROW(v, mine.page, share.head, mine.key) - a.v : -1);
        if (mine.key < seen.end) check_page(a, mine.page);
      }
      end_copies();
    };
    Lookup ahead[3] = {{a, batch, first}, {a, batch, first + step}, {a, batch, first + 2 * step}};
    const Queries own(a, batch, share.head * group, a.groups[0], share.top);
    const OwnRows<HEAD_SIZE, DEPTH> q(OWN_ROW(q, own, 0), OWN_ROW(q, own, 1), own.exists);
    fetch(memory.stages[0], ahead[0]);
    fetch(memory.stages[1], ahead[1]);
    if (!BALANCES) check_sequences(a);

    float sums[WIDTH / 8][4] = {};
    RunningSoftmax softmax;
    for (int turn = 0; first < seen.end; first += step, turn ^= 1) {
      Stage& stage = memory.stages[turn];
      await_copies<1>();
#ifdef FINE_MASK
      tame<WIDTH>(a, stage.v, batch, first, threadIdx.x % 32, 32);
      __syncwarp();
#endif
      Scores scores;
      q.multiply(scores, stage.k, 0);
      softmax.take(a, scores, own, first);
      softmax.fade(sums);
      drop(a, scores, own, first);
      add_weighted<WIDTH>(sums, scores, stage.v, 0);
      __syncwarp();
      fetch(stage, ahead[2]);
      ahead[2] = {a, batch, first + 3 * step};
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Softmax row = softmax.of_row(a, r);
      Partial* const mine =
          &memory.partials[(threadIdx.x % 32 / 4 + r * 8) * PAIRS + threadIdx.x % 4];
#pragma unroll
      for (int d = 0; d < VALUE_SIZE; d += 8) {
        if (own.exists[r] && (VALUE_SIZE % 8 == 0 || d + threadIdx.x % 4 * 2 < VALUE_SIZE))
          mine[d / 2] = {{sums[d / 8][2 * r], sums[d / 8][2 * r + 1]}, row.most, row.total};
      }
    }
  }

  extern __shared__ WarpMemory warps[];

  // Has `finish` take each of the block's partial sums.
  template <class Finish>
  __forceinline__ void merge_warps(int partials, Finish finish) {
    __syncthreads();
    for (int i = threadIdx.x; i < partials; i += blockDim.x)
      finish(i, merged<4>(blockDim.x / 32, [&](int warp) { return warps[warp].partials[i]; }));
  }

#if BALANCES
  void compute(const Arguments& a, index, index, index, index) {
    await_earlier_kernels();
    const Schedule schedule(a);
    const index shares = shares_of(a, schedule);
    for (index number = blockIdx.x; number < shares; number += gridDim.x) {
      const Share share = schedule.at(a, number);
      attend(a, share, warps[threadIdx.x / 32]);
      merge_warps(share.partials(a), [&](int i, const Partial& all) {
        share.splits == 1 ? share.store(a, i, all) : void(partials_of(a, number)[i] = all);
      });
      __syncthreads();
    }
  }
#else
  // The blocks of a cluster send each partial sum to the one of them that finishes it.
  void compute(const Arguments& a, index, index outer, index key_head, index place) {
    const int shift = a.cluster_shift, splits = 1 << shift;
#if __CUDA_ARCH__ >= 900
    if (splits > 1)
      asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");  // All have started.
#endif
    await_earlier_kernels();
    const Spot spot = locate(query_side(a), outer, place >> shift, 16, a.group);
    const Share share{spot.batch, key_head, spot.top, place & (splits - 1), splits};
    const int partials = share.partials(a);
    if (partials == 0) return check_sequences(a);
    attend(a, share, warps[threadIdx.x / 32]);
    if (splits == 1 || (!HAS_WINDOW && keys_of(a, share.batch) <= blockDim.x / 32 * CHUNK)) {
      if (share.split == 0)
        merge_warps(partials, [&](int i, const Partial& all) { share.store(a, i, all); });
      return;
    }
#if __CUDA_ARCH__ >= 900
    Partial* const inbox = (Partial*)&warps[blockDim.x / 32];
    const int run = (partials + splits - 1) >> shift;
    merge_warps(partials, [&](int i, const Partial& all) {
      Partial* theirs;
      asm("mapa.u64 %0, %1, %2;"
          : "=l"(theirs)
          : "l"(inbox + share.split * run + (i >> shift)), "r"(i & (splits - 1)));
      *theirs = all;
    });
    asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
    for (int i = (threadIdx.x << shift) + share.split; i < partials; i += blockDim.x << shift)
      share.store(a, i,
                  merged<8>(splits, [&](int block) { return inbox[block * run + (i >> shift)]; }));
#endif
  }
#endif
)cuda";

/// The first kernel lets it start only once the lengths are ready. Each block of a split tile
/// merges a part of that tile.
inline constexpr const char* merge_keys_source = R"cuda(
  void compute(const Arguments& a, index, index, index, index) {
    check_sequences(a);
    const Schedule schedule(a);
    for (index number = blockIdx.x; number < shares_of(a, schedule); number += gridDim.x) {
      const Share share = schedule.at(a, number);
      const index first = number - share.split;
      if (share.splits == 1 || first + share.splits > shares_of(a, schedule)) continue;
      const int partials = share.partials(a);
      await_earlier_kernels();
      for (int i = share.split * THREADS + threadIdx.x; i < partials; i += share.splits * THREADS)
        share.store(a, i, merged<16>(share.splits, [&](int split) {
                      return partials_of(a, first + split)[i];
                    }));
    }
    await_earlier_kernels();
  }
)cuda";

/// A short cache takes one kernel, with a cluster for each tile. A long one is balanced over all
/// the SMs by its lengths, and then takes a second kernel.
class SplitKeys {
 public:
  /// For heads in whole words.
  static void write(Route& route, const AttentionPass& pass) {
    const SplitKeys split(pass, route.platform());
    const std::int64_t rows = std::min<std::int64_t>(16, pass.q.shape()[2] * pass.group());
    const std::int64_t warps = split.balanced_warps(),
                       blocks = split.gpu_.multiprocessors * (split.most_warps_ / warps);
    const Shape partials{blocks + split.tiles_.element_count(), rows * pass.v.shape()[3] / 2, 4};
    if (split.is_short() ||
        span_bytes(DataType::float32, partials) + allocation_alignment > route.room())
      return route.add(kernel_step("forward", split.in_clusters()));

    const TensorRef memory = route.scratch(DataType::float32, partials);
    KernelCall first = split.balanced("split_keys", split_keys_source, split.launch_bound(), blocks,
                                      warps, memory);
    // With room for no more blocks than these, every SM gets as many.
    const std::int64_t each = split.shared_bytes_ / (split.most_warps_ / warps + 1);
    first.shape_blocks({32 * warps, std::max(warps * split.warp_bytes_, each)});
    first.set_effort(split.effort(first, counted(blocks), warps));
    route.add(kernel_step("forward", first));

    KernelCall second = split.balanced("merge_keys", merge_keys_source, 64, blocks, warps, memory);
    second.set_effort({});
    route.add(kernel_step("merge", second));
  }

 private:
  SplitKeys(const AttentionPass& pass, const Platform& on)
      : pass_(pass),
        typical_(pass.scores),
        gpu_(on.capacity),
        has_clusters_(on.architecture == 90),
        shared_bytes_(on.shared_bytes() + 1024),
        tiles_(slots_for(pass.scores, Rows::queries, pass.q.shape(), 16, pass.group())),
        row_bytes_(padded_bytes(pass.q) + padded_bytes(pass.v)),
        chunk_(row_bytes_ <= 256 ? 32 : 16),
        warp_bytes_(std::max(2 * chunk_ * row_bytes_, 128 * pass.v.shape()[3])) {
    while (most_warps_ > 1 && most_warps_ * (warp_bytes_ + 1024) + inbox_bytes() > shared_bytes_)
      most_warps_ /= 2;
  }

  static std::int64_t padded_bytes(const TensorRef& heads) {
    const std::int64_t bytes =
        round_up<std::int64_t>(heads.shape()[3] * Integer(size_of(heads.type)), 32);
    return bytes % 128 == 0 ? bytes : bytes + 16;
  }

  [[nodiscard]] std::int64_t inbox_bytes() const {
    return has_clusters_ ? (std::min<std::int64_t>(16, pass_.q.shape()[2] * pass_.group()) *
                                pass_.v.shape()[3] / 2 +
                            8) *
                               16
                         : 0;
  }
  [[nodiscard]] double seen_keys() const { return std::max(typical_.keys * typical_.share, 1.0); }
  [[nodiscard]] double busy_tiles() const {
    return std::ceil(typical_.queries * counted(pass_.group()) / 16) *
           counted(pass_.scores.sequences() * tiles_[1]);
  }

  /// Clusters of over two crowd onto a few GPCs, and so are only for very few tiles.
  [[nodiscard]] std::int64_t cluster_shift() const {
    const double chunks = std::ceil(seen_keys() / counted(chunk_));
    std::int64_t shift = 0;
    while (has_clusters_ && shift < 3 && counted(4 << shift) < chunks &&
           busy_tiles() * counted(shift == 0 ? 2 : 4 << shift) <= counted(gpu_.multiprocessors))
      ++shift;
    return shift;
  }

  /// Whether the most that balancing could save is less than a few times what it costs.
  [[nodiscard]] bool is_short() const {
    const double each =
        seen_keys() * counted(row_bytes_) / counted(std::int64_t{1} << cluster_shift());
    const std::int64_t limit = busy_tiles() > counted(gpu_.multiprocessors) ? 128 << 10
                               : cluster_shift() > 1                        ? 256 << 10
                                                                            : 2 << 20;
    return each <= counted(limit) || pass_.scores.sequences() > 1024 ||
           tiles_.element_count() > 1 << 24;
  }

  /// As many as keep nine in ten blocks busy, if the lengths are alike.
  [[nodiscard]] std::int64_t balanced_warps() const {
    std::int64_t warps = most_warps_;
    for (; warps > 2; warps /= 2) {
      const double splits = counted(gpu_.multiprocessors * most_warps_ / warps) / busy_tiles();
      if (std::floor(splits) >= 0.9 * splits) break;
    }
    return warps;
  }

  /// The registers must leave room for all the warps that shared memory has room for.
  [[nodiscard]] std::int64_t launch_bound() const {
    return row_bytes_ <= 512 && is_16_bit_float(pass_.q.type) ? 384 : 256;
  }

  [[nodiscard]] KernelCall kernel(const char* name, const char* body, std::int64_t threads,
                                  const Shape& blocks, bool balances) const {
    KernelCall call =
        fragments_kernel(name, message(tile_products_source, partial_sums_source, body), pass_,
                         blocks, threads, chunk_);
    use_tensor_cores(call, pass_.q.type);
    call.define(message("#define CHECKS_LATER\n#define BALANCES ", balances ? 1 : 0));
    check_sequences(call, pass_);
    call.await_by_itself();
    call.fit_blocks(1);
    call.constant("STAGE", chunk_);
    call.widen_index_for(4 * gpu_.multiprocessors * most_warps_ * chunk_ +
                         4 * pass_.scores.shape()[3]);
    return call;
  }

  [[nodiscard]] KernelCall balanced(const char* name, const char* body, std::int64_t threads,
                                    std::int64_t blocks, std::int64_t warps,
                                    const TensorRef& partials) const {
    KernelCall call = kernel(name, body, threads, {1, 1, blocks}, true);
    const Effort effort = call.effort();
    call.tensor("partials", partials);
    call.set_effort(effort);  // Few of those are used.
    call.index_argument("most_shares", partials.shape()[0]);
    call.index_argument("partials_per_share", partials.shape()[1]);
    call.divisors("key_heads", {tiles_[1]});
    call.real("blocks_per_head", (counted(blocks) + 0.25) / counted(tiles_[1]));
    call.real("most_splits_per_key", 1 / counted(warps * chunk_));
    return call;
  }

  [[nodiscard]] KernelCall in_clusters() const {
    const auto chunks = static_cast<std::int64_t>(std::ceil(seen_keys() / counted(chunk_)));
    const std::int64_t shift = cluster_shift();
    const auto fitting =
        static_cast<std::int64_t>(8 * counted(gpu_.multiprocessors) / busy_tiles());
    const std::int64_t warps = std::clamp<std::int64_t>(
        std::min(chunks, fitting), 1, std::min<std::int64_t>(most_warps_, shift == 3 ? 4 : 8));
    KernelCall call = kernel("split_keys", split_keys_source, launch_bound(),
                             tiles_.with(2, tiles_[2] << shift), false);
    call.index_argument("cluster_shift", shift);
    call.shape_blocks(
        {32 * warps, warps * warp_bytes_ + (shift > 0 ? inbox_bytes() : 0), 1 << shift});
    call.set_effort(effort(call, busy_tiles() * counted(1 << shift), warps));
    return call;
  }

  [[nodiscard]] Effort effort(const KernelCall& call, double blocks, std::int64_t warps) const {
    const double bytes = counted(row_bytes_), keys = seen_keys() * busy_tiles() / blocks;
    const double per_key = std::max(bytes / Capacity::bytes_per_cycle,
                                    (is_16_bit_float(pass_.q.type) ? 0.01 : 0.04) * bytes +
                                        instructions_per_score(pass_.scores) / 4);
    return {call.effort().bytes, blocks,
            500 + 100 * counted(warps) + keys * per_key * (tiles_[2] > 1 ? 1 : 0.5), 4,
            12 / counted(warps)};
  }

  const AttentionPass& pass_;
  TypicalSequence typical_;
  Capacity gpu_;
  bool has_clusters_;
  std::int64_t shared_bytes_;  // Of an SM.
  Shape tiles_;
  std::int64_t row_bytes_, chunk_, warp_bytes_, most_warps_ = 8;
};

}  // namespace safednn::detail
