#pragma once

// The device code of grid sampling. Axis 0 is x, which is the last of an image's.

namespace safednn::detail {

/// What all four kernels start with.
inline constexpr const char* grid_cell_source = R"cuda(
  constexpr int CORNERS = 1 << AXES;
  using Point = Position<AXES + 1>;

  // The pixels around one point of the grid.
  struct Cell {
    index low[AXES];
    Real share[AXES], slope[AXES];  // The next pixel's weight, and how fast that grows.

    Cell() = default;
    Cell(const Arguments& a, const Point& point) {
      const T* const coordinates = a.grid + point.offset(a.grid_stride);
#pragma unroll
      for (int i = 0; i < AXES; ++i) place(i, widen(coordinates[i * index(a.grid_step)]), a.size[i]);
    }

    // In double, since a float would lose 12 bits of the share in an image of 4,096.
    void place(int i, double coordinate, index pixels) {
      const double last = pixels - 1, span = ALIGNS_CORNERS ? last : last + 1;
      double at = span == 0 && coordinate == coordinate ? 0 : __dmul_rn(coordinate + 1, span / 2);
      slope[i] = span / 2;
      if (REFLECTS && span > 0) {
        if (at < 0) slope[i] = -slope[i];
        at = fabs(at) < 2 * span ? fabs(at) : fmod(fabs(at), 2 * span);
        if (at >= span) slope[i] = -slope[i], at = 2 * span - at;
      }
      at += ALIGNS_CORNERS ? 0 : -0.5;
      if (at <= -MARGIN || at >= last + MARGIN) slope[i] = 0, at = at <= 0 ? -MARGIN : last + MARGIN;
      if (at != at) slope[i] = at;
      low[i] = at == at ? index(floor(at)) : 0;
      share[i] = at - low[i];
    }

    bool has(const Arguments& a, int corner) const {
      bool inside = true;
#pragma unroll
      for (int i = 0; i < AXES; ++i) inside &= at(corner, i) >= 0 && at(corner, i) < index(a.size[i]);
      return inside;
    }
    index at(int corner, int i) const { return low[i] + (corner >> i & 1); }

    // Of a corner that it has, in an image whose strides are those of a `Point`.
    template <class Steps>
    index offset(int corner, const Steps& stride) const {
      index sum = 0;
#pragma unroll
      for (int i = 0; i < AXES; ++i) sum += at(corner, i) * stride[AXES - i];
      return sum;
    }

    // Or its derivative by the coordinate `along`.
    Real weight(int corner, int along = -1) const {
      Real product = 1;
#pragma unroll
      for (int i = 0; i < AXES; ++i) {
        const bool high = corner >> i & 1;
        product *= i == along ? (high ? slope[i] : -slope[i]) : high ? share[i] : 1 - share[i];
      }
      return product;
    }
  };

  // LANES neighbouring channels, of which `left` may exist.
  struct Channels {
    Real value[LANES] = {};

    Channels() = default;
    Channels(const T* first, index step, index left) {
      if constexpr (PACKED) {
        const auto pack = load<LANES>(first);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) value[lane] = widen(pack[lane]);
      } else {
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
          if (lane < left) value[lane] = widen(first[lane * step]);
        }
      }
    }
  };

  // Those from `c` on, at each corner of a cell in the input. Outside the image they are zeros.
  struct Corners {
    Channels at[CORNERS];

    template <class Given>  // A template, since only some kernels have an input of T.
    Corners(const Given& a, const Cell& cell, const Point& point, index c) {
      const T* const first = a.x + point.at[0] * a.x_stride[0] + c * index(a.x_step);
#pragma unroll
      for (int k = 0; k < CORNERS; ++k) {
        if (cell.has(a, k))
          at[k] = {first + cell.offset(k, a.x_stride), index(a.x_step), index(a.channels) - c};
      }
    }
  };

  // A TEAM of threads takes one point, and so do the blocks along y. They share out its channels.
  struct Work {
    index number = (index(blockIdx.x) * THREADS + threadIdx.x) / TEAM;
    index first_channel = (blockIdx.y * TEAM + threadIdx.x % TEAM) * LANES;
    index channel_step = gridDim.y * TEAM * LANES;
  };
)cuda";

inline constexpr const char* grid_sample_source = R"cuda(
  void kernel(const Arguments& a) {
    const Work work;
    if (work.number >= index(a.count)) return;
    const Point point(work.number, a.extent);
    const Cell cell(a, point);
    for (index c = work.first_channel; c < index(a.channels); c += work.channel_step) {
      const index left = a.channels - c;
      const Corners corners(a, cell, point, c);
      Pack<T, LANES> results;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        Real sum = 0;
#pragma unroll
        for (int k = 0; k < CORNERS; ++k)
          sum += (cell.has(a, k) ? cell.weight(k) : 0) * corners.at[k].value[lane];
        results.lane[lane] = narrow<T>(sum);
      }
      T* const y = a.y + point.offset(a.y_stride) + c * index(a.y_step);
      if constexpr (PACKED) {
        store(y, results);
      } else {
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
          if (lane < left) y[lane * index(a.y_step)] = results[lane];
        }
      }
    }
  }
)cuda";

/// Adds to `x`, which holds `Sum`s.
inline constexpr const char* grid_scatter_source = R"cuda(
  void kernel(const Arguments& a) {
    const Work work;
    if (work.number >= index(a.count)) return;
    const Point point(work.number, a.extent);
    const Cell cell(a, point);
    Sum* const image = a.x + point.at[0] * a.x_stride[0];
    for (index c = work.first_channel; c < index(a.channels); c += work.channel_step) {
      const index left = a.channels - c;
      const Channels dy(a.y + point.offset(a.y_stride) + c * index(a.y_step), a.y_step, left);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
#pragma unroll
        for (int k = 0; k < CORNERS; ++k) {
          if (lane < left && cell.has(a, k)) {
            atomicAdd(image + cell.offset(k, a.x_stride) + (c + lane) * index(a.x_step),
                      Sum(cell.weight(k) * dy.value[lane]));
          }
        }
      }
    }
  }
)cuda";

/// The same gradient in a fixed order. A warp takes LANES channels of 32 pixels, and looks through
/// all the points of their image, 32 at a time, for those that are near.
inline constexpr const char* grid_gather_source = R"cuda(
  void kernel(const Arguments& a) {
    const index warp = (index(blockIdx.x) * THREADS + threadIdx.x) / 32;
    if (warp >= index(a.warps)) return;
    const Position<3> part(warp, a.part);
    const index image = part.at[0], c = part.at[1] * LANES, left = a.channels - c;
    const index first = part.at[2] * 32, own = first + threadIdx.x % 32, points = a.points;
    double sums[LANES] = {};
    for (index start = 0; start < points; start += 32) {
      const index mine = start + threadIdx.x % 32;
      const Point point(image * points + min(mine, points - 1), a.extent);
      const Cell cell(a, point);
#pragma unroll
      for (int k = 0; k < CORNERS; ++k) {
        const index pixel = mine < points && cell.has(a, k) ? cell.offset(k, a.packed_stride) : -1;
        for (unsigned near = __ballot_sync(~0u, pixel >= first && pixel < first + 32); near != 0;
             near &= near - 1) {
          const int from = __ffs(near) - 1;
          const Real weight = __shfl_sync(~0u, cell.weight(k), from);
          const index offset = __shfl_sync(~0u, point.offset(a.y_stride), from);
          if (__shfl_sync(~0u, pixel, from) != own) continue;
          const Channels dy(a.y + offset + c * index(a.y_step), a.y_step, left);
#pragma unroll
          for (int lane = 0; lane < LANES; ++lane) sums[lane] += weight * dy.value[lane];
        }
      }
    }
    if (own >= index(a.pixels)) return;
    T* const dx = a.x + Point(image * index(a.pixels) + own, a.image_extent).offset(a.x_stride);
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
      if (lane >= left) break;
      T& result = dx[(c + lane) * index(a.x_step)];
      result = narrow<T>(ACCUMULATES ? sums[lane] + widen(result) : sums[lane]);
    }
  }
)cuda";

inline constexpr const char* grid_gradient_source = R"cuda(
  void kernel(const Arguments& a) {
    const Work work;
    const Point point(min(work.number, index(a.count) - 1), a.extent);  // All take part in
                                                                        // shuffles.
    const Cell cell(a, point);
    Real products[CORNERS] = {};
    for (index c = work.first_channel; c < index(a.channels); c += work.channel_step) {
      const index left = a.channels - c;
      const Channels dy(a.y + point.offset(a.y_stride) + c * index(a.y_step), a.y_step, left);
      const Corners corners(a, cell, point, c);
#pragma unroll
      for (int i = 0; i < CORNERS * LANES; ++i)
        products[i / LANES] += corners.at[i / LANES].value[i % LANES] * dy.value[i % LANES];
    }
#pragma unroll
    for (int i = 0; i < AXES; ++i) {
      Real sum = 0;
#pragma unroll
      for (int k = 0; k < CORNERS; ++k) sum += cell.has(a, k) ? cell.weight(k, i) * products[k] : 0;
#pragma unroll
      for (int lanes = TEAM / 2; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
      if (work.first_channel > 0 || work.number >= index(a.count)) continue;
      T& result = a.d_grid[point.offset(a.d_grid_stride) + i * index(a.d_grid_step)];
      result = narrow<T>(ACCUMULATES ? sum + widen(result) : sum);
    }
  }
)cuda";

}  // namespace safednn::detail
