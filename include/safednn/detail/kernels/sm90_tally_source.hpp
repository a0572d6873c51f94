#pragma once

// The device code with which `sm90_convolution_kernel` gathers a `Tally`.

namespace safednn::detail {

/// TALLY is the number of its fields: 1 for sums, and 3 for moments. A warp reads back the 16 rows
/// that it has staged, so the totals are those of the rounded results. A lane has two columns of
/// each panel, for all the block's tiles.
inline constexpr const char* sm90_tally_source = R"cuda(
#if TALLY
  struct Tally {
    // Distances from the first term do not cancel under a large mean.
    float origin[COLUMNS / 32] = {}, sum[COLUMNS / 32] = {}, squares[COLUMNS / 32] = {};
    int count = 0;

    __forceinline__ void add(int panel, unsigned staged, int rows, int lane) {
#pragma unroll
      for (int row = 0; row < 16; ++row) {
        const unsigned bits = load_shared(word_in(staged, row, lane / 4) + lane % 4 * 4);
#pragma unroll
        for (int side = 0; side < 2; ++side) {
          const int i = panel * 2 + side;
          const float x = widen(T{(unsigned short)(bits >> 16 * side)});
          if (TALLY > 1 && row == 0 && count == 0) origin[i] = x;
          const float distance = x - origin[i];
          if (row < rows) sum[i] += distance, squares[i] = fmaf(distance, distance, squares[i]);
        }
      }
    }

    // Merges the warps' totals, in order. The block has no other use for its `memory` any more.
    __forceinline__ void store(const Arguments& a, float* memory, int warp, int lane) const {
      constexpr int WARPS = ROWS / 16;
      const auto meet = [] { asm volatile("bar.sync 1, %0;" ::"n"(WARPS * 32) : "memory"); };
      const auto at = [&](int of, int field, int column) -> float& {
        return memory[(of * 3 + field) * COLUMNS + column];
      };
      meet();
#pragma unroll
      for (int i = 0; i < COLUMNS / 32; ++i) {
        const int column = i / 2 * 64 + lane * 2 + i % 2;
        const float shift = count > 0 ? sum[i] / count : 0, spread = squares[i] - sum[i] * shift;
        at(warp, 0, column) = TALLY > 1 ? count : sum[i];
        at(warp, 1, column) = origin[i] + shift;
        at(warp, 2, column) = spread < 0 ? 0 : spread;
      }
      meet();
      const int across = a.tiles[2].value, left = blockIdx.x % across * COLUMNS;
      const index field = index(gridDim.x / across) * index(a.columns);
      for (int column = threadIdx.x; column < min(COLUMNS, int(a.columns) - left);
           column += WARPS * 32) {
        float first = at(0, 0, column), mean = at(0, 1, column), spread = at(0, 2, column);
        for (int other = 1; other < WARPS; ++other) {
          const float more = at(other, 0, column), step = at(other, 1, column) - mean;
          if (TALLY > 1 && more > 0) {
            const float share = more / (first + more);
            spread += at(other, 2, column) + step * share * first * step;
            mean += step * share;
          }
          first += more;
        }
        float* const to = a.tally + index(blockIdx.x / across) * index(a.columns) + left + column;
        to[0] = first;
        // An infinite spread becomes NaN, so that it shows.
        if (TALLY > 1) to[field] = mean, to[2 * field] = spread + spread * 0;
      }
    }
  };
#else
  struct Tally {};
#endif
)cuda";

}  // namespace safednn::detail
