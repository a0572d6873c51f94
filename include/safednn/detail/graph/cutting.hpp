#pragma once

// Cutting a graph into pieces: an operation, and the pointwise chain after it.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"

namespace safednn::detail {

/// Nodes of which each is read only by the next, and so needs no memory. All but the first are
/// pointwise.
using Piece = std::vector<NodeId>;

/// A longer chain would not fit the arguments of one kernel.
inline constexpr std::size_t longest_piece = 16;

/// After a heavy operation the chain works in place, and so must keep its type and its layout.
inline bool may_extend(const GraphNodes& graph, const Piece& piece, const GraphNode& next) {
  const GraphNode& last = graph[piece.back()];
  if (!next.is_pointwise() || piece.size() == longest_piece) return false;
  if (graph[piece.front()].is_pointwise()) return next.shape() == last.shape();
  return next.type == last.type && next.layout == last.layout;
}

/// Where an operator could extend either side, it goes to the one that is likelier to take it in.
inline bool is_better_home(const GraphNodes& graph, const Piece& a, const Piece& b) {
  const auto is_product = [&](const Piece& piece) {
    const GraphNode& first = graph[piece.front()];
    return first.as<AppliedConvolution>() != nullptr || first.as<AppliedLinear>() != nullptr;
  };
  return is_product(a) != is_product(b) ? is_product(a) : a.size() < b.size();
}

/// All that the outputs need, in an order in which it can run.
inline std::vector<Piece> cut(const GraphNodes& graph) {
  const std::vector<std::size_t> readers = graph.count_readers();
  std::vector<Piece> ending_at(readers.size());
  for (NodeId id = 0; id < readers.size(); ++id) {
    if (readers[id] == 0 || graph[id].as<Computation>() == nullptr) continue;
    Piece* home = nullptr;
    for (const Edge& edge : graph[id].operands) {
      Piece& piece = ending_at[edge.node];
      if (!piece.empty() && readers[edge.node] == 1 && may_extend(graph, piece, graph[id]) &&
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
