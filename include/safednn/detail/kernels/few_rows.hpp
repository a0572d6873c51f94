#pragma once

// A product of a few rows with a large matrix, without tensor cores. It reads that matrix once,
// which is then all that takes time.

#include <algorithm>
#include <cstdint>

#include "safednn/detail/kernels/convolution.hpp"

namespace safednn::detail {

/// A block has all the rows and COLUMNS results of each. Its threads share out the terms.
inline constexpr const char* few_rows_source = R"cuda(
  constexpr int COLUMNS = 8;

  void kernel(const Arguments& a) {
    const index left = index(blockIdx.x) * COLUMNS;
    float sums[ROWS][COLUMNS] = {};
    for (index term = threadIdx.x * 4; term < index(a.terms); term += THREADS * 4) {
      float4 weights[COLUMNS];
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) {  // They would push the rows out of the L1 cache.
        asm volatile("ld.global.L1::no_allocate.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(weights[c].x), "=f"(weights[c].y), "=f"(weights[c].z),
                       "=f"(weights[c].w)
                     : "l"(a.w + min(left + c, index(a.columns) - 1) * a.w_stride[0] + term));
      }
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        const auto x = load<4>(a.x + min(index(r), index(a.rows) - 1) * a.x_stride[0] + term);
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
          const float4 w = weights[c];
          sums[r][c] = fmaf(x[3], w.w, fmaf(x[2], w.z, fmaf(x[1], w.y, fmaf(x[0], w.x, sums[r][c]))));
        }
      }
    }

    __shared__ float shares[THREADS / 2][ROWS * COLUMNS + 1];
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i) {
      const float own = sums[i / COLUMNS][i % COLUMNS], pair = own + __shfl_xor_sync(~0u, own, 1);
      if (threadIdx.x % 2 == 0) shares[threadIdx.x / 2][i] = pair;
    }
    __syncthreads();
    const index row = threadIdx.x / COLUMNS, column = left + threadIdx.x % COLUMNS;
    if (row >= index(a.rows) || column >= index(a.columns)) return;
    float sum = 0;
#pragma unroll
    for (const auto& share : shares) sum += share[threadIdx.x];
    const Position<5> place({row, column, 0, 0, 0});
    finish(a, place, &sum);
    a.y[place.offset(a.y_stride)] = sum;
  }
)cuda";

/// Whether the kernel takes a product, seen as a convolution of images of one pixel.
inline bool has_few_rows(const ConvolutionPass& product) {
  constexpr std::int64_t most_rows = 8, most_terms = 1 << 22;
  return product.pass == Pass::forward && product.type() == DataType::float32 &&
         product.x.shape()[0] <= most_rows && product.terms() <= most_terms &&
         widest_run(product.x, 1) == 4 && widest_run(product.w, 1) == 4;
}

inline KernelCall few_rows_kernel(const ConvolutionPass& product) {
  const std::int64_t rows = power_of_two_for(product.x.shape()[0], 8);
  const std::int64_t columns = product.w.shape()[0], terms = product.terms();
  const std::int64_t threads =
      std::max<std::int64_t>(64, power_of_two_for(divide_up<std::int64_t>(terms, 16), 256));
  KernelCall call("few_rows", few_rows_source);
  call.define("using Real = float;");
  call.constant("ROWS", rows);
  add_image(call, "x", product.x);
  add_image(call, "w", product.w);
  add_image(call, "y", product.y);
  call.index_argument("rows", product.x.shape()[0]);
  call.index_argument("columns", columns);
  call.index_argument("terms", terms);
  define_finish(call, product.epilogue, product.y);
  call.set_threads(threads);
  call.set_blocks(divide_up<std::int64_t>(columns, 8));
  const double trips = counted(divide_up(terms, 4 * threads));
  call.set_work(100 + counted(rows) * 40 + trips * counted(40 + rows * 40), 2 + trips);
  Effort effort = call.effort();
  effort.resident = counted(512 / threads);
  call.set_effort(effort);
  return call;
}

}  // namespace safednn::detail
