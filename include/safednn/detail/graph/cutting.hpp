#pragma once

// Cutting a graph into pieces: an operation, and the pointwise chain after it.

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"

namespace safednn::detail {

/// Nodes that run as one, in the place of the last. Each of the others has one result, which only
/// later ones read, and so needs no memory. All but the first are pointwise.
using Piece = std::vector<NodeId>;

/// A longer chain would not fit the arguments of one kernel.
inline constexpr std::size_t longest_piece = 16;

/// A choice brings two more tensors, and so counts twice.
inline std::size_t length_of(const GraphNodes& graph, const Piece& piece) {
  std::size_t length = 0;
  for (const NodeId id : piece)
    length += graph.nodes[id].pointwise && graph.nodes[id].operands.size() > 2 ? 2U : 1U;
  return length;
}

/// Whether the result of `piece` need not be stored, if it runs as one with nodes that end in `to`.
inline bool may_lead_to(const GraphNodes& graph, const Piece& piece, const Value& to) {
  const Node& last = graph.nodes[piece.back()];
  if (last.results.size() != 1) return false;

  // A node that reads or updates state keeps its place in the order.
  for (const Edge& edge : last.operands) {
    if (graph[graph.owner(edge.value)].is_state()) return false;
  }
  // After a heavy operation the chain may work in place, and so must keep its type and its layout.
  const Value& from = graph[last.results[0].value];
  if (graph.nodes[piece.front()].pointwise) return to.shape() == from.shape();
  return to.type == from.type && to.layout == from.layout;
}

inline bool may_extend(const GraphNodes& graph, const Piece& piece, const Node& next) {
  return next.pointwise && length_of(graph, piece) < longest_piece &&
         may_lead_to(graph, piece, graph[next.results[0].value]);
}

/// The pointwise nodes of `piece` that read `value`.
inline std::size_t readers_in(const GraphNodes& graph, const Piece& piece, ValueId value) {
  return static_cast<std::size_t>(std::count_if(piece.begin(), piece.end(), [&](NodeId id) {
    const Node& node = graph.nodes[id];
    return node.pointwise && std::any_of(node.operands.begin(), node.operands.end(),
                                         [&](const Edge& edge) { return edge.value == value; });
  }));
}

/// Makes chains into trees: moves into `piece` one of those `ending_at` each node, whose result
/// only it reads. Returns whether there was one.
inline bool take_branch(const GraphNodes& graph, const Usage& use, Piece& piece,
                        std::vector<Piece>& ending_at) {
  const auto is_heavy = [&](const Piece& one) { return !graph.nodes[one.front()].pointwise; };
  for (const NodeId id : piece) {
    for (const Edge& edge : graph.nodes[id].operands) {
      const auto* const result = graph[edge.value].as<Result>();
      if (result == nullptr || readers_in(graph, piece, edge.value) != use.readers[edge.value])
        continue;
      Piece& branch = ending_at[result->node];
      if (branch.empty() || length_of(graph, branch) + length_of(graph, piece) > longest_piece ||
          (is_heavy(branch) && is_heavy(piece)) ||
          !may_lead_to(graph, branch, graph[graph.nodes[piece.back()].results[0].value]))
        continue;
      piece.insert(piece.end(), branch.begin(), branch.end());
      branch.clear();
      std::sort(piece.begin(), piece.end(), [&](NodeId a, NodeId b) {
        return std::pair(graph.nodes[a].pointwise.has_value(), a) <
               std::pair(graph.nodes[b].pointwise.has_value(), b);
      });
      return true;
    }
  }
  return false;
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
  for (NodeId id = graph.nodes.size(); id-- > 0;) {
    while (take_branch(graph, use, ending_at[id], ending_at)) {
    }
  }
  ending_at.erase(std::remove(ending_at.begin(), ending_at.end(), Piece()), ending_at.end());
  return ending_at;
}

}  // namespace safednn::detail
