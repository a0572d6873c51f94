#pragma once

#include <cstddef>
#include <cstdint>

#include "safednn/kernels/reduce.hpp"
#include "safednn/planning/problem.hpp"

namespace safednn::detail {

/// Reduces `x`, which is not empty, over the axes on which `y` has extent 1: in parts, if that
/// fills the GPU better and there is room for them.
inline void write_reduction(Route& route, const Reduction& reduction, const TensorRef& x,
                            const TensorRef& y) {
  const Reduce whole(x, y.shape());
  const std::int64_t parts = whole.useful_parts(y);
  const DataType wide = accumulator_of(x.type);
  const std::size_t bytes = static_cast<std::size_t>(parts) * span_bytes(wide, y.shape());
  if (parts == 1 || bytes + 2 * allocation_alignment > route.room()) {
    return route.add(kernel_step("reduce", whole.call(reduction, y)));
  }
  const TensorRef partial = route.scratch(wide, y.shape().with(whole.part_axis(), parts));
  route.add(kernel_step("reduce in parts", whole.call({reduction.maximum}, partial, parts)));
  route.add(kernel_step("combine them", Reduce(partial, y.shape()).call(reduction, y)));
}

inline void add_reduction_route(Problem& problem, const Reduction& reduction, const TensorRef& x,
                                const TensorRef& y) {
  problem.route("reduction", [=](Route& route) { write_reduction(route, reduction, x, y); });
}

}  // namespace safednn::detail
