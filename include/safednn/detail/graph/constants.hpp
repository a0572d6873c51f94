#pragma once

// Putting on the device what a graph holds: its constants, its state, and its operations' weights.

#include <cstddef>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/detail/planner/operation_state.hpp"

namespace safednn::detail {

inline AnyView uploaded(const Context& gpu, DataType type, const Layout& layout,
                        const HostTensor<double>& values) {
  return with_element_type(
      type, [&](auto zero) -> AnyView { return gpu.upload(values.as<decltype(zero)>(), layout); });
}

inline void place_held(GraphNodes& graph, const Node& node, const Context& gpu) {
  std::vector<Value*> held;
  for (const Edge& edge : node.operands) {
    if (graph[edge.value].as<Held>() != nullptr) held.push_back(&graph.values[edge.value]);
  }
  if (held.empty()) return;
  const std::vector<AnyView> views = with_error_location(node.definition->name(), node.where, [&] {
    return node.definition->hold(gpu, /*draws=*/held.back()->is_state());
  });
  for (std::size_t i = 0; i < held.size(); ++i)
    held[i]->source = DeviceTensor{views.at(i), held[i]->is_state(), /*is_held=*/true};
}

/// The graph tells state by its value, so no other value may share its memory.
inline void require_state_apart(const std::vector<KeptTensor>& kept, const KeptTensor& state,
                                const Value& value) {
  for (const KeptTensor& other : kept) {
    require(&other == &state || !overlap(state.view, other.view), [&] {
      return message("the state ", value.shape(),
                     " overlaps another tensor that the graph holds. Give it to ",
                     "state() once, and use that symbol everywhere.");
    });
  }
}

/// For each value, whether it is state that some node may update.
inline std::vector<bool> updated_values(const GraphNodes& graph) {
  std::vector<bool> updated(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const Edge& edge : node.operands) {
      const ValueId owner = graph.owner(edge.value);
      const auto* const tensor = graph[owner].as<DeviceTensor>();
      if (tensor != nullptr && tensor->is_state && (tensor->is_held || node.updates_state))
        updated[owner] = true;
    }
  }
  return updated;
}

/// Checks the tensors on the device that the running nodes need, and returns them.
inline std::vector<KeptTensor> checked_tensors(const GraphNodes& graph, const Context& gpu) {
  const Usage use = graph.usage();
  const std::vector<bool> updated = updated_values(graph);
  std::vector<KeptTensor> kept;
  std::vector<const Value*> owners;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const auto* const tensor = graph[id].as<DeviceTensor>();
    if (use.readers[id] == 0 || tensor == nullptr) continue;
    kept.push_back({tensor->view, updated[id], tensor->is_held ? graph[id].name : ""});
    owners.push_back(&graph[id]);
  }
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const Value& value = *owners[i];
    if (!kept[i].checked_as.empty()) continue;
    with_error_location(value.is_state() ? "state" : "constant", value.where, [&] {
      check_alone("the tensor", kept[i].view,
                  kept[i].is_updated ? Access::accumulate : Access::read, gpu.device());
      if (kept[i].is_updated) require_state_apart(kept, kept[i], value);
    });
  }
  return kept;
}

/// Moves to the device all that the running nodes need, and returns that.
inline std::vector<KeptTensor> upload_constants(GraphNodes& graph, const Context& gpu) {
  const Usage use = graph.usage();
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (use.runs[id]) place_held(graph, graph.nodes[id], gpu);
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    const auto* const host = value.as<HostConstant>();
    if (use.readers[id] > 0 && host != nullptr)
      value.source = DeviceTensor{uploaded(gpu, value.type, value.layout, host->values()), false};
  }
  return checked_tensors(graph, gpu);
}

}  // namespace safednn::detail
