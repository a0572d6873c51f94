#pragma once

// The pass for gradients. It walks the nodes backwards, and for each operand that needs a gradient
// adds the call that writes it, whose own operands it connects by their roles.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/training/chosen_call.hpp"
#include "safednn/detail/training/for_training.hpp"

namespace safednn::detail {

inline void require_loss(DataType type, const Shape& shape) {
  require(is_floating_point(type) && shape.element_count() == 1, [&] {
    return message(
        "the loss is ", type, ' ', shape,
        ", but must be one floating-point number. Apply a loss, or take its sum or its mean.");
  });
}

class Differentiator {
 public:
  /// Adds the nodes that take the gradient `dy` of `y` back to the `xs`, which are no views.
  /// Returns the gradient of each that `y` depends on, in its type and without gaps.
  static std::vector<std::optional<ValueId>> run(GraphNodes& graph, ValueId y, ValueId dy,
                                                 const std::vector<ValueId>& xs,
                                                 SourceLocation where) {
    split_activations(graph);
    Differentiator pass(graph, xs);
    const NodeId end = graph.nodes.size();
    pass.give(y, dy, where);
    for (NodeId id = end; id-- > 0;) pass.step_back(id);

    std::vector<std::optional<ValueId>> gradients;
    std::vector<ValueId> kept{dy};
    for (const ValueId x : xs) {
      std::optional<ValueId>& total = gradients.emplace_back(pass.sums_.total(x));
      if (total)
        kept.push_back(
            *(total = conformed(graph, *total, graph[x].type, graph[x].layout.dense(), where)));
    }
    pass.sums_.finish(kept);
    return gradients;
  }

 private:
  /// A node, while its gradients are written.
  struct Forward {
    NodeId id;
    Node node;
    std::vector<Edge> d_results{};  ///< Under the results' names.
    std::vector<Edge> wanted{};     ///< The operands that need a gradient.
    std::shared_ptr<const Definition> operation{};
    std::vector<CallDefinition> calls{};
  };

  Differentiator(GraphNodes& graph, const std::vector<ValueId>& xs)
      : graph_(graph),
        sums_(graph),
        varies_(graph.values.size()),
        last_update_(graph.values.size()),
        filled_by_(graph.values.size()) {
    for (const ValueId x : xs) varies_[x] = true;
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      const bool moves =
          std::any_of(node.operands.begin(), node.operands.end(), [&](const Edge& edge) {
            return varies(edge.value) ||
                   (filled_by_[graph.owner(edge.value)] && !graph[edge.value].is_detached);
          });
      for (const Edge& result : node.results) {
        if (moves && is_floating_point(graph[result.value].type)) varies_[result.value] = true;
      }
      for (const ValueId state : updated_operands(node)) {
        const ValueId owner = graph.owner(state);
        last_update_[owner] = id;
        if (moves && !varies_[owner] && !filled_by_[owner]) filled_by_[owner] = id;
      }
    }
  }

  [[nodiscard]] bool varies(ValueId id) const {
    return !graph_[id].is_detached && varies_[graph_.owner(id)];
  }

  void give(ValueId id, ValueId gradient, SourceLocation where) {
    if (varies(id)) sums_.add(id, gradient, where);
  }

  void step_back(NodeId id) {
    Forward forward{id, graph_.nodes[id]};
    const Node& node = forward.node;
    for (const Edge& result : node.results) {
      if (const auto total = sums_.total(result.value))
        forward.d_results.push_back({result.name, *total});
    }
    if (forward.d_results.empty()) return;
    with_error_location(node.definition->name(), node.where, [&] {
      for (const Edge& edge : node.operands) {
        require_no_state_filled(edge, id);
        if (varies(edge.value)) forward.wanted.push_back(edge);
      }
      if (!forward.wanted.empty()) differentiate(forward);
    });
  }

  void differentiate(Forward& forward) {
    const Node& node = forward.node;
    const ValueId first = forward.d_results[0].value;
    if (node.as<ConversionArguments>() != nullptr)
      return give(node.operands[0].value, first, node.where);
    const bool is_forward =
        node.call == Call::forward_saving || node.call == Call::forward_backward;
    require(!node.origin || (is_forward && forward.d_results.back().name == node.results[0].name),
            [] {
              return "it is a gradient, and has none itself. To use it as a constant, take its "
                     "detached().";
            });
    forward.operation = for_training(graph_, node, forward.wanted);
    forward.calls = all_calls_of(*forward.operation);
    if (const CallDefinition* const saving = find_call(forward.calls, {Call::forward_saving});
        saving != nullptr && !node.origin)
      replace_forward(forward, *saving);

    // A bias's gradient comes first, right after the kernel that made its terms.
    std::vector<const CallDefinition*> chosen;
    for (auto edge = forward.wanted.rbegin(); edge != forward.wanted.rend(); ++edge) {
      if (edge->name == "residual") continue;
      const CallDefinition* const call = call_for(forward.calls, edge->name);
      if (std::find(chosen.begin(), chosen.end(), call) == chosen.end()) chosen.push_back(call);
    }
    if (const auto residual = find_edge(forward.wanted, "residual"))
      give(*residual, first, node.where);
    for (const CallDefinition* const call : chosen) {
      if (!add_as_formula(forward, *call) && !add_to_the_loss(forward)) add_call(forward, *call);
    }
  }

  /// The last that writes it, since an activation then starts from its result.
  static const CallDefinition* call_for(const std::vector<CallDefinition>& calls,
                                        const std::string& operand) {
    const auto writes_it = [&](const Parameter& one) {
      return one.role == Role::operand_gradient && operand == one.of;
    };
    const auto found = std::find_if(calls.rbegin(), calls.rend(), [&](const CallDefinition& call) {
      return call.variant() == CallVariant{call.variant().call} &&
             call.variant().call != Call::forward_backward &&
             std::any_of(call.parameters().begin(), call.parameters().end(), writes_it);
    });
    require(found != calls.rend(), [&] {
      return message("it has no gradient for ", operand,
                     ". To keep that out of the training, give it as symbol.detached().",
                     operand == "mask" ? " To learn it, give it as sd::bias()." : "");
    });
    return &*found;
  }

  [[nodiscard]] Node node_for(const Forward& forward, const CallDefinition& call,
                              DerivedParts parts) const {
    Node node = derived_node(forward.operation->type(), std::move(parts), forward.node.where);
    node.origin = forward.node.origin ? forward.node.origin : forward.node.definition;
    node.call = call.variant().call;
    return node;
  }

  /// Has the node make `call`, which has its operands and its results first.
  void replace_forward(Forward& forward, const CallDefinition& call) {
    Node node = node_for(forward, call, parts_of_call(forward.operation, call, forward.node.label));
    node.operands = forward.node.operands;
    node.results = forward.node.results;
    node.updates_state = forward.node.updates_state;
    for (const Parameter& one : call.parameters()) {
      if (one.role == Role::result_gradient)
        node.operands.push_back({one.name, operand_for(forward, one)});
      if (one.role != Role::saved && one.role != Role::operand_gradient) continue;
      graph_.values[add_result(graph_, node, one.name, one.type, one.layout)].source =
          Result{forward.id};
    }
    graph_.nodes[forward.id] = forward.node = std::move(node);
  }

  /// A loss whose own gradient is known beforehand computes its input's in the same pass.
  bool add_to_the_loss(Forward& forward) {
    const CallDefinition* const both = find_call(forward.calls, {Call::forward_backward});
    const Value& d_loss = graph_[forward.d_results[0].value];
    const Value& loss = graph_[forward.node.results[0].value];
    const ValueId owner = graph_.owner(forward.d_results[0].value);
    if (both == nullptr || forward.node.origin || owner >= last_update_.size() ||
        graph_.producer(owner) != nullptr || last_update_[owner] || d_loss.type != loss.type ||
        d_loss.layout != loss.layout)
      return false;
    replace_forward(forward, *both);
    give(forward.wanted[0].value, forward.node.results.back().value, forward.node.where);
    return true;
  }

  /// As a link of a chain; or as nothing at all, where the gradient passes through.
  bool add_as_formula(Forward& forward, const CallDefinition& call) {
    if (!forward.node.pointwise || !call.formula) return false;
    const SourceLocation where = forward.node.where;
    const Parameter& gradient = call.parameters().back();
    const ValueId x = *find_edge(forward.node.operands, gradient.of),
                  dy = forward.d_results[0].value;
    const Shape shape = gradient.layout.shape();
    if (call.formula->expression == message('x', call.formula->inputs.size() - 1)) {
      give(x, summed_to(graph_, dy, shape, gradient_type(graph_, x), where), where);
      return true;
    }
    if (shape != graph_[dy].shape()) return false;
    Node node = node_for(forward, call,
                         pointwise_parts_of_call(forward.operation, call, forward.node.label));
    const auto places = places_in_formula(call);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const Parameter& one = call.parameters()[i];
      if (places[i])
        node.operands.push_back(
            {one.name, one.role == Role::operand ? operand_for(forward, one) : dy});
    }
    node.positional = node.operands.size();
    const ValueId dx =
        add_result(graph_, node, gradient.name, gradient.type, graph_[dy].layout.dense());
    graph_.add(std::move(node));
    give(x, dx, where);
    return true;
  }

  void add_call(Forward& forward, const CallDefinition& plain) {
    const std::optional<ValueId> earlier = sum_to_add_to(forward, plain);
    const CallDefinition& call =
        earlier ? *find_call(forward.calls, {plain.variant().call, true}) : plain;
    Node node = node_for(forward, call, parts_of_call(forward.operation, call, forward.node.label));
    for (const Parameter& one : call.parameters()) {
      if (one.role != Role::operand_gradient)
        node.operands.push_back({one.name, operand_for(forward, one)});
    }
    if (earlier) node.operands.push_back({earlier_gradient, *earlier});
    std::vector<std::pair<ValueId, ValueId>> written;
    for (const Parameter& one : call.parameters()) {
      if (one.role != Role::operand_gradient) continue;
      written.emplace_back(*find_edge(forward.node.operands, one.of),
                           add_result(graph_, node, one.name, one.type, one.layout));
    }
    graph_.add(std::move(node));
    for (const auto& [x, dx] : written) give(x, dx, forward.node.where);
  }

  /// The gradient so far of the one operand that `call` is for, if a twin of it can add to that.
  std::optional<ValueId> sum_to_add_to(const Forward& forward, const CallDefinition& call) {
    const std::vector<Parameter>& all = call.parameters();
    const auto is_gradient = [](const Parameter& one) {
      return one.role == Role::operand_gradient;
    };
    if (std::count_if(all.begin(), all.end(), is_gradient) != 1 || call.totals ||
        std::any_of(all.begin(), all.end(),
                    [](const Parameter& one) { return one.may_be_output; }) ||
        find_call(forward.calls, {call.variant().call, true}) == nullptr)
      return std::nullopt;
    const Parameter& gradient = *std::find_if(all.begin(), all.end(), is_gradient);
    return sums_.take_sum(*find_edge(forward.node.operands, gradient.of), gradient);
  }

  /// What a backward call reads for `parameter`.
  ValueId operand_for(Forward& forward, const Parameter& parameter) {
    const Node& node = forward.node;
    if (parameter.role != Role::result_gradient) {
      if (const auto result = find_edge(node.results, parameter.name)) return *result;
      const ValueId id = *find_edge(node.operands, parameter.name);
      const std::optional<NodeId>& update = last_update_[graph_.owner(id)];
      require(!update || *update < forward.id, [&] {
        return message("its gradient needs ", parameter.name, ", which ",
                       graph_.nodes[*update].definition->name(),
                       " has updated in place by then. Ask for the gradients before that update.");
      });
      return id;
    }
    auto known = std::find_if(forward.d_results.begin(), forward.d_results.end(),
                              [&](const Edge& edge) { return edge.name == parameter.of; });
    if (known == forward.d_results.end()) {
      const ValueId zeros = add_filled(graph_, parameter.type, parameter.layout.shape(), 0);
      known = forward.d_results.insert(known, {parameter.of, zeros});
    }
    return known->value =
               conformed(graph_, known->value, parameter.type, parameter.layout, node.where);
  }

  /// As a cache is, by an append. The gradient would be lost there.
  void require_no_state_filled(const Edge& edge, NodeId reader) const {
    const std::optional<NodeId>& writer = filled_by_[graph_.owner(edge.value)];
    const bool are_statistics = edge.name == "running_mean" || edge.name == "running_variance";
    require(!writer || *writer >= reader || are_statistics || graph_[edge.value].is_detached, [&] {
      return message("it reads ", edge.name, " from state that ",
                     graph_.nodes[*writer].definition->name(),
                     " has written, which has no gradient. Give it the values themselves, or the "
                     "state's detached().");
    });
  }

  GraphNodes& graph_;
  GradientSums sums_;

  // For each value that there was before the pass.
  std::vector<bool> varies_;
  std::vector<std::optional<NodeId>> last_update_;
  std::vector<std::optional<NodeId>> filled_by_;  // The first node to update it from what varies.
};

}  // namespace safednn::detail
