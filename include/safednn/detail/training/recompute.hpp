#pragma once

// A batch norm's backward call keeps its input. From that, one pass over memory gives its activated
// result again, so a large one need not be kept too.

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"

namespace safednn::detail {

/// Smaller ones would save little memory for their launch.
inline constexpr std::size_t least_recomputed_bytes = 32 << 20;

/// Appends a copy of the node `id`, which has one result, and returns the copy's.
inline ValueId add_again(GraphNodes& graph, NodeId id) {
  Node again = graph.nodes[id];
  const Value first = graph[again.results[0].value];
  const ValueId result = again.results[0].value =
      graph.add({first.type, first.layout, first.source, "", first.where});
  graph.add(std::move(again));
  return result;
}

/// The `applications` are the results of batch norms that have their statistics from another node.
inline void recompute_activations(GraphNodes& graph, const std::vector<ValueId>& applications) {
  const NodeId end = graph.nodes.size();
  std::vector<std::vector<NodeId>> readers(graph.values.size());
  for (NodeId id = 0; id < end; ++id) {
    for (const Edge& edge : graph.nodes[id].operands) readers[edge.value].push_back(id);
  }
  std::vector<NodeId> places;
  for (const ValueId normalized : applications) {
    if (readers[normalized].size() != 1 ||
        span_bytes(graph[normalized].type, graph[normalized].layout) < least_recomputed_bytes)
      continue;
    const NodeId activation = readers[normalized][0];
    if (!graph.nodes[activation].pointwise || !graph.nodes[activation].pointwise->activation)
      continue;
    const ValueId kept = graph.nodes[activation].results[0].value;
    const auto in_backward = [&](NodeId id) { return graph.nodes[id].call >= Call::backward; };
    const auto first = std::find_if(readers[kept].begin(), readers[kept].end(), in_backward);
    if (first == readers[kept].end() || graph[kept].is_output) continue;

    const ValueId sums = add_again(graph, graph[normalized].as<Result>()->node);
    const ValueId again = add_again(graph, activation);
    graph.nodes.back().operands[0].value = sums;
    places.insert(places.end(), 2, *first);
    for (auto reader = first; reader != readers[kept].end(); ++reader) {
      for (Edge& edge : graph.nodes[*reader].operands)
        edge.value = edge.value == kept ? again : edge.value;
    }
  }
  graph.move_nodes(end, places);
}

}  // namespace safednn::detail
