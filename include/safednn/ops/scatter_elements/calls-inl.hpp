#pragma once

#include "safednn/ops/common/scatter_routes.hpp"
#include "safednn/ops/scatter_elements.hpp"
#include "safednn/ops/scatter_elements/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const ScatterElementsSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::forward, spec);
  const TensorRef x = call.input("x", spec.input(), "input");
  const TensorRef indices = declare_indices(call, spec);
  const TensorRef updates = call.input("updates", spec.updates(), "updates");
  ScatterRoutes::add(call, spec.indexing(), {"a scatter's indices"},
                     spec.adds() ? Duplicates::add : Duplicates::last_wins, indices, updates,
                     call.result("y", spec.output(), "output"), x);
}

SAFEDNN_INLINE void bind_operands(ScatterElementsArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.indices, &arguments.updates},
             "the input, the indices and the updates");
  arguments.index_type = given[1].type;
}

SAFEDNN_INLINE HostResults on_host(const ScatterElementsSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1], given[2]));
}

}  // namespace safednn::detail
