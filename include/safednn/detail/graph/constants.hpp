#pragma once

// Putting on the device what a graph holds: its constants, its state, and its operations' weights.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/graph/constant_cache.hpp"
#include "safednn/detail/graph/nodes.hpp"
#include "safednn/detail/planner/operation_state.hpp"

namespace safednn::detail {

inline AnyView uploaded(const Context& gpu, DataType type, const Layout& layout,
                        HostConstant constant) {
  AnyView tensor = gpu.uninitialized(type, layout).view();
  const AnyView memory = tensor.as({layout.span()});
  // Read it in the order of that memory. Only a constant that lies as it should has gaps.
  constant.view =
      constant.view == layout ? memory.layout() : constant.view.permuted(layout.axis_order());
  const ThreadGuard guard(gpu.state()->user);
  with_element_type(type, [&](auto zero) {
    using T = decltype(zero);
    std::vector<T> staged;
    std::int64_t sent = 0;
    const auto send = [&] {
      const std::int64_t first = std::exchange(sent, sent + Integer(staged.size()));
      detail::copy_from_host(gpu.stream(), staged.data(), memory.slice(0, first, sent));
      staged.clear();
    };
    constant.for_each_block<T>([&](gsl::span<const T> block) {
      staged.insert(staged.end(), block.data(), block.data() + block.size());
      if (staged.size() * sizeof(T) > 1 << 20) send();
    });
    send();
  });
  return tensor;
}

/// Places the weights and the generator of `node`, which is the `nth` to hold any. Another shape's
/// nth has the same, unless its weights differ.
inline void place_held(GraphNodes& graph, const Node& node, std::size_t& nth, const Context& gpu,
                       ConstantCache& cache) {
  std::vector<Value*> held;
  std::string key = message("held ", nth);
  for (const Edge& edge : node.operands) {
    if (graph[edge.value].as<Held>() == nullptr) continue;
    held.push_back(&graph.values[edge.value]);
    key += message(edge.name, held.back()->type, held.back()->layout);
  }
  if (held.empty()) return;
  ++nth;
  const std::vector<AnyView> views = with_error_location(node.definition->name(), node.where, [&] {
    HostResults weights = node.definition->host_weights();
    for (HostTensor<double>& one : weights)
      key += cache.name_of(HostConstant::of(one, node.definition->type(), one.shape()));
    bool is_new = false;
    std::vector<AnyView> all = cache.on_device(key, [&] {
      is_new = true;
      return node.definition->hold(gpu, /*draws=*/held.back()->is_state());
    });
    if (!is_new && weights.empty()) {  // Any that it has were given on the device.
      const std::vector<AnyView> given = node.definition->hold(gpu, /*draws=*/false);
      std::copy_n(given.begin(), std::min(given.size(), all.size()), all.begin());
    }
    return all;
  });
  for (std::size_t i = 0; i < held.size(); ++i)
    held[i]->source = DeviceTensor{views.at(i), held[i]->is_state(), /*is_held=*/true};
}

/// The shapes of a variable graph share what has one name.
inline void place_state(Value& value, const Context& gpu, ConstantCache& cache) {
  const auto make = [&] {
    const std::optional<HostConstant>& initial = value.as<NewState>()->initial;
    return std::vector{initial ? uploaded(gpu, value.type, value.layout, *initial)
                               : AnyView(gpu.zeros(value.type, value.layout))};
  };
  const std::string key = message("state ", value.type, value.layout, value.name);
  value.source = DeviceTensor{cache.on_device(key, make)[0], /*is_state=*/true};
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

/// For each value, whether the first running node to use it writes a part of it and reads none.
inline std::vector<bool> appended_values(const GraphNodes& graph, const Usage& use) {
  std::vector<bool> appended(graph.values.size()), seen(graph.values.size());
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!use.runs[id]) continue;
    if (node.updates_state) {
      const CallDefinition call = first_call_of(*node.definition);
      auto edge = node.operands.begin();  // Several may have one name, and come in the same order.
      for (const Parameter& parameter : call.parameters()) {
        if (!parameter.written_in_part) continue;
        edge = std::find_if(edge, node.operands.end(), [&](const Edge& one) {
          return std::string_view(parameter.name) == one.name;
        });
        Expects(edge != node.operands.end());
        const ValueId owner = graph.owner((edge++)->value);
        if (!seen[owner]) appended[owner] = true;
      }
    }
    for (const Edge& edge : node.operands) seen[graph.owner(edge.value)] = true;
  }
  return appended;
}

/// Checks the tensors on the device that the running nodes need, and returns them.
inline std::vector<KeptTensor> checked_tensors(const GraphNodes& graph, const Context& gpu) {
  const Usage use = graph.usage();
  const std::vector<bool> updated = updated_values(graph), appended = appended_values(graph, use);
  std::vector<KeptTensor> kept;
  std::vector<const Value*> owners;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const auto* const tensor = graph[id].as<DeviceTensor>();
    if (use.readers[id] == 0 || tensor == nullptr) continue;
    kept.push_back(
        {tensor->view, updated[id], tensor->is_held ? graph[id].name : "", appended[id]});
    owners.push_back(&graph[id]);
  }
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const Value& value = *owners[i];
    if (!kept[i].checked_as.empty()) continue;
    with_error_location(value.is_state() ? "state" : "constant", value.where, [&] {
      check_alone("the tensor", kept[i].view, kept[i].access(), gpu.device());
      if (kept[i].is_updated) require_state_apart(kept, kept[i], value);
    });
  }
  return kept;
}

/// Moves to the device all that the running nodes need, and returns that.
inline std::vector<KeptTensor> upload_constants(GraphNodes& graph, const Context& gpu,
                                                ConstantCache& cache) {
  const Usage use = graph.usage();
  std::size_t holders = 0;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (use.runs[id]) place_held(graph, graph.nodes[id], holders, gpu, cache);
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    if (value.as<NewState>() != nullptr) place_state(value, gpu, cache);
    const auto* const host = value.as<HostConstant>();
    if (use.readers[id] == 0 || host == nullptr) continue;
    const std::string key = message(cache.name_of(*host), value.type, value.layout);
    const auto upload = [&] { return std::vector{uploaded(gpu, value.type, value.layout, *host)}; };
    value.source = DeviceTensor{cache.on_device(key, upload)[0], false};
  }
  return checked_tensors(graph, gpu);
}

}  // namespace safednn::detail
