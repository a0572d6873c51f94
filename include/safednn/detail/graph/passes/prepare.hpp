#pragma once

#include <vector>

#include "safednn/detail/graph/passes/fold_batch_norm.hpp"
#include "safednn/detail/graph/passes/fold_constants.hpp"
#include "safednn/detail/graph/passes/lay_out_weights.hpp"
#include "safednn/detail/graph/passes/matmul_as_linear.hpp"

namespace safednn::detail {

/// The same function, after the passes that work on its constants. Each value keeps its meaning.
inline GraphNodes with_constants_prepared(GraphNodes graph, const Policy& policy) {
  ConstantFolder::fold(graph);
  const Usage use = graph.usage();
  std::vector<Twin> twins;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (!use.runs[id]) continue;
    matmul_as_linear(graph, id);
    fold_batch_norm(graph, id, use.readers);
    lay_out_weights(graph, id, policy, twins);
  }
  return graph;
}

/// After every pass, and ready to be cut.
inline GraphNodes prepared(const GraphNodes& graph, const Policy& policy) {
  return LayoutChooser::laid_out(with_constants_prepared(graph, policy), policy);
}

}  // namespace safednn::detail
