#pragma once

// The device code that Ampere's large tiles and Hopper's share.

namespace safednn::detail {

/// A tile has ROWS by COLUMNS results, and a step of its sums has TERMS terms.
///
/// The rows are pixels and the columns are the result's channels. For a FILTER_GRADIENT, they are
/// the filters and the weights of one filter, or in TF32 the reverse, and the terms are pixels. If
/// there are groups, of GROUP channels each, a tile has 64 columns, and reads only those same
/// channels of the image.
inline constexpr const char* large_tiles_source = R"cuda(
  constexpr int TERMS = 128 / sizeof(T);
  constexpr bool TRANSPOSED = FILTER_GRADIENT && sizeof(T) == 4;

  // One split of a tile's sums: the steps from `first` up to `end`.
  struct Tile {
    int split, top, left, first, end;
  };

  template <class Visit>
  void for_each_tile(const Arguments& a, Visit visit) {
    for (index i = blockIdx.x; i < index(a.count); i += gridDim.x) {
      const Position<3> at(i, a.tiles);
      const int first = int(at.at[0]) * int(a.split_steps);
      visit(Tile{int(at.at[0]), int(at.at[1]) * ROWS, int(at.at[2]) * COLUMNS, first,
                 min(first + int(a.split_steps), int(a.steps))});
    }
  }

  // The filter's tap that meets this one of the window.
  int tap_along(const Arguments& a, int axis, int tap) {
    return a.flips ? int(a.window[axis].value) - 1 - tap : tap;
  }

  // A filter's weights are counted tap by tap, with each tap's channels filled up to whole panels.
  // Past the last panel there are no channels.
  struct Weight {
    int down, across, channel;

    Weight() = default;
    Weight(const Arguments& a, int panel, int within = 0) {
      const Position<3> at(panel, a.step_extent);
      const bool exists = at.at[0] < index(a.window[0].value);
      down = exists ? at.at[0] : 0;
      across = at.at[1];
      channel = (exists ? int(at.at[2]) : int(a.step_extent[2].value)) * TERMS + within;
    }
  };

  Position<5> place_of_pixel(const Arguments& a, int row, int column) {
    const Position<4> pixel(row, a.pixels);
    return {{pixel.at[0], column, pixel.at[1], pixel.at[2], pixel.at[3]}};
  }

  // Past the last channel, it repeats the last RUN.
  Position<5> place_of_weight(const Arguments& a, int filter, Weight w) {
    const int channel = min(w.channel, int(a.channels) - (TRANSPOSED ? 1 : RUN));
    const Position<2> in_row =
        MERGED ? Position<2>(channel, a.merged) : Position<2>({tap_along(a, 1, w.across), channel});
    return {{filter, in_row.at[1], 0, tap_along(a, 0, w.down), in_row.at[0]}};
  }

  // Along the one axis of the `FilterTaps`.
  int tap_of(const Arguments& a, int down, int across) {
    return tap_along(a, 0, down) * int(a.tap_steps[0]) +
           tap_along(a, 1, across) * int(a.tap_steps[1]);
  }

  // Each group has products of its own. Zeros between them would not do: they would pass a NaN on.
  // A square of weights has 8 filters, and 8 channels of their group.
  __forceinline__ void add_group_products(float* sums, unsigned pixels, unsigned weights, int lane) {
    constexpr int WORDS = GROUP ? GROUP / 8 : 1;
    Pack<unsigned, 4> left[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      left[i] = ldmatrix_x4<false>(word_in(pixels, lane % 16, i * 2 + lane / 16));
#pragma unroll
    for (int i = 0; i < 2 * WORDS; ++i) {
      const auto right = ldmatrix_x4<DATA_GRADIENT>(word_in(weights, i % 2 * 32 + lane, i / 2));
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int filters = i % 2 * 4 + j, channels = filters / WORDS * WORDS + i / 2;
        const int terms = DATA_GRADIENT ? filters : channels,
                  columns = DATA_GRADIENT ? channels : filters;
        multiply_add_square(sums + columns * 4, left[terms / 2].lane + terms % 2 * 2, right[j]);
      }
    }
  }
)cuda";

}  // namespace safednn::detail
