#pragma once

// A concatenation costs nothing if its operands are written into its result in the first place.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/detail/graph/cutting.hpp"
#include "safednn/detail/graph/passes/choose_layouts.hpp"
#include "safednn/ops/concat/spec.hpp"

namespace safednn::detail {

class ConcatPlacer {
 public:
  /// It needs the layouts as they will be.
  static void place(GraphNodes& graph, const Policy& policy) {
    const auto is_concat = [](const Node& node) { return node.as<ConcatArguments>() != nullptr; };
    if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_concat) || !may_convert(policy))
      return;
    ConcatPlacer placer(graph);
    for (NodeId id = graph.nodes.size(); id-- > 0;) {  // A concat may lie in a later one.
      if (is_concat(graph.nodes[id]) && !placer.ending_at_[id].empty()) placer.place_operands(id);
    }
    for (NodeId id = 0; id < graph.nodes.size(); ++id) placer.follow(id);
  }

 private:
  explicit ConcatPlacer(GraphNodes& graph)
      : graph_(graph), mover_(graph), ending_at_(graph.nodes.size()) {
    for (Piece& piece : cut(graph)) ending_at_[piece.back()] = std::move(piece);
  }

  void place_operands(NodeId id) {
    Node& concat = graph_.nodes[id];
    const ValueId whole = concat.results[0].value;
    const std::size_t axis = axis_of(graph_[whole].shape(), *concat.as<ConcatArguments>()->axis);
    std::vector<bool> in_place;
    std::int64_t start = 0;
    for (const Edge& edge : concat.operands) {
      const std::int64_t end = start + graph_[edge.value].shape()[axis];
      const Slice part = slice_of(graph_[whole].layout, axis, std::exchange(start, end), end);
      const Alias outer = graph_[whole].lies_in.value_or(Alias{whole, 0});
      in_place.push_back(put(edge.value, part.layout, {outer.of, outer.offset + part.offset}));
    }
    std::unique_ptr<Definition> definition = concat.definition->clone();
    definition->as<ConcatArguments>()->in_place = std::move(in_place);
    concat.definition = std::move(definition);
  }

  /// Whether the piece that computes `id` now writes it there.
  bool put(ValueId id, const Layout& layout, const Alias& place) {
    const Value before = graph_[id];
    const auto* const result = before.as<Result>();
    if (result == nullptr || before.lies_in || before.is_output || before.shape().empty())
      return false;
    const Piece& piece = ending_at_[result->node];
    if (piece.empty() || !mover_.is_free(piece.front()) ||
        !keeps_its_speed(before, layout, place.offset) || !mover_.move(id, layout))
      return false;
    // A chain stays with its operation only while they write the same layout.
    for (const NodeId link : piece) {
      const ValueId value = graph_.nodes[link].results[0].value;
      if (graph_[value].layout == before.layout) mover_.move(value, layout);
    }
    graph_.values[id].lies_in = place;
    return true;
  }

  /// Kernels lose more than the copy costs if their axes change order or their rows alignment.
  [[nodiscard]] static bool keeps_its_speed(const Value& value, const Layout& layout,
                                            std::int64_t offset) {
    std::int64_t multiples = offset;
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
      if (layout.shape()[axis] > 1 && layout.strides()[axis] != value.layout.strides()[axis])
        multiples |= layout.strides()[axis];
    }
    return layout.dense() == value.layout &&
           multiples * Integer(size_of(value.type)) % default_alignment == 0;
  }

  void follow(NodeId id) {
    Node& node = graph_.nodes[id];
    const auto has_moved = [&](const Edge& edge) { return mover_.has_moved(edge.value); };
    if (mover_.is_free(id) && (std::any_of(node.operands.begin(), node.operands.end(), has_moved) ||
                               has_moved(node.results[0])))
      follow_layouts(graph_, node);
  }

  GraphNodes& graph_;
  LayoutMover mover_;
  std::vector<Piece> ending_at_;
};

}  // namespace safednn::detail
