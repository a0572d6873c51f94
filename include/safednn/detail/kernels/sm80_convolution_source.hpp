#pragma once

// The device code of `sm80_convolution_kernel`.

namespace safednn::detail {

/// All threads copy the factors of a step into one of STAGES slots, some steps before they multiply
/// them. A slot has a row of 128 bytes for each of the tile's rows and then its columns. A factor
/// that lies ACROSS has a row for each term instead, in panels of TERMS rows.
inline constexpr const char* sm80_products_source = R"cuda(
  constexpr int WORD = 16 / sizeof(T), RIGHT_AT = ROWS * 128, SLOT = RIGHT_AT + COLUMNS * 128;
  constexpr int SWEEP = THREADS / 8;  // The rows that the block copies at once.
  constexpr int DOWN = WARP_ROWS / 16, ALONG = WARP_COLUMNS / 8;  // A warp's products.
  using Sums = float[DOWN][ALONG][4];

  // A thread copies the same word of every SWEEP-th row.
  int own_row(int i) { return threadIdx.x / 8 + i * SWEEP; }
  int own_element() { return threadIdx.x % 8 * WORD; }
  unsigned own_word(unsigned panel, int i) {
    return word_in(panel, threadIdx.x / 8, threadIdx.x % 8) + i * SWEEP * 128;
  }
  int own_bytes(int first, int end) {
    return min(max(end - first - own_element(), 0), WORD) * sizeof(T);
  }

  // COUNT rows of the factor, from the element `start` of each. It has `rows` by `columns`
  // elements.
  template <int COUNT>
  void copy_factor(const Arguments& a, unsigned to, index start, int top, int rows, int left,
                   int columns) {
    const int bytes = own_bytes(left, columns);
    const T* const from =
        a.factor + (start + (top + own_row(0)) * index(a.factor_pitch) + left + own_element());
#pragma unroll
    for (int i = 0; i < COUNT / SWEEP; ++i)
      copy_part_of_word(own_word(to, i), from + i * SWEEP * index(a.factor_pitch),
                        top + own_row(i) < rows ? bytes : 0);
  }

  // The windows of a thread's share of COUNT pixels.
  template <int COUNT>
  struct Windows {
    static constexpr int NOWHERE = -(1 << 30);
    index corner[COUNT / SWEEP];
    int top[COUNT / SWEEP], left[COUNT / SWEEP];

    __forceinline__ Windows(const Arguments& a, int first) {
#pragma unroll
      for (int i = 0; i < COUNT / SWEEP; ++i) {
        const int pixel = first + own_row(i);
        const Position<3> at(pixel, a.outputs);
        top[i] = POINTWISE ? 0 : at.at[1] * int(a.stride[0]) - int(a.before[0]);
        left[i] = POINTWISE ? 0 : at.at[2] * int(a.stride[1]) - int(a.before[1]);
        corner[i] = own_element() + (POINTWISE ? pixel * index(a.image_pitch[2])
                                               : at.at[0] * index(a.image_pitch[0]) +
                                                     top[i] * index(a.image_pitch[1]) +
                                                     left[i] * index(a.image_pitch[2]));
        if (pixel >= int(a.pixel_count)) top[i] = NOWHERE;
      }
    }

    __forceinline__ void copy(const Arguments& a, unsigned to, Weight at, int channels) const {
      const int down = POINTWISE ? 0 : at.down * int(a.dilation[0]),
                across = POINTWISE ? 0 : at.across * int(a.dilation[1]);
      const int bytes = own_bytes(at.channel, channels);
      const T* const from = a.image + (down * index(a.image_pitch[1]) +
                                       across * index(a.image_pitch[2]) + at.channel);
#pragma unroll
      for (int i = 0; i < COUNT / SWEEP; ++i) {
        const bool is_inside = POINTWISE ? top[i] == 0
                                         : (unsigned(top[i] + down) < unsigned(a.inputs[0])) &
                                               (unsigned(left[i] + across) < unsigned(a.inputs[1]));
        copy_part_of_word(own_word(to, i), from + corner[i], is_inside ? bytes : 0);
      }
    }
  };

#if BY_PIXELS
  struct Copier {
    static constexpr int PANELS = (TRANSPOSED ? ROWS : COLUMNS) / TERMS;
    Tile tile;
    Weight starts[PANELS];

    __forceinline__ Copier(const Arguments& a, Tile its_tile) : tile(its_tile) {
#pragma unroll
      for (int i = 0; i < PANELS; ++i)
        starts[i] = {a, (TRANSPOSED ? tile.top : tile.left) / TERMS + i};
    }

    __forceinline__ void start(const Arguments& a, unsigned slot, int step) const {
      if (TRANSPOSED)
        copy_factor<COLUMNS>(a, slot + RIGHT_AT, 0, tile.left, a.columns, step * TERMS,
                             a.pixel_count);
#pragma unroll
      for (int i = 0; i < !TRANSPOSED * ROWS; i += TERMS)
        copy_factor<TERMS>(a, slot + i * 128, 0, step * TERMS, a.pixel_count, tile.top + i, a.rows);
      const Windows<TERMS> windows(a, step * TERMS);
#pragma unroll
      for (int i = 0; i < PANELS; ++i)
        windows.copy(a, slot + (TRANSPOSED ? 0 : RIGHT_AT) + i * TERMS * 128, starts[i], a.channels);
    }
  };
#else
  struct Copier {
    Tile tile;
    Windows<ROWS> windows;

    __forceinline__ Copier(const Arguments& a, Tile its_tile)
        : tile(its_tile), windows(a, tile.top) {}

    __forceinline__ void start(const Arguments& a, unsigned slot, int step) const {
      Weight at(a, step);
      if (POINTWISE) at.down = at.across = 0, at.channel = step * TERMS;
      const index tap = POINTWISE ? 0 : tap_of(a, at.down, at.across) * index(a.tap_pitch);
      if (!RIGHT_ACROSS)
        copy_factor<COLUMNS>(a, slot + RIGHT_AT, tap, tile.left, a.columns, at.channel, a.channels);
#pragma unroll
      for (int i = 0; i < RIGHT_ACROSS * COLUMNS; i += TERMS)
        copy_factor<TERMS>(a, slot + RIGHT_AT + i * 128, tap, at.channel, a.channels, tile.left + i,
                           a.columns);
      if (GROUP) at.channel = tile.left;
      windows.copy(a, slot, at, GROUP ? a.columns : a.channels);
    }
  };
#endif

  // The word of a factor that lies across, which has the elements from `element` on of one term.
  unsigned word_across(unsigned factor, int term, int element) {
    return word_in(factor + element / TERMS * TERMS * 128, term, element % TERMS / WORD);
  }

  // Tensor cores would only truncate a float.
  Pack<unsigned, 4> as_factor(Pack<unsigned, 4> words) {
#if !SIXTEEN_BITS
#pragma unroll
    for (unsigned& word : words.lane)
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(quiet(word))));
#endif
    return words;
  }

  // A quarter of a step's terms, for the 16 rows from `top` on.
  Pack<unsigned, 4> left_factor(unsigned slot, int top, int quarter, int lane) {
    if constexpr (TRANSPOSED) {
      Pack<unsigned, 4> words;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = top + lane / 4 + i % 2 * 8, term = quarter * 8 + lane % 4 + i / 2 * 4;
        words.lane[i] = load_shared(word_across(slot, term, row) + row % 4 * 4);
      }
      return as_factor(words);
    }
    if (LEFT_ACROSS)
      return ldmatrix_x4<true>(
          word_across(slot, quarter * 16 + lane / 16 * 8 + lane % 8, top + lane / 8 % 2 * 8));
    return as_factor(ldmatrix_x4<false>(word_in(slot, top + lane % 16, quarter * 2 + lane / 16)));
  }

  // The same for 16 columns.
  Pack<unsigned, 4> right_factor(unsigned slot, int left, int quarter, int lane) {
    if (RIGHT_ACROSS)
      return ldmatrix_x4<true>(
          word_across(slot + RIGHT_AT, quarter * 16 + lane % 16, left + lane / 16 * 8));
    return as_factor(ldmatrix_x4<false>(
        word_in(slot + RIGHT_AT, left + lane / 16 * 8 + lane % 8, quarter * 2 + lane / 8 % 2)));
  }

  // A warp has the results from `top` and `left` on.
  __forceinline__ void add_products(Sums& sums, unsigned slot, int top, int left, int lane) {
    if constexpr (GROUP) {
#pragma unroll
      for (int m = 0; m < DOWN; ++m)
        add_group_products(sums[m][0], slot + (top + m * 16) * 128, slot + RIGHT_AT, lane);
      return;
    }
#pragma unroll
    for (int quarter = 0; quarter < QUARTERS; ++quarter) {
      Pack<unsigned, 4> rows[DOWN], columns[ALONG / 2];
#pragma unroll
      for (int m = 0; m < DOWN; ++m) rows[m] = left_factor(slot, top + m * 16, quarter, lane);
#pragma unroll
      for (int n = 0; n < ALONG / 2; ++n)
        columns[n] = right_factor(slot, left + n * 16, quarter, lane);
#pragma unroll
      for (int i = 0; i < DOWN * ALONG; ++i) {
        const int m = i % DOWN, n = i / DOWN;
#if SIXTEEN_BITS
        multiply_add(sums[m][n], rows[m].lane, columns[n / 2].lane + n % 2 * 2);
#else
        multiply_add_tf32(sums[m][n], rows[m].lane, columns[n / 2].lane + n % 2 * 2);
#endif
      }
    }
  }

  __forceinline__ void multiply(const Arguments& a, Tile tile, Sums& sums, unsigned memory, int top,
                                int left) {
    const Copier copier(a, tile);
#pragma unroll 1
    for (int i = 0; i < STAGES - 1; ++i) {
      if (tile.first + i < tile.end) copier.start(a, memory + i * SLOT, tile.first + i);
      end_copies();
    }
    unsigned filled = memory, emptied = memory + (STAGES - 1) * SLOT;
#pragma unroll 1
    for (int step = tile.first; step < tile.end; ++step) {
      await_copies<STAGES - 2>();
      __syncthreads();
      if (step + STAGES - 1 < tile.end) copier.start(a, emptied, step + STAGES - 1);
      end_copies();
      add_products(sums, filled, top, left, threadIdx.x % 32);
      emptied = filled;
      filled = filled == memory + (STAGES - 1) * SLOT ? memory : filled + SLOT;
    }
  }
)cuda";

/// The sums then change hands in shared memory, so that neighbouring threads finish neighbouring
/// RUNs of the result, whatever its strides.
inline constexpr const char* sm80_results_source = R"cuda(
  using Staged = float[ROWS][PITCH];

  __forceinline__ void stage(Staged& staged, const Sums& sums, int top, int left) {
    const int row = top + threadIdx.x % 32 / 4, column = left + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < DOWN * ALONG * 2; ++i) {
      const int m = i / 2 / ALONG, n = i / 2 % ALONG;
      const float* const pair = sums[m][n] + i % 2 * 2;
      float* const to = &staged[row + m * 16 + i % 2 * 8][column + n * 8];
      if (PITCH % 2 == 0)
        store(to, Pack<float, 2>{pair[0], pair[1]});
      else
        to[0] = pair[0], to[1] = pair[1];
    }
  }

  Pack<Out, RUN> rounded(const Pack<float, RUN>& sums) {
    Pack<Out, RUN> run;
#pragma unroll
    for (int i = 0; i < RUN; ++i) run.lane[i] = narrow<Out>(sums[i]);
    return run;
  }

  // All of a batch is finished before any is stored, so that the epilogue's loads overlap.
  __forceinline__ void store_results(const Arguments& a, Tile tile, Staged& staged) {
    constexpr int RUNS = COLUMNS / RUN, BATCH = 4;
    Out* const result = a.result + tile.split * index(a.split_stride);
#pragma unroll 1
    for (int first = threadIdx.x; first < ROWS * RUNS; first += BATCH * THREADS) {
      Pack<Out, RUN> runs[BATCH], kept[BATCH];
      index offsets[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        const unsigned number = first + i * THREADS;
        const int down = ALONG_ROWS ? number % ROWS : number / RUNS,
                  along = (ALONG_ROWS ? number / ROWS : number % RUNS) * RUN;
        // What lies past the end repeats the last run.
        const int row = min(tile.top + down, int(a.rows) - 1),
                  column = min(tile.left + along, int(a.columns) - RUN);
        const unsigned element = TRANSPOSED ? row : column;
        const Weight weight(a, element / TERMS, element % TERMS);
        const Position<5> place = FILTER_GRADIENT
                                      ? place_of_weight(a, TRANSPOSED ? column : row, weight)
                                      : place_of_pixel(a, row, column);
        const bool exists = (row == tile.top + down) & (column == tile.left + along) &
                            (!FILTER_GRADIENT || weight.channel < int(a.channels));
        offsets[i] = exists ? place.offset(a.result_stride) : -1;
        Pack<float, RUN> sums = load<RUN>(&staged[down][along]);
#if KEPT
#ifdef BIAS
        const auto bias = load<RUN>(a.bias + column);
#pragma unroll
        for (int j = 0; j < RUN; ++j) sums.lane[j] += widen(bias[j]);
#endif
        kept[i] = rounded(sums);
#endif
        finish(a, place, sums.lane);
        runs[i] = rounded(sums);
#pragma unroll
        for (int j = 0; j < (TALLY ? RUN : 0); ++j) staged[down][along + j] = widen(runs[i][j]);
      }
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        if (offsets[i] < 0) continue;
        store(result + offsets[i], runs[i]);
#if KEPT
        store(a.kept + offsets[i], kept[i]);
#endif
      }
    }
  }

  // A thread has one column of all the block's tiles. For sums it has only `total`.
  struct Tally {
    float total = 0, mean = 0, spread = 0;

    // Distances from the first term do not cancel under a large mean.
    void add(const Staged& staged, int rows) {
      const float origin = TALLY > 1 ? staged[0][threadIdx.x] : 0;
      float sum = 0, squares = 0;
#pragma unroll 8
      for (int row = 0; row < rows; ++row) {
        const float distance = staged[row][threadIdx.x] - origin;
        sum += distance, squares = fmaf(distance, distance, squares);
      }
      const float shift = sum / rows, own = squares - sum * shift;
      const float step = origin + shift - mean, share = rows / (total + rows);
      spread += (own < 0 ? 0 : own) + step * share * total * step;
      mean += step * share;
      total += TALLY > 1 ? rows : sum;
    }
  };

  void kernel(const Arguments& a) {
    extern __shared__ __align__(128) char memory[];
    Staged& staged = *(Staged*)memory;
    constexpr int ABREAST = COLUMNS / WARP_COLUMNS;
    const int top = threadIdx.x / 32 / ABREAST * WARP_ROWS,
              left = threadIdx.x / 32 % ABREAST * WARP_COLUMNS;
    Tally tally;
    for_each_tile(a, [&](Tile tile) {
      Sums sums = {};
      multiply(a, tile, sums, unsigned(__cvta_generic_to_shared(memory)), top, left);
      __syncthreads();
      stage(staged, sums, top, left);
      __syncthreads();
      store_results(a, tile, staged);
      if (!TALLY) return;  // A block then has only one tile.
      __syncthreads();
      if (threadIdx.x < COLUMNS) tally.add(staged, min(ROWS, int(a.rows) - tile.top));
      __syncthreads();
    });
#if TALLY
    const int across = a.tiles[2].value, column = blockIdx.x % across * COLUMNS + threadIdx.x;
    if (threadIdx.x >= COLUMNS || column >= int(a.columns)) return;
    const index field = index(gridDim.x / across) * index(a.columns);
    float* const to = a.tally + index(blockIdx.x / across) * index(a.columns) + column;
    to[0] = tally.total;
    // An infinite spread becomes NaN, so that it shows.
    if (TALLY > 1) to[field] = tally.mean, to[2 * field] = tally.spread + tally.spread * 0;
#endif
  }
)cuda";

}  // namespace safednn::detail
