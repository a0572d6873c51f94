#pragma once

// Cutting a graph into pieces: an operation, and the pointwise chain after it.

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"

namespace safednn::detail {

/// Nodes that run as one, in the place of the last. Only later ones read the first result of each
/// of the others, which so needs no memory. All but the first are pointwise.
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

/// For each node, the first later one that has to follow it for another reason than its first
/// result: for one of its other results, or for state that either of them updates.
inline std::vector<NodeId> deadlines(const GraphNodes& graph, const Usage& use) {
  const NodeId never = graph.nodes.size();
  const ValueId generators = graph.values.size();  // Several may be one tensor.
  std::vector<NodeId> all(never, never), next_use(generators + 1, never), next_update = next_use;
  for (const Value& part : graph.values) {  // What others are written into has to be stored.
    if (const auto* const whole = part.lies_in ? graph[part.lies_in->of].as<Result>() : nullptr)
      all[whole->node] = whole->node;
  }
  for (NodeId id = never; id-- > 0;) {
    const Node& node = graph.nodes[id];
    if (!use.runs[id]) continue;
    for (std::size_t i = 1; i < node.results.size(); ++i)
      all[id] = std::min(all[id], next_use[node.results[i].value]);
    std::vector<std::pair<ValueId, bool>> touched;
    for (const Edge& edge : node.operands) {
      const Value& owner = graph[graph.owner(edge.value)];
      const bool draws = owner.is_generator();
      const ValueId key = draws ? generators : graph.owner(edge.value);
      const bool updates = draws || (owner.is_state() && node.updates_state);
      all[id] = std::min(all[id], (updates ? next_use : next_update)[key]);
      touched.emplace_back(key, updates);
    }
    for (const auto& [key, updates] : touched) {
      next_use[key] = id;
      if (updates) next_update[key] = id;
    }
  }
  return all;
}

/// Whether the result of `piece` need not be stored, if it runs as one with nodes that end in
/// `end`.
inline bool may_lead_to(const GraphNodes& graph, const std::vector<NodeId>& deadline_of,
                        const Piece& piece, NodeId end) {
  const Node& last = graph.nodes[piece.back()];
  if (std::any_of(piece.begin(), piece.end(), [&](NodeId id) { return deadline_of[id] <= end; }))
    return false;
  const Value& to = graph[graph.nodes[end].results[0].value];

  // After a heavy operation the chain may work in place, and so must keep its type and its layout.
  const Value& from = graph[last.results[0].value];
  if (graph.nodes[piece.front()].pointwise) return to.shape() == from.shape();
  return to.type == from.type && to.layout == from.layout;
}

/// Null unless `id` is the first result of its node.
inline const Result* first_result(const GraphNodes& graph, ValueId id) {
  const auto* const result = graph[id].as<Result>();
  return result != nullptr && graph.nodes[result->node].results[0].value == id ? result : nullptr;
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
inline bool take_branch(const GraphNodes& graph, const Usage& use,
                        const std::vector<NodeId>& deadline_of, Piece& piece,
                        std::vector<Piece>& ending_at) {
  const auto is_heavy = [&](const Piece& one) { return !graph.nodes[one.front()].pointwise; };
  for (const NodeId id : piece) {
    for (const Edge& edge : graph.nodes[id].operands) {
      const Result* const result = first_result(graph, edge.value);
      if (result == nullptr || readers_in(graph, piece, edge.value) != use.readers[edge.value])
        continue;
      Piece& branch = ending_at[result->node];
      if (branch.empty() || length_of(graph, branch) + length_of(graph, piece) > longest_piece ||
          (is_heavy(branch) && is_heavy(piece)) ||
          !may_lead_to(graph, deadline_of, branch, piece.back()))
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
  const std::vector<NodeId> deadline_of = deadlines(graph, use);
  std::vector<Piece> ending_at(graph.nodes.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (!use.runs[id]) continue;
    Piece* home = nullptr;
    for (const Edge& edge : graph.nodes[id].operands) {
      const Result* const result = first_result(graph, edge.value);
      if (result == nullptr || use.readers[edge.value] != 1) continue;
      Piece& piece = ending_at[result->node];
      if (graph.nodes[id].pointwise && !piece.empty() && length_of(graph, piece) < longest_piece &&
          may_lead_to(graph, deadline_of, piece, id) &&
          (home == nullptr || is_better_home(graph, piece, *home)))
        home = &piece;
    }
    if (home != nullptr) home->swap(ending_at[id]);
    ending_at[id].push_back(id);
  }
  for (NodeId id = graph.nodes.size(); id-- > 0;) {
    while (take_branch(graph, use, deadline_of, ending_at[id], ending_at)) {
    }
  }
  ending_at.erase(std::remove(ending_at.begin(), ending_at.end(), Piece()), ending_at.end());
  return ending_at;
}

}  // namespace safednn::detail
