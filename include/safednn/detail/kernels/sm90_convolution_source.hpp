#pragma once

// The device code of `sm90_convolution_kernel`.

namespace safednn::detail {

/// A block takes tile after tile. Its last warp fills a ring of slots,
/// and the others empty it. A tile passes through one slot for each TERMS terms. If it is STAGED,
/// it then passes through the slots in which its residual and one BROUGHT input of its sequel
/// arrive, and its results leave, with what is KEPT of them. So the next tile loads meanwhile.
inline constexpr const char* sm90_convolution_source = R"cuda(
  constexpr int SQUARE = 64 * 128;
  constexpr int WARPS = ROWS / 16, PANEL = ROWS * 128, SLOT = PANEL + COLUMNS * 128;
  constexpr int PANELS = COLUMNS / 64;  // Of results. They go TOGETHER to a slot.
  constexpr int TOGETHER = SLOT >= (1 + RESIDUAL * BROUGHT + KEPT) * PANELS * PANEL ? PANELS : 1;
  constexpr int BROUGHT_AT = RESIDUAL * TOGETHER * PANEL, KEPT_AT = TOGETHER * PANEL;

  // The slots, and then a bias and two barriers for each.
  struct Ring {
    unsigned start, number = 0, phase = 0;

    unsigned slot() const { return start + number * SLOT; }
    unsigned bias() const { return start + SLOTS * SLOT + number * (COLUMNS * 2 + 16); }
    Barrier filled() const { return {bias() + COLUMNS * 2}; }
    Barrier emptied() const { return {filled().address + 8}; }
    void advance() {
      if (++number == SLOTS) number = 0, phase ^= 1;
    }

    // Waits until the slot is free, and says how much will arrive in it.
    void claim(int bytes) const {
      emptied().wait(phase ^ 1);
      filled().arrive_announcing(bytes);
    }
  };

  // The windows of successive pixels.
  struct Windows {
    int pixel, n, h, w;

    Windows(const Arguments& a, int first) : pixel(first) {
      const Position<3> at(first, a.outputs);
      n = at.at[0];
      h = at.at[1] * int(a.stride[0]) - int(a.before[0]);
      w = at.at[2] * int(a.stride[1]) - int(a.before[1]);
    }
    void load(const Arguments& a, unsigned to, Barrier done, int channel, int down,
              int across) const {
      if (POINTWISE) return load_panel(to, done, a.image, channel, pixel);
      load_windows(to, done, a.image, channel, w, h, n, across * int(a.dilation[1]),
                   down * int(a.dilation[0]));
    }
  };

  void fill_by_pixels(const Arguments& a, Ring& ring, Tile tile) {
    Weight starts[(TRANSPOSED ? ROWS : COLUMNS) / TERMS];
    int panel = (TRANSPOSED ? tile.top : tile.left) / TERMS;
#pragma unroll
    for (Weight& start : starts) start = {a, panel++};
#pragma unroll 1
    for (int step = tile.first; step < tile.end; ++step, ring.advance()) {
      const Windows windows(a, step * TERMS);
      ring.claim(SLOT);
      if (TRANSPOSED)
        load_panel(ring.slot() + PANEL, ring.filled(), a.factor, step * TERMS, tile.left);
#pragma unroll
      for (int i = 0; i < !TRANSPOSED * ROWS / 64; ++i)
        load_panel(ring.slot() + i * SQUARE, ring.filled(), a.factor, tile.top + i * 64,
                   step * TERMS);
      unsigned to = ring.slot() + (TRANSPOSED ? 0 : PANEL);
#pragma unroll
      for (const Weight& start : starts) {
        windows.load(a, to, ring.filled(), start.channel, start.down, start.across);
        to += TERMS * 128;
      }
    }
  }

  void fill_by_taps(const Arguments& a, Ring& ring, Tile tile) {
    const Windows windows(a, tile.top);
    const Position<3> first(tile.first, a.step_extent);
    const int width = a.window[1].value;
    int down = first.at[0], across = first.at[1], channel = first.at[2] * TERMS;
#pragma unroll 1
    for (int step = tile.first; step < tile.end; ++step, ring.advance()) {
      const int tap = tap_of(a, down, across);
      ring.claim(PANEL + COLUMNS * (RIGHT_ACROSS ? 32 * QUARTERS : 128));
      windows.load(a, ring.slot(), ring.filled(), GROUP ? tile.left : channel, down, across);
      if (!RIGHT_ACROSS)
        load_panel(ring.slot() + PANEL, ring.filled(), a.factor, channel, tap, tile.left);
#pragma unroll
      for (int i = 0; i < RIGHT_ACROSS * COLUMNS / 64; ++i)
        load_panel(ring.slot() + PANEL + i * SQUARE, ring.filled(), a.factor, tile.left + i * 64,
                   tap, channel);
      if ((channel += TERMS) < int(a.channels)) continue;
      channel = 0;
      if (++across == width) across = 0, ++down;
    }
  }

  void fill(const Arguments& a, Ring ring) {
    for_each_tile(a, [&](Tile tile) {
      FILTER_GRADIENT ? fill_by_pixels(a, ring, tile) : fill_by_taps(a, ring, tile);
#pragma unroll 1
      for (int first = 0; first < STAGED * PANELS; first += TOGETHER, ring.advance()) {
        const int bias_bytes = min(COLUMNS, int(a.columns) - tile.left) * 2;
        ring.claim(BIAS * bias_bytes + (RESIDUAL + BROUGHT) * TOGETHER * PANEL);
#if BIAS
        load_bytes(ring.bias(), ring.filled(), a.bias + tile.left, bias_bytes);
#endif
#if RESIDUAL
#pragma unroll
        for (int i = 0; i < TOGETHER; ++i)
          load_panel(ring.slot() + i * PANEL, ring.filled(), a.residual,
                     tile.left + (first + i) * 64, tile.top);
#endif
#if BROUGHT
#pragma unroll
        for (int i = 0; i < TOGETHER; ++i)
          load_panel(ring.slot() + BROUGHT_AT + i * PANEL, ring.filled(), a.brought,
                     tile.left + (first + i) * 64, tile.top);
#endif
      }
    });
  }

  // If TRANSPOSED, two warps share a panel's channels, so that their lanes read different banks.
  int channel_in_panel(int warp, int lane, int r) {
    return lane / 16 * 16 + warp % 2 * 8 + r * 4 + lane / 4 % 4;
  }

  // A thread has pairs of neighbouring sums: one of every 8 columns, in two rows.
  struct Pairs {
    Tile tile;
    int warp, lane;

    // Of sum `i`.
    int row(int i) const { return tile.top + warp * 16 + lane / 4 + i / 2 % 2 * 8; }
    int column(int i) const { return tile.left + lane % 4 * 2 + i / 4 * 8 + i % 2; }
    Weight weight(const Arguments& a, int i) const {
      if (TRANSPOSED)
        return {a, tile.top / TERMS + warp / 2, channel_in_panel(warp, lane, i / 2 % 2)};
      return {a, tile.left / TERMS + i / 32, column(i % 32) - tile.left};
    }

    bool has(const Arguments& a, int i) const {
      return (TRANSPOSED || row(i) < int(a.rows)) && column(i) < int(a.columns) &&
             (!FILTER_GRADIENT || weight(a, i).channel < int(a.channels));
    }

    // What lies past the end repeats the last run.
    Position<5> place(const Arguments& a, int i) const {
      const int last_row = min(row(i), int(a.rows) - 1);
      const int last_column = min(column(i), int(a.columns) - RUN);
      if (!FILTER_GRADIENT) return place_of_pixel(a, last_row, last_column);
      return place_of_weight(a, TRANSPOSED ? last_column : last_row, weight(a, i));
    }

    template <int COUNT>
    void finish_all(const Arguments& a, float* sums, int first, const T* brought = nullptr) const {
#pragma unroll
      for (int i = 0; i < COUNT; i += RUN) {
#if BROUGHT
        finish(a, place(a, first + i), sums + first + i, brought + i);
#else
        finish(a, place(a, first + i), sums + first + i);
#endif
      }
    }
  };

#if STAGED
  // Leaves in `ring`'s slot the panels from `first` on, and starts to store the warp's rows of
  // them.
  __forceinline__ void store_staged(const Arguments& a, const Ring& ring, Tile tile, int warp,
                                    int lane, float* sums, int first, Tally& tally) {
    const unsigned rows = ring.slot() + warp * 16 * 128;
    const auto square = [&](int i) {
      return word_in(rows + i / 4 * PANEL, lane % 16, i % 4 * 2 + lane / 16);
    };
    const Pairs pairs{tile, warp, lane};
#pragma unroll
    for (int i = 0; i < TOGETHER * 4; ++i) {
      Pack<T, 8> bias, residual;
      if (BIAS) bias = load_square<T>(ring.bias() + first * 128 + i * 32 + lane / 16 * 16);
      if (RESIDUAL) residual = load_square<T>(square(i));
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        if (BIAS) sums[first * 32 + i * 8 + j] += widen(bias[j & ~2]);  // Its rows are alike.
        if (RESIDUAL) sums[first * 32 + i * 8 + j] += widen(residual[j]);
      }
      if (KEPT) store_square<T>(square(i) + KEPT_AT, sums + first * 32 + i * 8);
    }
    Pack<T, 8> brought[TOGETHER * 4];
#pragma unroll
    for (int i = 0; i < BROUGHT * TOGETHER * 4; ++i)
      brought[i] = load_square<T>(square(i) + BROUGHT_AT);
#pragma unroll
    for (int i = 0; i < TOGETHER * 4; ++i)
      pairs.finish_all<8>(a, sums, first * 32 + i * 8, brought[i].lane);
#pragma unroll
    for (int i = 0; i < TOGETHER * 4; ++i) store_square<T>(square(i), sums + first * 32 + i * 8);
    fence_async_proxy();
    __syncwarp();
    if (lane == 0) {
#pragma unroll
      for (int i = 0; i < TOGETHER; ++i) {
        const int left = tile.left + (first + i) * 64, top = tile.top + warp * 16;
#if KEPT
        store_panel(rows + KEPT_AT + i * PANEL, a.kept, left, top);
#endif
        store_panel(rows + i * PANEL, a.result, left, top);
      }
      commit_stores();
    }
    __syncwarp();
#if TALLY
    const int present = min(max(int(a.rows) - tile.top - warp * 16, 0), 16);
#pragma unroll
    for (int i = 0; i < TOGETHER; ++i) tally.add(first + i, rows + i * PANEL, present, lane);
    if (first + TOGETHER == PANELS) tally.count += present;
    __syncwarp();
#endif
  }
#else
  // Under a branch, the compiler would work out each address from the start.
  template <class Value>
  void store_if(bool wanted, void* to, Value value) {
    int64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
#define STORE_IF(type)                                                    \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global." type \
                 " [%1], %2; }" ::"r"(unsigned(wanted)),                    \
                 "l"(to), "l"(bits))
    if constexpr (sizeof value == 2) STORE_IF("b16");
    if constexpr (sizeof value == 4) STORE_IF("b32");
    if constexpr (sizeof value == 8) STORE_IF("b64");
  }

  // Takes any strides.
  __forceinline__ void store_directly(const Arguments& a, Tile tile, int warp, int lane,
                                      float* sums) {
    const Pairs pairs{tile, warp, lane};
    pairs.finish_all<COLUMNS / 2>(a, sums, 0);
    Out* const result = a.result + tile.split * index(a.split_stride);
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i += RUN) {
      Pack<Out, RUN> run;
#pragma unroll
      for (int j = 0; j < RUN; ++j) run.lane[j] = narrow<Out>(sums[i + j]);
      store_if(pairs.has(a, i), result + pairs.place(a, i).offset(a.result_stride), run);
    }
  }
#endif

  // The panel has a row for each term. Its registers must not change until the product has ended.
  template <class Sums>
  __forceinline__ void add_transposed_product(Sums& sums, unsigned slot, int warp, int lane) {
    unsigned left[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int channel = channel_in_panel(warp, lane, i % 2), term = i / 2 * 4 + lane % 4;
      left[i / 4][i % 4] =
          load_shared(word_in(slot + warp / 2 * TERMS * 128, term, channel / 4) + channel % 4 * 4);
    }
    start_product<4>(sums, left, slot + PANEL);
    await_products<0>(sums);
  }

  void compute(const Arguments& a, Ring ring, int warp, int lane) {
    Tally tally;
    // A slot is given back a turn late, when the work that was started on it has ended.
    Barrier held{0};
    const auto give_back = [&] {
      held.arrive_if(lane == 0 && held.address != 0);
      held = {0};
    };
    for_each_tile(a, [&](Tile tile) {
      float sums[COLUMNS / 2] = {};
#pragma unroll 1
      for (int step = tile.first; step < tile.end; ++step, ring.advance()) {
        ring.filled().wait(ring.phase);
        if constexpr (GROUP) {
          add_group_products(sums, ring.slot() + warp * 16 * 128, ring.slot() + PANEL, lane);
        } else if constexpr (TRANSPOSED) {
          add_transposed_product(sums, ring.slot(), warp, lane);
        } else {
          start_product<QUARTERS>(sums, ring.slot() + warp / 4 * SQUARE, ring.slot() + PANEL);
          await_products<1>(sums);
        }
        if (STAGED) await_stores<0>();
        give_back();
        held = ring.emptied();
      }
      if (!GROUP) await_products<0>(sums);
      give_back();
#if STAGED
#pragma unroll
      for (int first = 0; first < PANELS; first += TOGETHER, ring.advance()) {
        ring.filled().wait(ring.phase);
        store_staged(a, ring, tile, warp, lane, sums, first, tally);
        await_stores<1>();
        give_back();
        held = ring.emptied();
      }
#else
      store_directly(a, tile, warp, lane, sums);
#endif
    });
    await_stores<0>();
#if TALLY
    tally.store(a, (float*)__cvta_shared_to_generic(ring.start), warp, lane);
#endif
  }

  void kernel(const Arguments& a) {
    extern __shared__ __align__(1024) char memory[];
    const Ring ring{unsigned(__cvta_generic_to_shared(memory))};
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    if (threadIdx.x < SLOTS) {
      const Ring own{ring.start, threadIdx.x};
      own.filled().start(1);
      own.emptied().start(WARPS);
      fence_async_proxy();
    }
    if (warp == WARPS && lane == 0) {
      prefetch(a.image), prefetch(a.factor);
#if STAGED
      prefetch(a.result);
#endif
#if RESIDUAL
      prefetch(a.residual);
#endif
#if BROUGHT
      prefetch(a.brought);
#endif
    }
    __syncthreads();

    // In a network, the filter is in no cache. The grid asks for it while the kernel before ends.
    if (warp < WARPS) {
#pragma unroll 1
      for (index i = (index(blockIdx.x) * WARPS * 32 + threadIdx.x) * TERMS;
           i < index(a.prefetched); i += gridDim.x * WARPS * 32 * TERMS)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(a.weights + i));
    }
    await_earlier_kernels();
    if (warp < WARPS)
      compute(a, ring, warp, lane);
    else if (is_elected())
      fill(a, ring);
  }
)cuda";

}  // namespace safednn::detail
