#pragma once

#include <memory>
#include <utility>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/ops/linear.hpp"
#include "safednn/ops/matmul/spec.hpp"

namespace safednn::detail {

/// Makes the product `id` a linear layer, if its right side is a single matrix. That can take in
/// what follows it.
inline void matmul_as_linear(GraphNodes& graph, NodeId id) {
  Node& node = graph.nodes[id];
  if (node.as<MatmulArguments>() == nullptr) return;
  const Layout right = graph[node.operands[1].value].layout;
  if (right.rank() != 2 || right.shape().empty()) return;
  LinearArguments layer;
  layer.output = graph[node.results[0].value].layout;
  const DataType type = node.definition->type();
  std::unique_ptr<Definition> linear = DefinitionOf<LinearArguments, LinearSpec>::make(type, layer);
  linear->bind(GivenOperands(
      {{"", type, graph[node.operands[0].value].layout}, {"", type, right.transposed()}}));
  node.label = linear->name();
  node.definition = std::move(linear);
  node.operands = {{"x", node.operands[0].value},
                   {"w", graph.add_alias(node.operands[1].value, right.transposed())}};
}

}  // namespace safednn::detail
