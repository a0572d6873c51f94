#pragma once

#include <map>

#include "safednn/detail/graph/passes/fold_batch_norm.hpp"
#include "safednn/detail/graph/passes/lay_out_filter.hpp"
#include "safednn/detail/graph/passes/matmul_as_linear.hpp"

namespace safednn::detail {

/// The same function, after every pass. Each value keeps its meaning.
inline GraphNodes prepared(GraphNodes graph) {
  const Usage use = graph.usage();
  std::map<ValueId, ValueId> twins;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (!use.runs[id]) continue;
    matmul_as_linear(graph, id);
    fold_batch_norm(graph, id, use.readers);
    lay_out_filter(graph, id, twins);
  }
  return graph;
}

}  // namespace safednn::detail
