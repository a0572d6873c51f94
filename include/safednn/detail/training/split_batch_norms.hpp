#pragma once

// A batch norm after a product becomes two nodes: its statistics, which the product's kernel may
// then gather, and their application, which takes in the residual and the activation.

#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/training/derived.hpp"
#include "safednn/ops/normalization/calls.hpp"

namespace safednn::detail {

/// One of the two, with the operands and the results of the whole norm that it uses.
inline Node half_of_batch_norm(const Node& whole, bool measures) {
  const DataType type = whole.origin->type();
  const auto describe = [type, measures,
                         arguments = *whole.origin->as<NormArguments>()](std::int64_t alignment) {
    const NormSpec spec(type, changed(arguments, &NormArguments::alignment, alignment));
    CallDefinition call({Call::forward_saving}, type, spec.alignment());
    measures ? NormCalls(spec).describe_measuring(call) : NormCalls(spec).describe_applying(call);
    return call;
  };
  const char* const name = measures ? "batch statistics" : "batch_norm";
  Node node = derived_node(
      type, {name, message(std::setprecision(17), name, " of ", *whole.origin), describe},
      whole.where);
  const CallDefinition call = first_call_of(*node.definition);
  for (const Parameter& one : call.parameters()) {
    const std::optional<ValueId> result = find_edge(whole.results, one.name);
    (one.role == Role::result ? node.results : node.operands)
        .push_back({one.name, result ? *result : *find_edge(whole.operands, one.name)});
    node.updates_state = node.updates_state || one.role == Role::state;
  }
  return node;
}

/// Returns the results of those that it has split.
inline std::vector<ValueId> split_batch_norms(GraphNodes& graph) {
  std::vector<ValueId> results;
  const NodeId end = graph.nodes.size();
  std::vector<NodeId> places;
  for (NodeId id = 0; id < end; ++id) {
    const Node whole = graph.nodes[id];
    const auto* const norm =
        whole.call == Call::forward_saving ? whole.origin->as<NormArguments>() : nullptr;
    if (norm == nullptr || norm->kind != NormKind::batch || !is_16_bit_float(whole.origin->type()))
      continue;
    const Node* const product = graph.producer(whole.operands[0].value);
    if (product == nullptr || product->as<FusionArguments>() == nullptr ||
        !NormSpec(whole.origin->type(), *norm).measures())
      continue;
    graph.nodes[id] = half_of_batch_norm(whole, /*measures=*/true);
    graph.add(half_of_batch_norm(whole, /*measures=*/false));
    places.push_back(id + 1);
    results.push_back(whole.results[0].value);
  }
  graph.move_nodes(end, places);
  return results;
}

}  // namespace safednn::detail
