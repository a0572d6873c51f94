#pragma once

// A chain ends at a view. But an elementwise node can as well work in the shape of the result that
// was reshaped or permuted for it, and the view then comes after the node.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/passes/move_layouts.hpp"

namespace safednn::detail {

class ViewSinker {
 public:
  /// It needs the layouts as they will be.
  static void sink(GraphNodes& graph) {
    ViewSinker sinker(graph);
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (sinker.may_move_[id]) sinker.move(id);
    }
  }

 private:
  explicit ViewSinker(GraphNodes& graph)
      : graph_(graph), use_(graph.usage()), may_move_(graph.nodes.size()) {
    // An output has to keep its shape, and so the chain before it is left in one piece.
    std::vector<bool> leads_out(graph.values.size());
    for (const ValueId id : graph.outputs) leads_out[id] = true;
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
      const Node& node = graph.nodes[id];
      if (!use_.runs[id] || !node.pointwise) continue;
      may_move_[id] = !leads_out[node.results[0].value] && !graph[node.results[0].value].lies_in;
      for (const Edge& edge : node.operands) {
        if (!may_move_[id] && use_.readers[edge.value] == 1) leads_out[edge.value] = true;
      }
    }
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (graph.owner(id) != id) aliases_.emplace(graph.owner(id), id);
    }
  }

  /// The result that the node would follow, if it sees all of that through a view.
  [[nodiscard]] std::optional<ValueId> viewed_result(const Node& node) const {
    const Layout& own = graph_[node.results[0].value].layout;
    std::optional<std::pair<NodeId, ValueId>> latest;
    for (const Edge& edge : node.operands) {
      const auto* const result = graph_[graph_.owner(edge.value)].as<Result>();
      if (result != nullptr && graph_[edge.value].shape() == own.shape() &&
          (!latest || result->node > latest->first))
        latest = {result->node, edge.value};
    }
    if (!latest || graph_[latest->second].layout != own || !own.is_dense() || own.shape().empty())
      return std::nullopt;
    const ValueId whole = graph_.owner(latest->second);
    const bool has_no_other_reader = whole >= use_.readers.size() || use_.readers[whole] == 1;
    return whole != latest->second && has_no_other_reader && graph_[whole].layout.is_dense() &&
                   graph_[whole].layout.element_count() == own.element_count()
               ? std::optional(whole)
               : std::nullopt;
  }

  /// How `operand` lines up with the same memory, once that is seen as `to` and not as `from`.
  static std::optional<Layout> lined_up(const Layout& operand, const Layout& from,
                                        const Layout& to) {
    const Integers order = to.axis_order();
    const std::optional<Layout> in_order = reshaped(
        operand.broadcast_to(from.shape()).permuted(from.axis_order()), to.permuted(order).shape());
    if (!in_order) return std::nullopt;
    Integers extents = order, strides = order;
    for (std::size_t i = 0; i < order.size(); ++i) {
      const auto axis = static_cast<std::size_t>(order[i]);
      strides[axis] = in_order->strides()[i];
      extents[axis] = strides[axis] == 0 ? 1 : to.shape()[axis];
    }
    return Layout::strided(Shape(extents), strides);
  }

  void move(NodeId id) {
    Node& node = graph_.nodes[id];
    const std::optional<ValueId> whole = viewed_result(node);
    if (!whole) return;
    const ValueId old = node.results[0].value;
    const Layout to = graph_[*whole].layout;
    std::vector<Edge> operands = node.operands;
    for (Edge& edge : operands) {
      if (graph_[edge.value].as<Number>() != nullptr) continue;
      const std::optional<Layout> layout =
          lined_up(graph_[edge.value].layout, graph_[old].layout, to);
      if (!layout) return;
      const ValueId owner = graph_.owner(edge.value);
      edge.value = *layout == graph_[owner].layout && graph_.offset_bytes(edge.value) == 0
                       ? owner
                       : graph_.add_alias(edge.value, *layout);
    }
    node.operands = std::move(operands);
    const ValueId result = node.results[0].value =
        graph_.add({graph_[old].type, to, Result{id}, "", node.where});
    graph_.values[old].source = Alias{result, 0};
    for (auto [alias, end] = aliases_.equal_range(old); alias != end; ++alias)
      std::get<Alias>(graph_.values[alias->second].source).of = result;
    follow_layouts(graph_, node);
  }

  GraphNodes& graph_;
  Usage use_;  // Before any change.
  std::vector<bool> may_move_;
  std::multimap<ValueId, ValueId> aliases_;
};

}  // namespace safednn::detail
