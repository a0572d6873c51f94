#pragma once

// The parameters of a graph that is trained or evaluated, and their copies in 16 bits.

#include <cstddef>
#include <vector>

#include "safednn/detail/graph/passes/choose_layouts.hpp"

namespace safednn::detail {

/// Whether `node` only rounds a whole parameter to 16 bits, which the optimiser can do instead.
inline bool rounds_a_parameter(const GraphNodes& graph, const Node& node) {
  if (node.as<ConversionArguments>() == nullptr || node.results.empty()) return false;
  const Value &from = graph[node.operands[0].value], &to = graph[node.results[0].value];
  return from.is_parameter && is_16_bit_float(to.type) && from.layout == to.layout && !to.is_output;
}

/// Puts the channels last in the parameters that only convolutions read, as filters, and want so.
inline void lay_out_filters(GraphNodes& graph, const Policy& policy) {
  const Usage use = graph.usage();
  std::vector<ValueId> parameter_of(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) parameter_of[id] = id;
  std::vector<std::vector<NodeId>> readers(graph.values.size());
  std::vector<bool> is_fixed(graph.values.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto* const convolution = node.as<ConvolutionArguments>();
    const bool wants =
        convolution != nullptr && (wants_channels_last(node, policy) ||
                                   has_channels_innermost(*convolution->input).value_or(false));
    const bool rounds = rounds_a_parameter(graph, node);
    if (rounds) parameter_of[node.results[0].value] = node.operands[0].value;
    for (std::size_t i = 0; use.runs[id] && i < node.operands.size(); ++i) {
      const ValueId own = node.operands[i].value, parameter = parameter_of[graph.owner(own)];
      readers[parameter].push_back(id);
      if (graph.owner(own) != own || !(rounds || (wants && i == 1))) is_fixed[parameter] = true;
    }
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!graph[id].is_parameter || is_fixed[id] || graph[id].shape().rank() < 3) continue;
    const Layout last = Layout::channels_last(graph[id].shape());
    graph.values[id].layout = last;
    for (const NodeId reader : readers[id]) {
      Node& node = graph.nodes[reader];
      if (node.pointwise) graph.values[node.results[0].value].layout = last;
      follow_layouts(graph, node);
    }
  }
}

/// Makes `id`, and the `aliases` that it has, views of `whole`.
inline void move_into(GraphNodes& graph, ValueId id, const std::vector<ValueId>& aliases,
                      const Alias& whole) {
  graph.values[id].source = whole;
  for (const ValueId view : aliases)
    graph.values[view].source = Alias{whole.of, whole.offset + graph[view].as<Alias>()->offset};
}

}  // namespace safednn::detail
