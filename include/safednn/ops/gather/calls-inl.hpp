#pragma once

#include "safednn/detail/kernels/lookup.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/scatter_routes.hpp"
#include "safednn/ops/gather.hpp"
#include "safednn/ops/gather/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const GatherSpec& spec, CallList& calls) {
  const IndexRule rule{"a gather's indices"};
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  const TensorRef indices = declare_indices(forward, spec);
  const TensorRef y = forward.result("y", spec.output(), "output");
  if (y.shape().empty()) {
    add_empty_route(forward, y);
  } else {
    forward.route("direct", [=, indexing = spec.indexing()](Route& route) {
      route.add(kernel_step("gather", y, [=](const Sequel& sequel) {
        return lookup_kernel("gather", indexing, rule, x, indices, y, sequel);
      }));
    });
  }

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef chosen = declare_indices(call, spec), dy = declare_dy(call, spec);
    ScatterRoutes::add(call, spec.indexing(), rule, Duplicates::add, chosen, dy,
                       declare_dx(call, spec));
  });
}

SAFEDNN_INLINE void bind_operands(GatherArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.indices}, "the input and the indices");
  arguments.index_type = given[1].type;
}

SAFEDNN_INLINE HostResults on_host(const GatherSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1]));
}

SAFEDNN_INLINE HostResults training_on_host(const GatherSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0], given[1]));
}

}  // namespace safednn::detail
