#pragma once

// The elementwise kernel: any expression, over any strides and element types.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"

namespace safednn::detail {

/// Each thread takes ITEMS packs. It loads them all before it stores any, which keeps enough
/// bytes in flight to fill the memory bus. The blocks run backwards, since the end of what the last
/// kernel wrote is still in the cache, and the next one starts at the beginning.
inline constexpr const char* streaming_map_source = R"cuda(
  void kernel(const Arguments& a) {
    const index block = (index(a.count) - 1) / (THREADS * ITEMS) - index(blockIdx.x);
    const index first = block * (THREADS * ITEMS) + threadIdx.x;
    Pack<Out, LANES> results[ITEMS];
    index targets[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      const Position<RANK> at(min(first + item * THREADS, index(a.count) - 1), a.extent);
#define LOAD(x) const auto x = load<x##_LANES>(a.x + at.offset(a.x##_stride));
      INPUTS(LOAD)
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) results[item].lane[lane] = apply(a INPUTS(LANE));
      targets[item] = at.offset(a.y_stride);
    }
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      if (first + item * THREADS < index(a.count)) store(a.y + targets[item], results[item]);
    }
  }
)cuda";

/// One input runs along ROW_AXIS in memory, and the output along the last axis. A tile of that
/// input goes through shared memory, so that both are accessed in runs.
inline constexpr const char* transposing_map_source = R"cuda(
  constexpr int SKEW = sizeof(Staged) < 4 ? 4 / sizeof(Staged) : 1;  // Against bank conflicts.
  using Tile = Staged[COLUMNS][ROWS + SKEW];

  template <bool FROM_TILE, int N, class T>
  Pack<T, N> fetch(const Tile& tile, int row, int column, const T* direct) {
    if constexpr (FROM_TILE) {
      Pack<T, N> pack;
#pragma unroll
      for (int lane = 0; lane < N; ++lane) pack.lane[lane] = tile[column + lane][row];
      return pack;
    } else {
      return load<N>(direct);
    }
  }

  void kernel(const Arguments& a) {
    __shared__ Tile tile;
    Position<RANK> corner(blockIdx.x, a.extent);
    corner.at[ROW_AXIS] *= ROWS;
    corner.at[RANK - 1] *= COLUMNS;
    const int rows = min(index(a.rows) - corner.at[ROW_AXIS], ROWS);
    const int columns = min(index(a.columns) - corner.at[RANK - 1], COLUMNS);
    const unsigned thread = threadIdx.x % THREADS;  // Tells the compiler its range.
    const auto nth_pack = [&](int item, int lanes) { return (item * THREADS + thread) * lanes; };
#define AT(x)                          \
    (a.x + corner.offset(a.x##_stride) + \
     (row * a.x##_stride[ROW_AXIS] + column * a.x##_stride[RANK - 1]))
#define EXPANDED_AT(x) AT(x)

    constexpr int LOADS = (ROWS * COLUMNS / ROW_LANES + THREADS - 1) / THREADS;
    Pack<Staged, ROW_LANES> loaded[LOADS];
#pragma unroll
    for (int item = 0; item < LOADS; ++item) {
      const int row = nth_pack(item, ROW_LANES) % unsigned(ROWS);
      const int column = nth_pack(item, ROW_LANES) / unsigned(ROWS);
      if (row < rows && column < columns) loaded[item] = load<ROW_LANES>(EXPANDED_AT(STAGED));
    }
#pragma unroll
    for (int item = 0; item < LOADS; ++item) {
      const int row = nth_pack(item, ROW_LANES) % unsigned(ROWS);
      const int column = nth_pack(item, ROW_LANES) / unsigned(ROWS);
#pragma unroll
      for (int lane = 0; lane < ROW_LANES; ++lane) {
        const int carry = ROWS % ROW_LANES == 0 ? 0 : (row + lane) / unsigned(ROWS);
        if (column < COLUMNS) tile[column + carry][row + lane - carry * ROWS] = loaded[item][lane];
      }
    }
    __syncthreads();

    constexpr int STORES = (ROWS * COLUMNS / LANES + THREADS - 1) / THREADS;
#pragma unroll
    for (int item = 0; item < STORES; ++item) {
      const int row = nth_pack(item, LANES) / unsigned(COLUMNS);
      const int column = nth_pack(item, LANES) % unsigned(COLUMNS);
      if (row >= rows || column >= columns) continue;
#define FETCH(x) const auto x = fetch<x##_IS_STAGED, x##_LANES>(tile, row, column, AT(x));
      INPUTS(FETCH)
      Pack<Out, LANES> result;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) result.lane[lane] = apply(a INPUTS(LANE));
      store(AT(y), result);
    }
  }
)cuda";

/// Builds the kernel for `y = expression`. The expression is CUDA C++ over `x0`, `x1`..., the
/// inputs broadcast to the shape of `y` and widened to float at least. An input may be `y` itself.
class Map {
 public:
  Map(const TensorRef& y, std::string expression, const std::vector<TensorRef>& inputs)
      : expression_(std::move(expression)),
        tensors_(output_then_inputs(y, inputs)),
        loops_(y.shape(), y.layout.axis_order(), tensors_) {}

  [[nodiscard]] KernelCall call() const {
    for (std::size_t i = 1; i < tensors_.size(); ++i) {
      if (const auto axis = crossing_axis(i)) return transposing(i, *axis);
    }
    return streaming();
  }

 private:
  static std::vector<TensorRef> output_then_inputs(const TensorRef& y,
                                                   const std::vector<TensorRef>& inputs) {
    std::vector<TensorRef> tensors{y};
    for (const TensorRef& input : inputs) tensors.push_back(input.broadcast_to(y.shape()));
    return tensors;
  }

  static std::string name(std::size_t tensor) {
    return tensor == 0 ? "y" : message('x', tensor - 1);
  }

  /// The axis along which `tensor` runs in memory, if it is not the output's.
  [[nodiscard]] std::optional<std::size_t> crossing_axis(std::size_t tensor) const {
    const Integers& strides = loops_.strides[tensor];
    std::size_t fastest = loops_.last();
    for (std::size_t axis = 0; axis < loops_.last(); ++axis) {
      if (strides[axis] > 0 && strides[axis] < strides[fastest]) fastest = axis;
    }
    return fastest == loops_.last() ? std::nullopt : std::optional(fastest);
  }

  [[nodiscard]] bool is_broadcast(std::size_t tensor) const {
    return tensor > 0 && loops_.strides[tensor][loops_.last()] == 0;
  }

  [[nodiscard]] std::int64_t widest_pack_of(std::size_t tensor, std::size_t axis) const {
    return widest_pack(tensors_[tensor], loops_.extents, loops_.strides[tensor], axis);
  }

  /// The widest pack to load a tile of `staged` in. Where the tile takes the row axis whole, and
  /// its columns follow each other in memory, a pack may run on from one into the next.
  [[nodiscard]] std::int64_t staged_lanes(std::size_t staged, std::size_t row_axis,
                                          std::int64_t rows, std::int64_t columns) const {
    const std::size_t last = loops_.last();
    const bool continuous = rows == loops_.extents[row_axis] &&
                            loops_.strides[staged][last] == rows && columns % 4 == 0;
    if (!continuous) return widest_pack_of(staged, row_axis);
    Integers extents = loops_.extents;
    extents[row_axis] *= std::exchange(extents[last], 1);
    return widest_pack(tensors_[staged], extents, loops_.strides[staged], row_axis);
  }

  /// The widest pack along the last axis that suits every tensor but `staged`.
  [[nodiscard]] std::int64_t common_lanes(std::optional<std::size_t> staged) const {
    std::int64_t lanes = 16;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (i != staged && !is_broadcast(i))
        lanes = std::min(lanes, widest_pack_of(i, loops_.last()));
    }
    return lanes;
  }

  /// What both kernels have: the tensors, and the function `apply`.
  [[nodiscard]] KernelCall start(const char* kind, const char* source, const Iteration& loops,
                                 std::int64_t lanes) const {
    KernelCall call(kind, source);
    call.constant("RANK", Integer(loops.extents.size()));
    call.constant("LANES", lanes);
    call.divisors("extent", loops.extents);
    std::string list;
    std::string parameters;
    std::string widened;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      call.tensor(name(i), tensors_[i]);
      call.strides(name(i), loops.strides[i]);
      if (i == 0) continue;
      call.constant(name(i) + "_LANES", is_broadcast(i) ? 1 : lanes);
      list += message(" F(", name(i), ')');
      parameters += message(", ", tensors_[i].type, " stored_", name(i));
      widened += message("const auto ", name(i), " = widen(stored_", name(i), "); ");
    }
    const bool verbatim = expression_ == "x0" && tensors_[1].type == tensors_[0].type;
    call.define(message("using Out = ", tensors_[0].type, ';'));
    call.define(message("#define INPUTS(F)", list, "\n#define LANE(x) , x[lane]"));
    call.define(message("Out apply(const Arguments& a", parameters, ") { ", widened, "return ",
                        verbatim ? "stored_x0" : message("narrow<Out>(", expression_, ')'), "; }"));
    return call;
  }

  [[nodiscard]] KernelCall streaming() const {
    const std::int64_t lanes = common_lanes(std::nullopt);
    const std::int64_t pack_bytes = lanes * Integer(size_of(tensors_[0].type));
    const std::int64_t items = std::clamp<std::int64_t>(32 / pack_bytes, 2, 8);
    Iteration packs = loops_;
    packs.coarsen(loops_.last(), lanes);

    KernelCall call = start("map", streaming_map_source, packs, lanes);
    call.constant("ITEMS", items);
    call.index_argument("count", packs.count());
    call.set_blocks(divide_up(packs.count(), block_threads * items));
    call.set_work(counted(items * (10 * Integer(packs.extents.size()) + 4 * lanes)));
    return call;
  }

  [[nodiscard]] KernelCall transposing(std::size_t staged, std::size_t row_axis) const {
    const std::size_t last = loops_.last();
    // A short, odd side, such as 3 channels or 7x7 pixels, is taken whole, so that no thread idles.
    const auto side = [&](std::size_t axis, std::int64_t limit) {
      const std::int64_t extent = loops_.extents[axis];
      return extent < 64 && extent % 2 == 1 ? extent : power_of_two_for(extent, limit);
    };
    const std::int64_t area =
        std::min<std::int64_t>(8192, 16384 / Integer(size_of(tensors_[staged].type)));
    const std::int64_t columns = side(last, area / power_of_two_for(side(row_axis, 64), 64));
    const std::int64_t rows = side(row_axis, area / power_of_two_for(columns, area));
    Iteration tiles = loops_;  // Counts tiles, but keeps the strides of elements.
    tiles.extents[row_axis] = divide_up(loops_.extents[row_axis], rows);
    tiles.extents[last] = divide_up(loops_.extents[last], columns);

    constexpr std::int64_t most_lanes = 4;  // Wider packs collide in the banks of the tile.
    KernelCall call = start("transposing_map", transposing_map_source, tiles,
                            std::min(most_lanes, common_lanes(staged)));
    call.define(
        message("using Staged = ", tensors_[staged].type, ";\n#define STAGED ", name(staged)));
    for (std::size_t i = 1; i < tensors_.size(); ++i) {
      call.constant(name(i) + "_IS_STAGED", i == staged ? 1 : 0);
    }
    call.constant("ROW_AXIS", Integer(row_axis));
    call.constant("ROW_LANES", std::min(most_lanes, staged_lanes(staged, row_axis, rows, columns)));
    call.constant("ROWS", rows);
    call.constant("COLUMNS", columns);
    call.index_argument("rows", loops_.extents[row_axis]);
    call.index_argument("columns", loops_.extents[last]);
    call.use_shared_memory();
    call.set_blocks(tiles.count());
    call.set_work(60 + 12 * counted(rows * columns) / block_threads, 2);
    return call;
  }

  std::string expression_;
  std::vector<TensorRef> tensors_;
  Iteration loops_;
};

inline KernelCall map_kernel(const TensorRef& y, std::string expression,
                             const std::vector<TensorRef>& inputs) {
  return Map(y, std::move(expression), inputs).call();
}

/// Copies `from` into `to`, changing its layout and its element type on the way.
inline KernelCall copy_kernel(const TensorRef& from, const TensorRef& to) {
  return map_kernel(to, "x0", {from});
}

inline KernelCall zero_kernel(const TensorRef& y) { return map_kernel(y, "0.0f", {}); }

}  // namespace safednn::detail
