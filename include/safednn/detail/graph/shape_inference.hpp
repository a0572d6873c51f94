#pragma once

// Adding a node: its operands' layouts go into the operation's spec, which checks them and gives
// the results'.

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/ops/conversion.hpp"

namespace safednn::detail {

/// A node that copies one value into another of its shape.
inline Node conversion_node(const GraphNodes& graph, ValueId from, ValueId to,
                            SourceLocation where) {
  const ConversionArguments arguments{graph[to].type, graph[from].layout, graph[to].layout};
  Node node{DefinitionOf<ConversionArguments, ConversionSpec>::make(graph[from].type, arguments),
            "conversion", where};
  node.pointwise = node.definition->as_pointwise();
  node.operands = {{"x", from}};
  node.positional = 1;
  node.results = {{"y", to}};
  return node;
}

/// Adds a node that copies `of` into another type or layout, and returns the copy.
inline ValueId add_conversion(GraphNodes& graph, ValueId of, DataType type, const Layout& layout,
                              SourceLocation where) {
  const ValueId copy = graph.add({type, layout, Result{graph.nodes.size()}, "", where});
  graph.add(conversion_node(graph, of, copy, where));
  return copy;
}

/// Makes `id` an output if it is a result and none yet, and otherwise a copy of it. Returns that.
inline ValueId add_output(GraphNodes& graph, ValueId id, SourceLocation where) {
  if (graph.producer(id) == nullptr || graph[id].is_output)
    id = add_conversion(graph, id, graph[id].type, graph[id].layout.dense(), where);
  graph.values[id].is_output = true;
  graph.outputs.push_back(id);
  return id;
}

/// `id`, which is a parameter or a view of one, in 16 bits. All its readers share one copy.
inline ValueId rounded_parameter(GraphNodes& graph, ValueId id, DataType type,
                                 SourceLocation where) {
  const ValueId owner = graph.owner(id);
  std::optional<ValueId> copy = graph[owner].rounded;
  if (!copy || graph[*copy].type != type)
    copy = add_conversion(graph, owner, type, Layout(graph[owner].layout), where);
  graph.values[owner].rounded = copy;
  if (owner == id) return *copy;
  const ValueId view =
      graph.add_alias(*copy, Layout(graph[id].layout), graph[id].as<Alias>()->offset);
  graph.values[view].is_detached = graph[id].is_detached;
  return view;
}

/// Connects one operation to the values that it is applied to.
class NodeWriter {
 public:
  /// Adds the node, and returns its results. In `given`, those without a name come first.
  static std::vector<ValueId> add(GraphNodes& graph, std::unique_ptr<Definition> definition,
                                  std::vector<Edge> given, SourceLocation where) {
    std::vector<GivenOperands::One> described;
    described.reserve(given.size());
    for (const Edge& edge : given)
      described.push_back({edge.name, graph[edge.value].type, graph[edge.value].layout});
    definition->bind(GivenOperands(std::move(described)));
    const CallDefinition call = first_call_of(*definition);
    return NodeWriter(graph, std::move(definition), std::move(given), where)
        .write(call.parameters());
  }

 private:
  NodeWriter(GraphNodes& graph, std::shared_ptr<const Definition> definition,
             std::vector<Edge> given, SourceLocation where)
      : graph_(graph),
        node_{definition, definition->name(), where, definition->as_pointwise()},
        given_(given.begin(), given.end()) {
    if (node_.pointwise) node_.label = node_.pointwise->label;
    for (const Edge& edge : given) node_.positional += edge.name.empty() ? 1U : 0U;
  }

  std::vector<ValueId> write(const std::vector<Parameter>& parameters) {
    for (const Parameter& parameter : parameters) {
      if (parameter.role == Role::result) continue;
      const bool is_state = parameter.role == Role::state;
      node_.operands.push_back(
          {parameter.name, parameter.is_held
                               ? graph_.add({parameter.type, parameter.layout, Held{is_state},
                                             parameter.name, node_.where})
                               : match(parameter)});
      node_.updates_state = node_.updates_state || (is_state && !parameter.is_held);
    }
    require_all_used();
    require_state_apart(parameters);

    std::vector<ValueId> results;
    for (const Parameter& parameter : parameters) {
      if (parameter.role != Role::result) continue;
      results.push_back(graph_.add(
          {parameter.type, parameter.layout, Result{graph_.nodes.size()}, "", node_.where}));
      node_.results.push_back({parameter.name, results.back()});
    }
    graph_.nodes.push_back(std::move(node_));
    return results;
  }

  /// Takes the operand for `parameter` out of those that were given, and checks it.
  ValueId match(const Parameter& parameter) {
    const std::string_view name = parameter.name;
    const auto edge = std::find_if(given_.begin(), given_.end(), [&](const Edge& one) {
      return one.name.empty() || name == one.name;
    });
    require(edge != given_.end(), [&] {
      return message("it needs sd::", name, ", but has none. Pass {sd::", name,
                     "(symbol)} as the last argument",
                     name == "bias" || name == "scale" ? ", or turn it off on the builder." : ".");
    });
    ValueId id = edge->value;
    given_.erase(edge);
    if (graph_[graph_.owner(id)].is_parameter && is_16_bit_float(parameter.type) &&
        parameter.role != Role::state)
      id = rounded_parameter(graph_, id, parameter.type, node_.where);

    const Value& value = graph_[id];
    require(value.type == parameter.type, [&] {
      return message(name, " holds ", value.type, ", but ", parameter.type,
                     " is expected. Convert it with .to<", parameter.type,
                     ">(), or declare it so.");
    });
    require(value.shape() == parameter.layout.shape(), [&] {
      const bool reshapes =
          value.shape().element_count() == parameter.layout.shape().element_count();
      return message(name, " is ", value.shape(), ", but ", parameter.layout.shape(),
                     " is expected. Give that shape", reshapes ? ", with reshaped()." : ".");
    });
    if (parameter.role == Role::state) check_state(parameter, id);
    require(!parameter.on_host() ||
                (value.as<GraphInput>() != nullptr && value.layout == parameter.layout),
            [&] {
              return message(name,
                             " is read on the host. Make it a packed input() of the graph, and "
                             "give each call a view of host memory for it.");
            });
    if (value.layout == parameter.layout) return id;
    return add_conversion(graph_, id, value.type, parameter.layout, node_.where);
  }

  void check_state(const Parameter& parameter, ValueId id) const {
    require(graph_[graph_.owner(id)].is_state(), [&] {
      return message(parameter.name,
                     " is updated in place, so the graph has to hold it. Declare it with state(), "
                     "and pass that symbol.");
    });
    require(graph_[id].layout == parameter.layout, [&] {
      return message(parameter.name, " is updated in place as ", parameter.layout, ", but it is ",
                     graph_[id].layout, ". Give state() a tensor with that layout.");
    });
  }

  /// An operation must not see what it updates through another of its operands.
  void require_state_apart(const std::vector<Parameter>& parameters) const {
    for (const Parameter& parameter : parameters) {
      if (parameter.role != Role::state || parameter.is_held) continue;
      const ValueId own = *find_edge(node_.operands, parameter.name);
      for (const Edge& other : node_.operands) {
        require(other.name == parameter.name || !graph_.overlap(own, other.value), [&] {
          return message(parameter.name, " is updated in place, but overlaps ", other.name,
                         ". Give each a tensor of its own.");
        });
      }
    }
  }

  void require_all_used() const {
    require(given_.empty(), [&] {
      const std::string& name = given_.front().name;
      if (find_edge(node_.operands, name))
        return message("sd::", name, " is given twice. Give it once.");
      std::vector<std::string> known;
      for (const Edge& edge : node_.operands) known.push_back(edge.name);
      return message("sd::", name, " is no operand of it: it reads ", join(known, ", "),
                     ". Leave it out. To add a tensor, use +; for more results, call apply_all().");
    });
  }

  GraphNodes& graph_;
  Node node_;
  std::deque<Edge> given_;
};

}  // namespace safednn::detail
