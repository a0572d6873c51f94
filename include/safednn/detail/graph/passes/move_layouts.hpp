#pragma once

// Changing the layout of a value after its symbol was made.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/ops/normalization/spec.hpp"

namespace safednn::detail {

/// The node's operation, on the layouts that its operands have now.
inline std::unique_ptr<Definition> bound_again(const GraphNodes& graph, const Node& node) {
  std::vector<GivenOperands::One> given;
  for (const Edge& edge : node.operands)
    given.push_back({given.size() < node.positional ? "" : edge.name, graph[edge.value].type,
                     graph[edge.value].layout});
  std::unique_ptr<Definition> definition = node.definition->clone();
  definition->bind(GivenOperands(std::move(given), /*replace=*/true));
  return definition;
}

/// Tells a node with one result of all its layouts.
inline void follow_layouts(const GraphNodes& graph, Node& node) {
  std::unique_ptr<Definition> definition = bound_again(graph, node);
  *definition->output() = graph[node.results[0].value].layout;
  node.definition = std::move(definition);
}

/// The same `view` of a dense tensor, once that lies as `to` and no longer as `from`. Nothing if no
/// strides can say it.
inline std::optional<Slice> moved_view(const Slice& view, const Layout& from, const Layout& to) {
  const Iteration both(from.shape(), from.axis_order(),
                       {{0, DataType::uint8, from, 1}, {0, DataType::uint8, to, 1}});
  const Integers &before = both.strides[0], &after = both.strides[1];
  Integers last = both.extents, strides = view.layout.strides();
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < last.size(); ++axis) {
    last[axis] = view.offset / before[axis] % both.extents[axis];
    offset += last[axis] * after[axis];
  }
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (view.layout.shape()[i] == 1 || strides[i] == 0) continue;
    std::size_t axis = 0;
    while (before[axis] > strides[i]) ++axis;
    const std::int64_t step = strides[i] / before[axis];
    last[axis] += (view.layout.shape()[i] - 1) * step;
    if (strides[i] % before[axis] != 0 || last[axis] >= both.extents[axis]) return std::nullopt;
    strides[i] = step * after[axis];
  }
  return Slice{Layout::strided(view.layout.shape(), strides), offset};
}

/// The nodes that read or write a value that has moved must then `follow_layouts`.
class LayoutMover {
 public:
  explicit LayoutMover(GraphNodes& graph)
      : graph_(graph),
        is_free_(graph.nodes.size()),
        is_fixed_(graph.values.size()),
        has_moved_(graph.values.size()) {
    const Usage use = graph.usage();
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (!use.runs[id]) continue;
      is_free_[id] = takes_any_layouts(node);
      for (std::size_t i = 0; i < node.operands.size(); ++i) {
        if (!is_free_[id] || (i >= node.positional && node.operands[i].name != "residual"))
          is_fixed_[graph.owner(node.operands[i].value)] = true;
      }
    }
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (graph[id].is_output || graph[id].keeps_layout) is_fixed_[id] = true;
      if (use.readers[id] > 0 && graph.owner(id) != id) aliases_.emplace(graph.owner(id), id);
    }
    // A chain that ends in a fixed layout starts in it too, and so stays one piece.
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
      const Node& node = graph.nodes[id];
      if (!use.runs[id] || !node.pointwise || !is_fixed_[node.results[0].value]) continue;
      for (const Edge& edge : node.operands) {
        if (use.readers[edge.value] == 1 &&
            graph[edge.value].layout == graph[node.results[0].value].layout)
          is_fixed_[edge.value] = true;
      }
    }
  }

  /// Whether the node runs, takes any layouts, and gives any.
  [[nodiscard]] bool is_free(NodeId id) const { return is_free_[id]; }
  [[nodiscard]] bool has_moved(ValueId id) const { return has_moved_[id]; }

  /// Whether `id` now lies as `to`. It stays if it is fixed, or one of its views could not follow.
  bool move(ValueId id, const Layout& to) {
    const Layout from = graph_[id].layout;
    if (from == to) return true;
    if (is_fixed_[id] || !from.is_dense() || from.shape().empty()) return false;
    std::vector<std::pair<ValueId, Slice>> views;
    for (auto [alias, end] = aliases_.equal_range(id); alias != end; ++alias) {
      const Value& value = graph_[alias->second];
      const std::optional<Slice> view =
          moved_view({value.layout, value.as<Alias>()->offset}, from, to);
      if (!view) return false;
      views.emplace_back(alias->second, *view);
    }
    for (const auto& [alias, view] : views) {
      graph_.values[alias].layout = view.layout;
      graph_.values[alias].source = Alias{id, view.offset};
      has_moved_[alias] = true;
    }
    graph_.values[id].layout = to;
    has_moved_[id] = true;
    return true;
  }

 private:
  [[nodiscard]] bool takes_any_layouts(const Node& node) const {
    for (const Edge& edge : node.operands) {
      if (graph_[graph_.owner(edge.value)].is_held()) return false;
    }
    // State stays as it lies. A batch norm's are named operands, which never move.
    return node.results.size() == 1 &&
           (!node.updates_state || node.as<NormArguments>() != nullptr) &&
           node.definition->clone()->output() != nullptr;
  }

  GraphNodes& graph_;
  std::vector<bool> is_free_;               // For each node.
  std::vector<bool> is_fixed_, has_moved_;  // For each value.
  std::multimap<ValueId, ValueId> aliases_;
};

}  // namespace safednn::detail
