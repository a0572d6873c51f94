#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"

namespace safednn::detail {

inline constexpr const char* embedding_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    const Position<RANK> at(i, a.extent);
    const int64_t row = a.indices[at.offset(a.indices_stride)];
    Pack<T, LANES> values;
    for (T& value : values.lane) value = narrow<T>(__int_as_float(0x7fffffff));
    if (in_range(a, "an embedding's indices", row, 0, a.rows - 1))
      values = load<LANES>(a.table + row * a.pitch + at.offset(a.table_stride));
    store(a.y + at.offset(a.y_stride), values);
  }
)cuda";

/// Copies the rows of `table` that `indices` name into `y`.
inline KernelCall embedding_kernel(const TensorRef& indices, const TensorRef& table,
                                   const TensorRef& y) {
  const Shape& all = y.shape();
  const std::int64_t rows = table.shape()[0];
  TensorRef row =
      table.as(Layout::strided({table.shape()[1]}, {table.layout.strides()[1]})).broadcast_to(all);
  if (rows > 1) row.alignment = table.narrowed(0, 1, 1).alignment;
  const TensorRef spread = indices.as(indices.layout.unsqueezed(all.rank() - 1)).broadcast_to(all);

  Iteration loops(all, y.layout.axis_order(), {y, row, spread});
  const std::size_t last = loops.last();
  const std::int64_t lanes = std::min(widest_pack(y, loops.extents, loops.strides[0], last),
                                      widest_pack(row, loops.extents, loops.strides[1], last));
  loops.coarsen(last, lanes);

  KernelCall call("embedding", embedding_source);
  call.define(message("using T = ", y.type, ';'));
  call.constant("RANK", Integer(loops.extents.size()));
  call.constant("LANES", lanes);
  call.divisors("extent", loops.extents);
  call.tensor("y", y);
  call.strides("y", loops.strides[0]);
  call.tensor("table", row);
  call.strides("table", loops.strides[1]);
  call.tensor("indices", spread);
  call.strides("indices", loops.strides[2]);
  call.checks_values();
  call.int64_argument("rows", rows);
  call.int64_argument("pitch", table.layout.strides()[0]);
  call.index_argument("count", loops.count());
  call.set_blocks(divide_up(loops.count(), block_threads));
  return call;
}

}  // namespace safednn::detail
