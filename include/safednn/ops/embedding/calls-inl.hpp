#pragma once

#include "safednn/detail/kernels/lookup.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/scatter_routes.hpp"
#include "safednn/ops/embedding.hpp"
#include "safednn/ops/embedding/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const EmbeddingSpec& spec, CallList& calls) {
  const Indexing rows(Selects::slices, spec.table().shape(), spec.indices().shape(), 0);
  const IndexRule rule{"an embedding's indices", /*wraps=*/false};
  const auto declare_rows = [&](CallDefinition& call) {
    return call.operand({"indices", Access::read, spec.index_type(), spec.indices(), 1, "indices"});
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef indices = declare_rows(forward);
  const TensorRef table = forward.input("table", spec.table(), "table");
  const TensorRef y = forward.result("y", spec.output(), "output");
  if (y.shape().empty()) {
    add_empty_route(forward, y);
  } else {
    forward.route("direct", [=](Route& route) {
      route.add(kernel_step("look up", y, [=](const Sequel& sequel) {
        return lookup_kernel("embedding", rows, rule, table, indices, y, sequel);
      }));
    });
  }

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef chosen = declare_rows(call), dy = declare_dy(call, spec);
    ScatterRoutes::add(call, rows, rule, Duplicates::add, chosen, dy,
                       declare_gradient(call, "d_table", "table", spec.parameter_gradient_type(),
                                        spec.table_gradient()));
  });
}

SAFEDNN_INLINE void bind_operands(EmbeddingArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.indices, &arguments.table}, "the indices and the table");
  arguments.index_type = given[0].type;
}

SAFEDNN_INLINE HostResults on_host(const EmbeddingSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1]));
}

SAFEDNN_INLINE HostResults training_on_host(const EmbeddingSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0], given[1]));
}

}  // namespace safednn::detail
