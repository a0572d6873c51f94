#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/row_reduction.hpp"
#include "safednn/ops/affine_grid/spec.hpp"

namespace safednn::detail {

/// A thread computes one point.
inline constexpr const char* affine_grid_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    const Position<AXES + 1> point(i, a.extent);
    const T* const theta = a.theta + point.at[0] * a.theta_stride[0];
    Real sums[AXES] = {};
#pragma unroll
    for (int column = 0; column <= AXES; ++column) {
      const int axis = AXES - column;  // x comes first.
      const Real factor = column == AXES
                              ? 1
                              : Real(2 * point.at[axis] + 1 - index(a.extent[axis].value)) /
                                    Real(index(a.divisor[axis]));
#pragma unroll
      for (int row = 0; row < AXES; ++row)
        sums[row] += factor * widen(theta[row * a.theta_stride[1] + column * a.theta_stride[2]]);
    }
#pragma unroll
    for (int row = 0; row < AXES; ++row)
      a.grid[point.offset(a.point_stride) + row * index(a.coordinate_step)] = narrow<T>(sums[row]);
  }
)cuda";

inline KernelCall affine_grid_kernel(const AffineGridSpec& spec, const TensorRef& theta,
                                     const TensorRef& grid) {
  const std::size_t axes = spec.size().size();
  Integers extents, strides, divisors;
  for (std::size_t axis = 0; axis <= axes; ++axis) {
    extents.push_back(grid.shape()[axis]);
    strides.push_back(grid.layout.strides()[axis]);
    divisors.push_back(axis == 0 ? 1 : spec.divisor(axis - 1));
  }
  const std::int64_t count = Shape(extents).element_count();
  KernelCall call("affine_grid", affine_grid_source);
  call.define(
      message("using T = ", spec.type(), ";\nusing Real = ", accumulator_of(spec.type()), ';'));
  call.constant("AXES", Integer(axes));
  call.strided("theta", theta);
  call.tensor("grid", grid);
  call.strides("point", strides);
  call.index_argument("coordinate_step", grid.layout.strides()[axes + 1]);
  call.divisors("extent", extents);
  call.index_arguments("divisor", divisors);
  call.index_argument("count", count);
  call.set_blocks(divide_up(count, block_threads));
  return call;
}

/// A row has one coordinate of all the points of an image, and gives a row of its matrix.
inline RowReduction affine_grid_gradient(const AffineGridSpec& spec, const TensorRef& d_grid,
                                         const TensorRef& d_theta, bool accumulates) {
  const Integers& size = spec.size();
  const std::size_t axes = size.size();
  Shape rows = d_grid.shape();
  for (std::size_t axis = 1; axis <= axes; ++axis) rows = rows.with(axis, 1);
  RowReduction reduction(d_grid.shape(), rows);
  reduction.input("d", d_grid).index_terms();
  std::int64_t period = 1;
  for (std::size_t column = 0; column <= axes; ++column) {
    std::string term = "d";
    if (column < axes) {
      const std::size_t axis = axes - 1 - column;
      term += message(" * (Real(2 * (i / ", period, " % ", size[axis], ") + 1 - ", size[axis],
                      ") / Real(", spec.divisor(axis), "))");
      period *= size[axis];
    }
    TensorRef result = d_theta.narrowed(2, Integer(column), 1);
    result = result.as(result.layout.permuted({0, 2, 1}));
    while (result.layout.rank() < rows.rank()) result = result.as(result.layout.unsqueezed(1));
    const std::string name = message("column", column);
    reduction.total(name, totals::sum, term).result(result, name + ".value", accumulates);
  }
  return reduction;
}

}  // namespace safednn::detail
