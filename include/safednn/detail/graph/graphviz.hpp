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

inline std::string graphviz_node(const GraphNode& node) {
  if (const auto* const number = node.as<Number>())
    return message("label=\"", number->value, "\", shape=plaintext");
  const bool is_input = node.as<GraphInput>() != nullptr;
  const bool is_constant = node.operands.empty() && !is_input;
  const std::string label = label_of(node);
  return message("label=\"",
                 graphviz_text(!label.empty() ? label
                               : is_input     ? "input"
                                              : "constant"),
                 "\\n", node.type, ' ', node.layout, '"', is_input ? ", shape=ellipse" : "",
                 is_constant ? ", color=gray, fontcolor=gray40" : "",
                 node.is_output ? ", peripheries=2" : "");
}

/// What the outputs need, with a box around each piece.
inline std::string to_graphviz(const GraphNodes& graph) {
  std::string text = "digraph {\n  node [shape=box];\n";
  const std::vector<std::size_t> readers = graph.count_readers();
  for (NodeId id = 0; id < readers.size(); ++id) {
    if (readers[id] == 0 && graph[id].as<GraphInput>() == nullptr) continue;
    text += message("  n", id, " [", graphviz_node(graph[id]), "];\n");
    for (const Edge& edge : graph[id].operands) {
      text += message("  n", edge.node, " -> n", id, " [label=\"",
                      graph[id].operands.size() > 1 ? edge.name : "", "\"];\n");
    }
  }
  const std::vector<Piece> pieces = cut(graph);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    text += message("  subgraph cluster_", i, " { label=\"piece ", i, "\"; n",
                    join(pieces[i], "; n"), "; }\n");
  }
  return text + "}\n";
}

}  // namespace safednn::detail
