#pragma once

// Attention's forward pass for few queries, where reading the cache is all that takes time. The
// queries of all the heads that share a key head are one tile. Its keys are dealt out in turn to
// many warps, so any length keeps them equally busy, and only the keys in use are read.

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
#if __CUDA_ARCH__ >= 800
      shares = __reduce_add_sync(~0u, int(shares));
#else
      for (int apart = 16; apart > 0; apart /= 2) shares += __shfl_xor_sync(~0u, shares, apart);
#endif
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

    float sums[WIDTH / 8][4] = {}, divisors[1][4] = {};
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
#if SIXTEEN_BITS
      softmax.fade(divisors);
      add_weights(divisors[0], scores);
#endif
      drop(a, scores, own, first);
      add_weighted<WIDTH>(sums, scores, stage.v, 0);
      __syncwarp();
      fetch(stage, ahead[2]);
      ahead[2] = {a, batch, first + 3 * step};
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Softmax row = softmax.of_row(a, r);
      // As if divided by the total of the rounded weights, so that their errors cancel.
      const float divisor = divisors[0][2 * r], gain = divisor > 0 ? row.total / divisor : 1;
      Partial* const mine =
          &memory.partials[(threadIdx.x % 32 / 4 + r * 8) * PAIRS + threadIdx.x % 4];
#pragma unroll
      for (int d = 0; d < VALUE_SIZE; d += 8) {
        if (own.exists[r] && (VALUE_SIZE % 8 == 0 || d + threadIdx.x % 4 * 2 < VALUE_SIZE))
          mine[d / 2] = {
              {gain * sums[d / 8][2 * r], gain * sums[d / 8][2 * r + 1]}, row.most, row.total};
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
  // While earlier kernels run, brings the warp's first chunk into the L2 cache. They may yet change
  // the length and the page, which are therefore only guesses, and bypass the L1 cache.
  void warm_keys(const Arguments& a, index batch, index head, index split) {
#if HAS_KEY_LENGTHS && !HAS_QUERY_OFFSETS && !HAS_KEY_OFFSETS && !HAS_WINDOW
    const auto guess = [](const int* at) {
      int value;
      asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(at));
      return index(value);
    };
    const index key = (split * (blockDim.x / 32) + threadIdx.x / 32) * CHUNK + threadIdx.x % CHUNK;
    if (key >= index(a.keys)) return;
#ifdef PAGE_SIZE
    const index page = guess(page_entry(a, batch, key));
#else
    const index page = batch;
#endif
    if (key >= guess(a.key_lengths + batch)) return;
    for (int d = 0; d < HEAD_SIZE; d += 8 * WORD) warm(PAGE_ROW(k, page, head, key) + d);
    for (int d = 0; d < VALUE_SIZE; d += 8 * WORD) warm(PAGE_ROW(v, page, head, key) + d);
#endif
  }

  // The blocks of a cluster send each partial sum to the one of them that finishes it.
  void compute(const Arguments& a, index, index outer, index key_head, index place) {
    const int shift = a.cluster_shift, splits = 1 << shift;
    if (a.warms) warm_keys(a, outer, key_head, place & (splits - 1));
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

}  // namespace safednn::detail
