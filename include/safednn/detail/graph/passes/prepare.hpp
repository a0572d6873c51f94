#pragma once

#include <cstddef>
#include <vector>

#include "safednn/detail/graph/passes/chain_across_views.hpp"
#include "safednn/detail/graph/passes/fold_batch_norm.hpp"
#include "safednn/detail/graph/passes/fold_constants.hpp"
#include "safednn/detail/graph/passes/fuse_projections.hpp"
#include "safednn/detail/graph/passes/lay_out_weights.hpp"
#include "safednn/detail/graph/passes/matmul_as_linear.hpp"
#include "safednn/detail/graph/passes/write_into_concat.hpp"

namespace safednn::detail {

/// The same function, after the passes that work on its constants. Each value keeps its meaning.
inline GraphNodes with_constants_prepared(GraphNodes graph, const Policy& policy,
                                          ConstantCache& cache) {
  ConstantFolder::fold(graph, cache);
  const Usage use = graph.usage();
  std::vector<Twin> twins;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (!use.runs[id]) continue;
    matmul_as_linear(graph, id);
    fold_batch_norm(graph, id, use.readers, cache);
    lay_out_weights(graph, id, policy, twins);
  }
  return graph;
}

/// After every pass, and ready to be cut. `alignment` is that of the inputs and the outputs.
inline GraphNodes prepared(const GraphNodes& graph, const Policy& policy, std::size_t alignment,
                           ConstantCache& cache) {
  GraphNodes ready = with_constants_prepared(graph, policy, cache);
  LayoutChooser::choose(ready, policy);
  ViewSinker::sink(ready);
  ConcatPlacer::place(ready, policy);
  ProjectionFuser::fuse(ready, policy, alignment);
  return ready;
}

inline GraphNodes prepared(const GraphNodes& graph, const Policy& policy,
                           std::size_t alignment = default_alignment) {
  ConstantCache cache;
  return prepared(graph, policy, alignment, cache);
}

}  // namespace safednn::detail
