#pragma once

// The gradients of attention's bias and of its sinks.

#include <algorithm>
#include <cstdint>

#include "safednn/ops/attention/score_kernels.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

inline void write_sum(Route& route, const TensorRef& terms, const TensorRef& result) {
  RowReduction sum(terms.shape(), result.shape());
  write_row_reduction(
      route,
      sum.input("term", terms).total("all", totals::sum, "term").result(result, "all.value"));
}

/// Has `attend` keep the gradient of each score, and sums those that share an element of the bias.
inline void with_bias_gradient(Route& route, AttentionPass pass, AttentionWriter attend) {
  if (!pass.bias_gradient) return attend(route, pass);
  const Shape& all = pass.scores.shape();
  const bool is_shared = pass.bias_gradient->shape() != all;
  pass.score_gradients =
      is_shared ? route.scratch(accumulator_of(pass.q.type), all) : pass.bias_gradient;
  route.add(kernel_step("clear", zero_kernel(*pass.score_gradients)));
  attend(route, pass);
  if (is_shared) write_sum(route, *pass.score_gradients, *pass.bias_gradient);
}

/// A sink is a key whose value is zero. A block sums a share of one head's rows, a warp for each.
inline constexpr const char* sink_gradients_source = R"cuda(
  void compute(const Arguments& a, index, index, index head, index part) {
    constexpr int WARPS = THREADS / 32;
    const index queries = a.queries, step = index(a.extent[2].value) * WARPS;
    double total = 0;
    for (index row = part * WARPS + threadIdx.x / 32; row < index(a.all_rows); row += step) {
      const index outer = row / queries, query = row % queries;
      const Real p = remembered_probability(a, outer, head, query, widen(a.sinks[head]));
      if (p == 0) continue;
      Real product = 0;
      for (index d = threadIdx.x % 32; d < index(a.size); d += 32)
        product += widen(ROW(o, outer, head, query)[d * a.o_stride[3]]) *
                   widen(ROW(d_o, outer, head, query)[d * a.d_o_stride[3]]);
      total -= p * product;
    }
    total = over_row<false>(total);
    if (threadIdx.x == 0) a.sums[head * a.sums_stride[0] + part] = narrow<Sum>(total);
  }
)cuda";

/// `result` is a packed (H).
inline void write_sink_gradients(Route& route, const AttentionPass& pass, const TensorRef& result) {
  const Shape& o = pass.o.shape();
  const std::int64_t rows = o[0] * o[2];
  std::int64_t parts = std::clamp<std::int64_t>(
      rows / 64, 1, divide_up(8 * route.platform().capacity.multiprocessors, o[1]));
  if (static_cast<std::size_t>(parts * o[1]) * sizeof(double) + 2 * allocation_alignment >
      route.room())
    parts = 1;
  const TensorRef sums =
      parts == 1 ? result.as({o[1], 1}) : route.scratch(accumulator_of(result.type), {o[1], parts});
  KernelCall call =
      scores_kernel("sink_gradients", sink_gradients_source, pass, {1, o[1], parts}, block_threads);
  call.define(message("using Sum = ", sums.type, ';'));
  call.strided("o", pass.o);
  call.strided("d_o", pass.gradients->d_o);
  call.strided("sums", sums);
  call.index_argument("all_rows", rows);
  call.index_argument("size", o[3]);
  route.add(kernel_step("the sinks' gradient", call));
  if (parts > 1) write_sum(route, sums, result.as({o[1], 1}));
}

}  // namespace safednn::detail
