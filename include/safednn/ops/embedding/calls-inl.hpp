#pragma once

#include "safednn/detail/kernels/lookup.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/embedding.hpp"
#include "safednn/ops/embedding/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const EmbeddingSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::forward, spec);
  const TensorRef indices =
      call.operand({"indices", Access::read, spec.index_type(), spec.indices(), 1, "indices"});
  const TensorRef table = call.input("table", spec.table(), "table");
  const TensorRef y = call.result("y", spec.output(), "output");
  if (y.shape().empty()) {
    add_empty_route(call, y);
  } else {
    const Indexing rows(Selects::slices, table.shape(), indices.shape(), 0);
    call.route("direct", [=](Route& route) {
      const IndexRule rule{"an embedding's indices", /*wraps=*/false};
      route.add(kernel_step("look up", lookup_kernel("embedding", rows, rule, table, indices, y)));
    });
  }
}

SAFEDNN_INLINE void bind_operands(EmbeddingArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.indices, &arguments.table}, "the indices and the table");
  arguments.index_type = given[0].type;
}

SAFEDNN_INLINE HostResults on_host(const EmbeddingSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1]));
}

}  // namespace safednn::detail
