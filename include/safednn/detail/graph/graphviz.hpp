#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/graph/cutting.hpp"

namespace safednn::detail {

/// `text` for the inside of a quoted label, where it shows as it is.
inline std::string graphviz_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      escaped += {'\\', c};
    } else if (c == '\n') {
      escaped += "\\n";
    } else if (c == '&') {
      escaped += "&amp;";
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

inline std::string graphviz_value(const GraphNodes& graph, ValueId id) {
  const Value& value = graph[id];
  if (const auto* const number = value.as<Number>())
    return message("label=\"", number->value, "\", shape=plaintext");
  const Node* const producer = graph.producer(id);
  const bool is_input = value.as<GraphInput>() != nullptr;
  const bool is_view = value.as<Alias>() != nullptr;
  const bool is_kept = producer == nullptr && !is_input && !is_view;
  const char* const kind = is_input           ? "input"
                           : is_view          ? "view"
                           : value.is_state() ? "state"
                                              : "constant";
  const std::string label = producer != nullptr  ? producer->label
                            : value.name.empty() ? kind
                                                 : value.name;
  return message("label=\"", graphviz_text(label), "\\n", value.type, ' ', value.layout, '"',
                 is_input ? ", shape=ellipse" : "", is_kept ? ", color=gray, fontcolor=gray40" : "",
                 value.is_output ? ", peripheries=2" : "");
}

/// A node is drawn as its results. One that only updates state has a box of its own.
inline std::vector<std::string> graphviz_boxes(const GraphNodes& graph, NodeId id) {
  std::vector<std::string> boxes;
  for (const Edge& result : graph.nodes[id].results) boxes.push_back(message('n', result.value));
  if (boxes.empty()) boxes.push_back(message("update", id));
  return boxes;
}

/// What runs, with a box around each piece.
inline std::string to_graphviz(const GraphNodes& graph) {
  std::string text = "digraph {\n  node [shape=box];\n";
  const Usage use = graph.usage();
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const auto* const result = graph[id].as<Result>();
    if (result != nullptr ? !use.runs[result->node]
                          : use.readers[id] == 0 && graph[id].as<GraphInput>() == nullptr)
      continue;
    text += message("  n", id, " [", graphviz_value(graph, id), "];\n");
    if (graph.owner(id) != id) text += message("  n", graph.owner(id), " -> n", id, ";\n");
  }
  const std::vector<Piece> pieces = cut(graph);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    std::string members;
    for (const NodeId id : pieces[i]) {
      const Node& node = graph.nodes[id];
      const std::vector<std::string> boxes = graphviz_boxes(graph, id);
      if (node.results.empty()) text += message("  ", boxes[0], " [label=\"", node.label, "\"];\n");
      const std::string target = boxes.size() == 1 ? boxes[0] : "{" + join(boxes, " ") + "}";
      for (const Edge& edge : node.operands) {
        text += message("  n", edge.value, " -> ", target, " [label=\"",
                        node.operands.size() > 1 ? edge.name : "", "\"];\n");
      }
      members += join(boxes, "; ") + "; ";
    }
    text += message("  subgraph cluster_", i, " { label=\"piece ", i, "\"; ", members, "}\n");
  }
  return text + "}\n";
}

}  // namespace safednn::detail
