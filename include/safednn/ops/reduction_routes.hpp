#pragma once

#include <cstdint>

#include "safednn/kernels/reduce.hpp"
#include "safednn/planning/problem.hpp"

namespace safednn::detail {

/// Reduces `x`, which is not empty, over the axes on which `y` has extent 1.
inline void add_reduction_routes(Problem& problem, const Reduction& reduction, const TensorRef& x,
                                 const TensorRef& y) {
  const Reduce whole(x, y.shape());
  if (const std::int64_t parts = whole.useful_parts(y); parts > 1) {
    problem.route("reduction in parts", [=](Route& route) {
      const TensorRef partial =
          route.scratch(accumulator_of(x.type), y.shape().with(whole.part_axis(), parts));
      route.add(kernel_step("reduce the parts", whole.call({reduction.maximum}, partial, parts)));
      route.add(kernel_step("combine them", Reduce(partial, y.shape()).call(reduction, y)));
    });
  }
  problem.route("reduction",
                [=](Route& route) { route.add(kernel_step("reduce", whole.call(reduction, y))); });
}

}  // namespace safednn::detail
