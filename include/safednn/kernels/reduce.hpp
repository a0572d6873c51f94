#pragma once

// The kernel that sums, or takes the maximum, over any axes. The order of its sums depends only on
// the problem, so it is deterministic.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "safednn/kernels/iteration.hpp"
#include "safednn/kernels/kernel_call.hpp"

namespace safednn::detail {

/// A block has OUTPUTS teams of WORKERS threads. Neighbouring threads read neighbouring memory:
/// they are in different teams if the input's fastest axis is kept, and in one if it is reduced.
inline constexpr const char* reduce_source = R"cuda(
using Real = decltype(widen(In()));
constexpr int OUTPUTS = THREADS / WORKERS;
constexpr int RESULTS = KEEPS_FASTEST ? LANES : 1;

Real combine(Real a, Real b) { return MAXIMUM ? (b > a || b != b ? b : a) : a + b; }

void kernel(const Arguments& a) {
  const int worker = KEEPS_FASTEST ? threadIdx.x / OUTPUTS : threadIdx.x % WORKERS;
  const int team = KEEPS_FASTEST ? threadIdx.x % OUTPUTS : threadIdx.x / WORKERS;
  const index output = index(blockIdx.x) * OUTPUTS + team;
  const Position<KEPT_RANK> at(min(output, index(a.outputs) - 1), a.kept);
  const In* const x = a.x + at.offset(a.x_stride);

  Real total[RESULTS];
#pragma unroll
  for (int i = 0; i < RESULTS; ++i) total[i] = MAXIMUM ? __int_as_float(0xff800000) : 0;
  const index begin = blockIdx.y * index(a.terms_per_part);
  const index end = min(begin + index(a.terms_per_part), index(a.terms));
#pragma unroll 4
  for (index term = begin + worker; term < end; term += WORKERS) {
    const auto pack = load<LANES>(x + Position<REDUCED_RANK>(term, a.reduced).offset(a.term_stride));
#pragma unroll
    for (int i = 0; i < LANES; ++i) total[i % RESULTS] = combine(total[i % RESULTS], widen(pack[i]));
  }

  __shared__ Real totals[RESULTS][THREADS];
  for (int rest = WORKERS / 2; rest > 0; rest /= 2) {
#pragma unroll
    for (int i = 0; i < RESULTS; ++i) {
      if (worker >= rest && worker < 2 * rest) totals[i][threadIdx.x] = total[i];
    }
    __syncthreads();
    const int partner = threadIdx.x + rest * (KEEPS_FASTEST ? OUTPUTS : 1);
#pragma unroll
    for (int i = 0; i < RESULTS; ++i) {
      if (worker < rest) total[i] = combine(total[i], totals[i][partner]);
    }
  }

  if (worker != 0 || output >= index(a.outputs)) return;
#pragma unroll
  for (int i = 0; i < RESULTS; ++i) {
    Out* const y = a.y + at.offset(a.y_stride) + i * index(a.lane_step) + blockIdx.y * index(a.part_step);
    const Real result = total[i] / Real(a.divisor);
    *y = narrow<Out>(a.accumulates ? widen(*y) + result : result);
  }
}
)cuda";

struct Reduction {
  bool maximum = false;  ///< A NaN wins it. Otherwise a sum.
  double divisor = 1;
  bool accumulates = false;
};

/// Builds the kernel that reduces `x` over the axes on which `result` has extent 1.
class Reduce {
 public:
  Reduce(const TensorRef& x, const Shape& result) : x_(x) {
    const Integers order = x.layout.axis_order();
    for (const std::int64_t entry : order) {
      const auto axis = static_cast<std::size_t>(entry);
      if (x.shape()[axis] == 1) continue;
      (result[axis] == 1 ? reduced_ : kept_).push_back(entry);
      if (x.layout.strides()[axis] > 0) keeps_fastest_ = result[axis] > 1;
    }
  }

  /// The axis along which a result in several parts holds them.
  [[nodiscard]] std::size_t part_axis() const { return static_cast<std::size_t>(reduced_[0]); }

  /// How many parts to cut each reduction into, so that few outputs still fill a GPU.
  [[nodiscard]] std::int64_t useful_parts(const TensorRef& y) const {
    constexpr std::int64_t enough_blocks = 1024;
    constexpr std::int64_t least_terms = 16;  // For each thread.
    const Grid grid = lay_out(y);
    return std::max<std::int64_t>(1, std::min(enough_blocks / grid.blocks,
                                              grid.terms.count() / (grid.workers * least_terms)));
  }

  /// With several `parts`, `y` has that extent on `part_axis()`.
  [[nodiscard]] KernelCall call(const Reduction& reduction, const TensorRef& y,
                                std::int64_t parts = 1) const {
    const Grid grid = lay_out(y);
    KernelCall call("reduce", reduce_source);
    call.define(message("using In = ", x_.type, ";\nusing Out = ", y.type, ';'));
    call.constant("MAXIMUM", reduction.maximum ? 1 : 0);
    call.constant("KEEPS_FASTEST", keeps_fastest_ ? 1 : 0);
    call.constant("LANES", grid.lanes);
    call.constant("WORKERS", grid.workers);
    call.constant("KEPT_RANK", Integer(grid.outputs.extents.size()));
    call.constant("REDUCED_RANK", Integer(grid.terms.extents.size()));
    call.tensor("x", x_);
    call.tensor("y", y);
    call.divisors("kept", grid.outputs.extents);
    call.divisors("reduced", grid.terms.extents);
    call.strides("x", grid.outputs.strides[0]);
    call.strides("y", grid.outputs.strides[1]);
    call.strides("term", grid.terms.strides[0]);
    call.number("outputs", grid.outputs.count());
    call.number("terms", grid.terms.count());
    call.number("terms_per_part", divide_up(grid.terms.count(), parts));
    call.number("lane_step", grid.outputs.strides[1][grid.outputs.last()] / grid.lanes);
    call.number("part_step", parts > 1 ? y.layout.strides()[part_axis()] : 0);
    call.number("accumulates", reduction.accumulates ? 1 : 0);
    call.real("divisor", reduction.divisor);
    call.set_blocks(grid.blocks, parts);
    return call;
  }

 private:
  struct Grid {
    Iteration outputs;  ///< Both count packs.
    Iteration terms;
    std::int64_t lanes = 1;
    std::int64_t workers = 1;
    std::int64_t blocks = 1;
  };

  [[nodiscard]] Grid lay_out(const TensorRef& y) const {
    Grid grid{{x_.shape(), kept_, {x_, y}}, {x_.shape(), reduced_, {x_}}};
    Iteration& fastest = keeps_fastest_ ? grid.outputs : grid.terms;
    grid.lanes = widest_pack(x_, fastest.extents, fastest.strides[0], fastest.last());
    for (const std::int64_t stride : (keeps_fastest_ ? grid.terms : grid.outputs).strides[0]) {
      while (stride % grid.lanes != 0) grid.lanes /= 2;
    }
    fastest.coarsen(fastest.last(), grid.lanes);

    const std::int64_t wanted =
        power_of_two_for(divide_up<std::int64_t>(grid.terms.count(), 4), block_threads);
    const std::int64_t least_teams =
        keeps_fastest_ ? power_of_two_for(grid.outputs.count(), 32) : 1;
    grid.workers = std::min(wanted, block_threads / least_teams);
    grid.blocks = divide_up(grid.outputs.count(), block_threads / grid.workers);
    return grid;
  }

  TensorRef x_;
  Integers kept_;
  Integers reduced_;
  bool keeps_fastest_ = false;
};

}  // namespace safednn::detail
