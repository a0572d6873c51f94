#pragma once

// The routes on the resampling kernel.

#include <algorithm>
#include <functional>
#include <utility>

#include "safednn/detail/kernels/activation.hpp"
#include "safednn/detail/kernels/selection.hpp"
#include "safednn/ops/common/parameters.hpp"

namespace safednn::detail {

/// The route of one kernel that gathers `result` from `source`. If the call accumulates, the kernel
/// gets a sequel that does so.
inline void add_resampling_route(CallDefinition& call, const TensorRef& source,
                                 const TensorRef& result,
                                 std::function<KernelCall(const Sequel&)> make) {
  if (source.shape().empty() || result.shape().empty()) return add_empty_route(call, result);
  call.route("direct", [result, make = std::move(make), adds = call.accumulates()](Route& route) {
    if (adds) return route.add(kernel_step("gather", make({"x0 + x1", {result}})));
    route.add(kernel_step("gather", result, make));
  });
}

inline void describe_selection(const SelectionSpec& spec, CallList& calls) {
  const Selection& selection = spec.selection();
  const bool takes_nothing = spec.input().shape().empty() ||
                             std::any_of(selection.axes.begin(), selection.axes.end(),
                                         [](const AxisSelection& one) { return one.count == 0; });
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  if (takes_nothing) {
    add_map_route(forward, y, exact_literal(selection.value), {});
  } else {
    add_resampling_route(forward, x, y, [=](const Sequel& sequel) {
      return selection_kernel(selection, x, y, sequel);
    });
  }
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec);
    const TensorRef dx = declare_dx(call, spec);
    if (takes_nothing) return add_empty_route(call, dx);
    add_resampling_route(call, dy, dx, [=](const Sequel& sequel) {
      return selection_gradient_kernel(selection, dy, dx, sequel);
    });
  });
}

}  // namespace safednn::detail
