#pragma once

// What the pass for gradients has to know about particular operations.

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/detail/training/gradient_sums.hpp"
#include "safednn/ops/activation.hpp"
#include "safednn/ops/normalization/spec.hpp"
#include "safednn/ops/split/spec.hpp"

namespace safednn::detail {

/// Makes the activation of a convolution or a linear layer a node of its own, since its gradient
/// may need the sums. Cutting joins the two again where it does not.
inline void split_activations(GraphNodes& graph) {
  const NodeId end = graph.nodes.size();
  std::vector<NodeId> places;
  for (NodeId id = 0; id < end; ++id) {
    const auto* const fusion = graph.nodes[id].as<FusionArguments>();
    if (fusion == nullptr || fusion->activation.is_identity()) continue;
    Node& node = graph.nodes[id];
    std::unique_ptr<Definition> plain = node.definition->clone();
    const Activation function =
        std::exchange(plain->as<FusionArguments>()->activation, Activation::identity());
    node.definition = std::move(plain);
    const Value y = graph[node.results[0].value];
    const ValueId sums = graph.add({y.type, y.layout, Result{id}, "", y.where});
    const ValueId result = std::exchange(node.results[0].value, sums);
    NodeWriter::add(graph, definition_of(activation(y.type, function).output(y.layout)),
                    {{"", sums}}, node.where);
    graph.values.pop_back();
    graph.nodes.back().results[0].value = result;
    places.push_back(id + 1);
  }
  graph.move_nodes(end, places);
}

/// Whether it is a batch norm without `training()`. Throws if its statistics are state all the
/// same.
inline bool only_reads_statistics(const GraphNodes& graph, const Node& node,
                                  const NormArguments& norm) {
  if (norm.kind != NormKind::batch || !norm.running_statistics || norm.training) return false;
  require(norm.frozen || !graph[graph.owner(*find_edge(node.operands, "running_mean"))].is_state(),
          [] {
            return "it would be trained on running statistics that nothing updates. Add "
                   ".training() to its builder, or .frozen() to keep them as they are.";
          });
  return true;
}

/// The node's operation, with the calls for the gradients of the operands that are `wanted`.
inline std::shared_ptr<const Definition> for_training(const GraphNodes& graph, const Node& node,
                                                      const std::vector<Edge>& wanted) {
  for (const Edge& edge : node.operands) {
    require(!graph[edge.value].is_held() || graph[edge.value].is_state(), [] {
      return "it holds its own weights, and so has no gradient in a graph. Write it with "
             "parameter(), linear() and the other operations, or call its backward() yourself.";
    });
  }
  std::unique_ptr<Definition> operation = (node.origin ? node.origin : node.definition)->clone();
  const auto stays_float = [&](std::size_t i) {
    return is_rounded_copy(graph, node.operands[i].value);
  };
  if (auto* const norm = operation->as<NormArguments>())
    norm->frozen = only_reads_statistics(graph, node, *norm) || norm->frozen;
  if (auto* const any = operation->as<ResultArguments>()) {
    any->training = true;
    any->output_gradient.reset();
    for (std::size_t i = 1; i < node.operands.size(); ++i)
      any->float_parameter_gradients = any->float_parameter_gradients || stays_float(i);
  }
  // With its gaps, the gradient of a slice would take the memory of the whole tensor.
  if (auto* const unary = operation->as<UnaryArguments>())
    unary->input_gradient = unary->input->dense();
  if (auto* const split = operation->as<SplitArguments>()) {
    split->training = true;
    split->input_gradient = split->input->dense();
  }
  if (auto* const binary = operation->as<BinaryArguments>()) {
    binary->left_gradient = binary->left->dense();
    binary->right_gradient = binary->right->dense();
    binary->float_left_gradient = stays_float(node.operands.size() - 2);
    binary->float_right_gradient = stays_float(node.operands.size() - 1);
  }
  if (auto* const scores = operation->as<ScoreArguments>())
    scores->bias_gradient = find_edge(wanted, "bias").has_value();
  if (auto* const loss = operation->as<LossArguments>()) {
    require(loss->gradient_scale == 1, [] {
      return "its gradient_scale() would make the gradients those of another loss. Leave it out, "
             "and multiply the loss instead.";
    });
    loss->is_inner = true;
  }
  return operation;
}

}  // namespace safednn::detail
