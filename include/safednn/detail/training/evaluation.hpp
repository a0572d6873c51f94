#pragma once

// A graph on a trainer's tensors, without dropout, and with its running statistics left alone.

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/shape_inference.hpp"
#include "safednn/detail/training/parameters.hpp"
#include "safednn/ops/multi_head_attention/spec.hpp"
#include "safednn/ops/normalization/spec.hpp"
#include "safednn/ops/recurrent/spec.hpp"

namespace safednn::detail {

/// One of the tensors that training changes.
struct TrainedTensor {
  AnyView values;
  std::optional<AnyView> gradient{}, rounded{};  ///< Of a parameter.
  bool is_rounded = false;                       ///< Whether the step reads that copy.
};

using TrainedTensors = std::map<std::string, TrainedTensor>;

inline void switch_to_inference(GraphNodes& graph, Node& node) {
  const auto is_generator = [&](const Edge& edge) { return graph[edge.value].is_generator(); };
  std::vector<Edge>& operands = node.operands;
  require(!node.origin ||
              !(node.updates_state || std::any_of(operands.begin(), operands.end(), is_generator)),
          [&] {
            return message("gradients() has tied its ", node.label,
                           " to training. Write the graph for gradients() without dropout, and "
                           "with frozen() batch norms.");
          });
  if (node.as<DropoutArguments>() != nullptr) {
    node = conversion_node(graph, operands[0].value, node.results[0].value, node.where);
    return;
  }
  std::unique_ptr<Definition> definition = node.definition->clone();
  if (auto* const norm = definition->as<NormArguments>()) {
    norm->training = node.updates_state = false;
  } else if (auto* const recurrent = definition->as<RecurrentArguments>()) {
    recurrent->dropout = 0;
  } else if (auto* const scores = definition->as<ScoreArguments>()) {
    scores->dropout = 0;
    if (auto* const layer = definition->as<MultiHeadAttentionArguments>())
      layer->output_dropout = 0;
  } else {
    return;
  }
  operands.erase(std::remove_if(operands.begin(), operands.end(), is_generator), operands.end());
  node.definition = std::move(definition);
}

/// Its parameters and its state from the host become the `tensors` of those names.
inline GraphNodes for_evaluation(GraphNodes graph, const TrainedTensors& tensors,
                                 const Policy& policy) {
  for (Node& node : graph.nodes) switch_to_inference(graph, node);
  lay_out_filters(graph, policy);
  for (Node& node : graph.nodes) {
    if (!rounds_a_parameter(graph, node)) continue;
    Value& copy = graph.values[node.results[0].value];
    const auto known = tensors.find(graph[node.operands[0].value].name);
    const AnyView* const kept =
        known != tensors.end() && known->second.rounded ? &*known->second.rounded : nullptr;
    if (kept == nullptr || kept->type() != copy.type || kept->layout() != copy.layout) continue;
    copy.source = DeviceTensor{kept->read_only(), false};
    node.results.clear();
  }
  const NodeId end = graph.nodes.size();
  for (const auto& [name, id] : graph.names) {
    const Value value = graph[id];
    const auto known = tensors.find(name);
    require(known != tensors.end(), [&] {
      return message("the trainer has no \"", value.name,
                     "\". Give the parameters and the state the names that they have in training.");
    });
    const AnyView& view = known->second.values;
    require(view.type() == value.type && view.shape() == value.shape(), [&] {
      return message('"', value.name, "\" is ", value.type, ' ', value.shape(),
                     ", but the trainer's is ", view.type(), ' ', view.shape(),
                     ". Make them equal.");
    });
    const DeviceTensor tensor{view, /*is_state=*/!value.is_parameter};
    if (view.layout() == value.layout) {
      graph.values[id].source = tensor;
    } else {
      graph.add(
          conversion_node(graph, graph.add({value.type, view.layout(), tensor}), id, value.where));
    }
  }
  graph.move_nodes(end, std::vector<NodeId>(graph.nodes.size() - end, 0));
  return graph;
}

}  // namespace safednn::detail
