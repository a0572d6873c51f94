#pragma once

#include <utility>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/scatter_routes.hpp"
#include "safednn/ops/common/sort_steps.hpp"
#include "safednn/ops/top_k.hpp"
#include "safednn/ops/top_k/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const TopKSpec& spec, CallList& calls) {
  const auto declare_top_indices = [&](CallDefinition& call, Access access) {
    return call.operand({"indices", access, DataType::int64, spec.indices(), 1, "indices"});
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  const TensorRef indices = declare_top_indices(forward, Access::write);
  if (y.shape().empty()) {
    add_empty_route(forward, y);
  } else {
    const SortKernels kernels(x, y, indices, spec.axis(), spec.takes_smallest());
    forward.route("sorted", [=](Route& route) { add_sort_steps(route, kernels); });
    if (kernels.length() > SortKernels::tile) {  // Those passes need a workspace.
      forward.last_resort(
          "direct", [=](Route& route) { route.add(kernel_step("count", kernels.count_ranks())); });
    }
  }

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef chosen = declare_top_indices(call, Access::read), dy = declare_dy(call, spec);
    ScatterRoutes::add(call, spec.indexing(), {"a top_k's indices"}, Duplicates::none, chosen, dy,
                       declare_dx(call, spec));
  });
}

SAFEDNN_INLINE HostResults on_host(const TopKSpec& spec, const HostOperands& given) {
  reference::TopKResults<double> top = reference::forward(spec, given[0]);
  HostResults results = only_result(std::move(top.values));
  results.push_back(top.indices.as<double>());
  return results;
}

SAFEDNN_INLINE HostResults training_on_host(const TopKSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0].as<std::int64_t>(), given[1]));
}

}  // namespace safednn::detail
