#pragma once

// The device code of `register_tile_kernel`.

namespace safednn::detail {

/// Comes before the host's definitions of `Rows` and `Columns`.
inline constexpr const char* register_axis_source = R"cuda(
  // A spatial axis, as a thread sees it. Its result j takes tap t from its source
  // (LEAD + j * DOWN + t * GAP) / UP, if that is whole. In the tensors, both lie SPACING apart.
  template <int size, int down, int up, int gap, int spacing, int lead, int tile>
  struct Axis {
    static constexpr int SIZE = size, SPACING = spacing, TILE = tile;
    static constexpr int SPAN = (lead + (tile - 1) * down + (size - 1) * gap) / up + 1;

    static index first_result(index number) {
      return number / spacing * (tile * spacing) + number % spacing;
    }
    static index first_source(index result, index first_tap, index shift) {
      return result / up * down + first_tap * gap * spacing / up + shift;
    }

    // Both give -1 if there is none.
    static int source(int result, int tap) {
      const int reach = lead + result * down + tap * gap;
      return reach % up == 0 ? reach / up : -1;
    }
    static int tap(int result, int source) {
      const int reach = source * up - lead - result * down;
      return reach >= 0 && reach % gap == 0 && reach / gap < size ? reach / gap : -1;
    }
  };
)cuda";

/// A block has some packs of channels, and for each of them some slots, which take tiles.
inline constexpr const char* register_tile_basics = R"cuda(
  using Place = Position<5>;
  enum { N, C, D, H, W };

  bool is_below(int i, int end) { return unsigned(i) < unsigned(end); }  // And not negative.
  bool is_below(long long i, long long end) { return i >= 0 && i < end; }

  struct Share {
    int pack, slot;
    index first_pack, part;

    explicit Share(const Arguments& a) {
      const Position<2> block(blockIdx.x, a.blocks);
      pack = ALONG_CHANNELS ? threadIdx.x % BLOCK_PACKS : threadIdx.x / SLOTS;
      slot = ALONG_CHANNELS ? threadIdx.x / BLOCK_PACKS : threadIdx.x % SLOTS;
      part = block.at[0], first_pack = block.at[1] * BLOCK_PACKS;
    }
    bool works(const Arguments& a) const {
      return pack < BLOCK_PACKS && slot < SLOTS && first_pack + pack < index(a.packs);
    }
  };

  // Its first result, in channel 0.
  Place corner_of(const Arguments& a, index tile) {
    const Position<4> at(tile, a.tile_extent);
    return {{at.at[0], 0, at.at[1], Rows::first_result(at.at[2]), Columns::first_result(at.at[3])}};
  }

  // COUNT neighbours in a row, of CHANNELS each, as they are stored. One access takes several
  // channels, or else several neighbours. What is outside the image is zero. The STRIDE of a row's
  // elements is a constant, since an address would otherwise cost more than its products.
  template <int COUNT, int CHANNELS, int LANES, int NEIGHBOURS, int64_t STRIDE>
  struct Stretch {
    static constexpr int BYTES = LANES * NEIGHBOURS * sizeof(T);
    static constexpr int RUNS = (COUNT + NEIGHBOURS - 1) / NEIGHBOURS;

    // In words, since the compiler would give each 16-bit element a register of its own.
    static auto zeros() {
      if constexpr (BYTES >= 4)
        return Pack<unsigned, BYTES / 4>{};
      else
        return T{};
    }
    using Run = decltype(zeros());
    Run runs[CHANNELS / LANES][RUNS];

    template <class Steps>
    __forceinline__ void read(const T* image, const Steps& stride, const int64_t (&extent)[5],
                              Place at) {
      const auto is_inside = [&](int axis, index i) { return is_below(i, index(extent[axis])); };
      const bool has_row = is_inside(D, at.at[D]) && is_inside(H, at.at[H]);
      const T* const first = image + at.offset(stride);
#pragma unroll
      for (int c = 0; c < CHANNELS; c += LANES) {
        const bool has_channel = c == 0 || at.at[C] + c < index(extent[C]);
#pragma unroll
        for (int i = 0; i < RUNS; ++i) {
          const index step = i * NEIGHBOURS * Columns::SPACING;
          runs[c / LANES][i] = has_row & has_channel & is_inside(W, at.at[W] + step)
                                   ? *(const Run*)(first + c * stride[C] + step * STRIDE)
                                   : zeros();
        }
      }
    }

    __forceinline__ void widen_into(Real (&values)[COUNT][CHANNELS]) const {
#pragma unroll
      for (int i = 0; i < COUNT * CHANNELS; ++i) {
        const int at = i / CHANNELS, c = i % CHANNELS;
        values[at][c] = element<T>(runs[c / LANES][at / NEIGHBOURS], at % NEIGHBOURS + c % LANES);
      }
    }
  };
)cuda";

/// The forward pass or the data gradient. A thread has a tile of results in FILTERS channels, and
/// their weights lie in shared memory, for STAGED channels of the source at a time. A step takes a
/// BATCH of the source's rows, while those of the next step are on their way.
inline constexpr const char* register_convolution_source = R"cuda(
  constexpr int TAPS = DEPTH * Rows::SIZE * WIDTH;
  constexpr int CHUNKS = (WIDTH + Columns::SIZE - 1) / Columns::SIZE, BATCHES = Rows::SPAN / BATCH;
  constexpr int AT_ONCE = DEPTHWISE ? 1 : LANES;   // The source's channels in one step of a sum.
  constexpr int STEPS = DEPTH * CHUNKS * BATCHES;  // For those.
  using Source = Stretch<Columns::SPAN, LANES, LANES, NEIGHBOURS, source_STRIDE>;
  using Sums = Real[Rows::TILE][Columns::TILE][FILTERS];

  struct Step {
    int channel, depth, column, row;  // The first of each.

    explicit Step(unsigned number)
        : channel(number / STEPS * AT_ONCE),
          depth(number / (CHUNKS * BATCHES) % DEPTH),
          column(number / BATCHES % CHUNKS * Columns::SIZE),
          row(number % BATCHES * BATCH) {}
  };

  // Those of one pack. The last pack of a group may have fewer.
  struct Filters {
    index group, first;

    Filters(const Arguments& a, index pack) {
      pack = min(pack, index(a.packs) - 1);
      const Position<2> at(pack, a.pack_extent);
      group = DEPTHWISE ? 0 : at.at[0], first = (DEPTHWISE ? pack : at.at[1]) * FILTERS;
    }
  };

  // As [pack][channel][tap][filter]. A thread has several on their way at once.
  __forceinline__ void stage_weights(const Arguments& a, Real* to, index first_pack,
                                     int first_channel) {
    constexpr unsigned TERMS = STAGED * TAPS, COUNT = BLOCK_PACKS * FILTERS * TERMS;
    constexpr unsigned EACH = (COUNT + THREADS - 1) / THREADS, ROUNDS = (EACH + 7) / 8;
    constexpr unsigned TOGETHER = (EACH + ROUNDS - 1) / ROUNDS;
#pragma unroll 1
    for (unsigned round = 0; round < ROUNDS; ++round) {
      T values[TOGETHER];
      unsigned places[TOGETHER];
#pragma unroll
      for (int j = 0; j < TOGETHER; ++j) {
        const unsigned i = min((round * TOGETHER + j) * THREADS + threadIdx.x, COUNT - 1);
        const unsigned pack = i / (FILTERS * TERMS), filter = i / TERMS % FILTERS, term = i % TERMS;
        const Filters filters(a, first_pack + pack);
        const Position<6> at({filters.group,
                              min(filters.first + index(filter), index(a.filters) - 1),
                              min(first_channel + index(term / TAPS), CHANNELS - 1),
                              index(term / (Rows::SIZE * WIDTH) % DEPTH),
                              index(term / WIDTH % Rows::SIZE), index(term % WIDTH)});
        values[j] = a.w[index(a.w_start) + at.offset(a.w_stride)];
        places[j] = pack * PITCH + term * FILTERS + filter;
      }
#pragma unroll
      for (int j = 0; j < TOGETHER; ++j) to[places[j]] = widen(values[j]);
    }
  }

  // Adds the products of one row of the source, with the weights of the step's first term.
  __forceinline__ void add_row(Sums& sums, const Source& source, int row, int first_column,
                               const Real* weights) {
    Real values[Columns::SPAN][LANES];
    source.widen_into(values);
#pragma unroll
    for (int h = 0; h < Rows::TILE; ++h) {
      const int down = Rows::tap(h, row);
      if (down < 0) continue;
#pragma unroll
      for (int i = 0; i < AT_ONCE * Columns::SIZE; ++i) {
        const int c = i / Columns::SIZE, across = i % Columns::SIZE;
        if (WIDTH % Columns::SIZE != 0 && first_column + across >= WIDTH) continue;
        const auto weight = load<FILTERS>(weights + (c * TAPS + down * WIDTH + across) * FILTERS);
#pragma unroll
        for (int w = 0; w < Columns::TILE; ++w) {
          const int at = Columns::source(w, across);
          if (at < 0) continue;
#pragma unroll
          for (int f = 0; f < FILTERS; ++f)
            sums[h][w][f] += values[at][DEPTHWISE ? f : c] * weight[f];
        }
      }
    }
  }

  // All is finished before any is stored, so that the epilogue's loads need not wait for that.
  __forceinline__ void store_tile(const Arguments& a, const Sums& sums, Place corner, index filters) {
    constexpr int RUNS = Rows::TILE * Columns::TILE * FILTERS / RUN;
    constexpr int ACROSS = RUN_AXIS == W ? RUN : 1, DEEP = RUN / ACROSS;
    const auto for_each_run = [](auto visit) {
#pragma unroll
      for (int i = 0; i < RUNS; ++i)
        visit(i, i / (FILTERS * Columns::TILE / RUN),
              i / (FILTERS / DEEP) % (Columns::TILE / ACROSS) * ACROSS,
              i % (FILTERS / DEEP) * DEEP);
    };
    const index rows = index(a.result_extent[H]) - corner.at[H],
                columns = index(a.result_extent[W]) - corner.at[W];
    Pack<T, RUN> runs[RUNS];
    for_each_run([&](int i, int h, int w, int f) {
      const Place place({corner.at[N], corner.at[C] + (f == 0 ? 0 : min(index(f), filters - DEEP)),
                         corner.at[D], corner.at[H] + min(index(h * Rows::SPACING), rows - 1),
                         corner.at[W] + min(index(w * Columns::SPACING), columns - ACROSS)});
      Real run[RUN];
#pragma unroll
      for (int j = 0; j < RUN; ++j) run[j] = sums[h][w + j % ACROSS][f + j % DEEP];
      finish(a, place, run);
      runs[i] = narrow_all<T>(run);
    });
    T* const first = a.result + corner.offset(a.result_stride);
    for_each_run([&](int i, int h, int w, int f) {
      T* const row = first + (h * Rows::SPACING * a.result_stride[H] + f * a.result_stride[C]);
      if ((h * Rows::SPACING < rows) & (w * Columns::SPACING < columns) & (f == 0 || f < filters))
        store(row + int64_t(w * Columns::SPACING) * result_STRIDE, runs[i]);
    });
  }

  void kernel(const Arguments& a) {
    __shared__ __align__(16) Real weights[CAPACITY];
    const Share share(a);
    const index tile = share.part * SLOTS + share.slot;
    const bool works = share.works(a) && tile < index(a.tiles);
    const Filters filters(a, share.first_pack + share.pack);
    Place corner = corner_of(a, works ? tile : 0);

    const auto read = [&](Step step, Source(&rows)[BATCH]) {
      const index deep = corner.at[D] * DEPTH_DOWN + step.depth * DEPTH_GAP + index(a.shift[0]);
      Place at({corner.at[N], DEPTHWISE ? filters.first : filters.group * CHANNELS + step.channel,
                deep % DEPTH_UP == 0 ? deep / DEPTH_UP : -1,
                Rows::first_source(corner.at[H], 0, a.shift[1]) + step.row * Rows::SPACING,
                Columns::first_source(corner.at[W], step.column, a.shift[2])});
#pragma unroll
      for (int r = 0; r < BATCH; ++r, at.at[H] += Rows::SPACING)
        rows[r].read(a.source, a.source_stride, a.source_extent, at);
    };

    Sums sums = {};
    Source next[BATCH];
    read(Step(0), next);
#pragma unroll 1
    for (int first = 0; first < CHANNELS; first += STAGED) {
      if (first > 0) __syncthreads();
      stage_weights(a, weights, share.first_pack, first);
      __syncthreads();
      const int end = works ? int(min(first + STAGED, CHANNELS)) / AT_ONCE * STEPS : 0;
#pragma unroll 1
      for (int number = first / AT_ONCE * STEPS; number < end; ++number) {
        const Step step(number);
        Source rows[BATCH];
#pragma unroll
        for (int r = 0; r < BATCH; ++r) rows[r] = next[r];
        if (CHANNELS / AT_ONCE * STEPS > 1 && number + 1 < CHANNELS / AT_ONCE * STEPS)
          read(Step(number + 1), next);
        const int term =
            (step.channel - first) * TAPS + step.depth * Rows::SIZE * WIDTH + step.column;
#pragma unroll
        for (int r = 0; r < BATCH; ++r)
          add_row(sums, rows[r], step.row + r, step.column,
                  weights + share.pack * PITCH + term * FILTERS);
      }
    }
    corner.at[C] = filters.group * index(a.filters) + filters.first;
    if (works) store_tile(a, sums, corner, index(a.filters) - filters.first);
  }
)cuda";

/// The filter's gradient. A thread has the sums of some taps, for FILTERS filters and LANES
/// channels, over all the tiles of its slot. The block then adds its slots up.
inline constexpr const char* register_gradient_source = R"cuda(
  constexpr int AT_ONCE = DEPTHWISE ? 1 : LANES;
  constexpr int COUNT = FILTERS * AT_ONCE * Rows::SIZE * Columns::SIZE;
  using Sums = Real[FILTERS][AT_ONCE][Rows::SIZE][Columns::SIZE];

  // The first of each in a pack. The last pack of a group may have fewer filters.
  struct Weights {
    index group, filter, channel;

    Weights(const Arguments& a, index pack) {
      const Position<3> at(pack, a.pack_extent);
      group = at.at[0], filter = at.at[1] * FILTERS, channel = at.at[2] * AT_ONCE;
    }
  };

  __forceinline__ void add_tile(const Arguments& a, Sums& sums, Place corner, Weights weights,
                                Position<3> tap) {
    corner.at[C] = weights.group * index(a.filters) + weights.filter;
    Real gradients[Rows::TILE][Columns::TILE][FILTERS];
    Place at = corner;
#pragma unroll
    for (int h = 0; h < Rows::TILE; ++h, at.at[H] += Rows::SPACING) {
      Stretch<Columns::TILE, FILTERS, GRADIENT_LANES, GRADIENT_NEIGHBOURS, gradient_STRIDE> row;
      row.read(a.gradient, a.gradient_stride, a.gradient_extent, at);
      row.widen_into(gradients[h]);
    }

    at = {{corner.at[N], DEPTHWISE ? weights.filter : weights.group * CHANNELS + weights.channel,
           corner.at[D] * DEPTH_DOWN + tap.at[0] * DEPTH_GAP + index(a.shift[0]),
           Rows::first_source(corner.at[H], tap.at[1], a.shift[1]),
           Columns::first_source(corner.at[W], tap.at[2], a.shift[2])}};
#pragma unroll
    for (int r = 0; r < Rows::SPAN; ++r, at.at[H] += Rows::SPACING) {
      Stretch<Columns::SPAN, LANES, LANES, NEIGHBOURS, source_STRIDE> row;
      row.read(a.source, a.source_stride, a.source_extent, at);
      Real values[Columns::SPAN][LANES];
      row.widen_into(values);
#pragma unroll
      for (int i = 0; i < Rows::TILE * Columns::TILE; ++i) {
        const int h = i / Columns::TILE, w = i % Columns::TILE, down = Rows::tap(h, r);
        // A gradient of zero past the end would not do: the source may hold NaN.
        if (down < 0 ||
            (RAGGED_ROWS && corner.at[H] + h * Rows::SPACING >= index(a.gradient_extent[H])) ||
            (RAGGED_COLUMNS && corner.at[W] + w * Columns::SPACING >= index(a.gradient_extent[W])))
          continue;
#pragma unroll
        for (int j = 0; j < FILTERS * AT_ONCE * Columns::SIZE; ++j) {
          const int f = j / (AT_ONCE * Columns::SIZE), c = j / Columns::SIZE % AT_ONCE,
                    across = j % Columns::SIZE;
          sums[f][c][down][across] +=
              gradients[h][w][f] * values[Columns::source(w, across)][DEPTHWISE ? f : c];
        }
      }
    }
  }

  // Sum number `i` of a pack.
  void store_weight(const Arguments& a, Share share, index pack, Position<3> tap, int i, Real sum) {
    const Weights weights(a, pack);
    const index filter = weights.filter + i / (COUNT / FILTERS);
    Place place({weights.group * index(a.filters) + filter,
                 weights.channel + i / (Rows::SIZE * Columns::SIZE) % AT_ONCE, tap.at[0],
                 tap.at[1] + i / Columns::SIZE % Rows::SIZE, tap.at[2] + i % Columns::SIZE});
    if (filter >= index(a.filters) || place.at[H] >= index(a.result_extent[H]) ||
        place.at[W] >= index(a.result_extent[W]))
      return;
#pragma unroll
    for (int axis = D; axis <= W; ++axis) {
      if (FLIPPED) place.at[axis] = index(a.result_extent[axis]) - 1 - place.at[axis];
    }
    finish(a, place, &sum);
    a.result[share.part * index(a.part_stride) + place.offset(a.result_stride)] = narrow<Out>(sum);
  }

  void kernel(const Arguments& a) {
    Share share(a);
    const Position<4> work(share.part, a.work_extent);
    const Position<3> tap({work.at[1], work.at[2] * Rows::SIZE, work.at[3] * Columns::SIZE});
    share.part = work.at[0];
    Sums sums = {};
    if (share.works(a)) {
      const Weights weights(a, share.first_pack + share.pack);
#pragma unroll 1
      for (index tile = share.part * SLOTS + share.slot; tile < index(a.tiles);
           tile += index(a.work_extent[0].value) * SLOTS)
        add_tile(a, sums, corner_of(a, tile), weights, tap);
    }

    // HELPERS neighbouring threads add one sum of one pack up.
    constexpr int ROUND = COUNT <= 4 ? 4 : COUNT <= 16 || sizeof(Real) == 8 ? 16 : 32;
    __shared__ Real mail[ROUND][THREADS + HELPERS];
#pragma unroll
    for (int first = 0; first < COUNT; first += ROUND) {
      if (first > 0) __syncthreads();
#pragma unroll
      for (int i = first; i < first + ROUND; ++i) {
        constexpr int TAPS = Rows::SIZE * Columns::SIZE;
        mail[i - first][threadIdx.x] =
            i >= COUNT ? 0
                       : sums[i / (AT_ONCE * TAPS)][i / TAPS % AT_ONCE]
                             [i / Columns::SIZE % Rows::SIZE][i % Columns::SIZE];
      }
      __syncthreads();
#pragma unroll 1
      for (int item = threadIdx.x; item < ROUND * HELPERS * BLOCK_PACKS; item += THREADS) {
        const int i = item / HELPERS % ROUND, pack = item / (HELPERS * ROUND);
        Real sum = 0;
#pragma unroll 4
        for (int slot = item % HELPERS; slot < SLOTS; slot += HELPERS)
          sum += mail[i][ALONG_CHANNELS ? slot * BLOCK_PACKS + pack : pack * SLOTS + slot];
#pragma unroll
        for (int other = 1; other < HELPERS; other *= 2) sum += __shfl_xor_sync(~0u, sum, other);
        if (item % HELPERS == 0 && first + i < COUNT && share.first_pack + pack < index(a.packs))
          store_weight(a, share, share.first_pack + pack, tap, first + i, sum);
      }
    }
  }
)cuda";

/// Between the elements of a tensor and the words that they are moved in.
inline constexpr const char* register_word_source = R"cuda(
  template <class T>
  Real element(T value, int) {
    return widen(value);
  }

  template <class T, int WORDS>
  Real element(const Pack<unsigned, WORDS>& words, int i) {
    if constexpr (same<T, bfloat16>)
      return __uint_as_float(i % 2 ? words[i / 2] & ~0xffffu : words[i / 2] << 16);
    T values[sizeof words / sizeof(T)];
    memcpy(values, &words, sizeof words);
    return widen(values[i]);
  }

  template <class T, int COUNT>
  Pack<T, COUNT> narrow_all(const Real (&values)[COUNT]) {
    Pack<T, COUNT> pack;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) pack.lane[i] = narrow<T>(values[i]);
    return pack;
  }
)cuda";

}  // namespace safednn::detail
