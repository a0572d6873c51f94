#pragma once

// Cutting a graph into pieces: an operation, and the pointwise chain after it.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"

namespace safednn::detail {

/// Nodes that run as one, in the place of the last. Each of the others has one result, which only
/// the next reads, and so needs no memory. All but the first are pointwise.
using Piece = std::vector<NodeId>;

/// A longer chain would not fit the arguments of one kernel.
inline constexpr std::size_t longest_piece = 16;

inline bool may_extend(const GraphNodes& graph, const Piece& piece, const Node& next) {
  const Node& last = graph.nodes[piece.back()];
  if (!next.pointwise || piece.size() == longest_piece || last.results.size() != 1) return false;

  // A node that reads or updates state keeps its place in the order.
  for (const Edge& edge : last.operands) {
    if (graph[graph.owner(edge.value)].is_state()) return false;
  }
  // After a heavy operation the chain works in place, and so must keep its type and its layout.
  const Value& from = graph[last.results[0].value];
  const Value& to = graph[next.results[0].value];
  if (graph.nodes[piece.front()].pointwise) return to.shape() == from.shape();
  return to.type == from.type && to.layout == from.layout;
}

/// Where an operator could extend either side, it goes to the one that is likelier to take it in.
inline bool is_better_home(const GraphNodes& graph, const Piece& a, const Piece& b) {
  const auto absorbs = [&](const Piece& piece) {
    return graph.nodes[piece.front()].as<FusionArguments>() != nullptr;
  };
  return absorbs(a) != absorbs(b) ? absorbs(a) : a.size() < b.size();
}

/// All the nodes that run, in an order in which they can.
inline std::vector<Piece> cut(const GraphNodes& graph) {
  const Usage use = graph.usage();
  std::vector<Piece> ending_at(graph.nodes.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (!use.runs[id]) continue;
    Piece* home = nullptr;
    for (const Edge& edge : graph.nodes[id].operands) {
      const auto* const result = graph[edge.value].as<Result>();
      if (result == nullptr || use.readers[edge.value] != 1) continue;
      Piece& piece = ending_at[result->node];
      if (may_extend(graph, piece, graph.nodes[id]) &&
          (home == nullptr || is_better_home(graph, piece, *home)))
        home = &piece;
    }
    if (home != nullptr) home->swap(ending_at[id]);
    ending_at[id].push_back(id);
  }
  ending_at.erase(std::remove(ending_at.begin(), ending_at.end(), Piece()), ending_at.end());
  return ending_at;
}

}  // namespace safednn::detail
