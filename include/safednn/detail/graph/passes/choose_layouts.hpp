#pragma once

// Tensor cores read images with their channels last. So a convolution on them writes its result
// that way, and the nodes after it follow, up to the graph's outputs.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/detail/platform/shared_library.hpp"
#include "safednn/ops/conversion/spec.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn::detail {

/// Whether a graph may bring channels last. That takes kernels of the library's own, and other
/// routes and engines than the ones that a policy may name.
inline bool may_convert(const Policy& policy) {
  const auto& rules = policy.engine_rules();
  return policy.required_route().empty() &&
         std::none_of(rules.begin(), rules.end(),
                      [](const EngineRule& rule) { return rule.pins; }) &&
         SharedLibrary::if_present(nvrtc_file(CUDART_VERSION / 1000));
}

inline bool wants_channels_last(const Node& node, const Policy& policy) {
  const auto* const convolution = node.as<ConvolutionArguments>();
  const DataType type = node.definition->type();
  return convolution != nullptr &&
         (convolution->groups == 1 || convolution->filter->shape()[1] > 1) &&
         (is_16_bit_float(type) || (type == DataType::float32 && policy.allows_tf32())) &&
         (has_channels_innermost(*convolution->input).value_or(false) || may_convert(policy));
}

/// The node's operation, on the layouts that its operands have now.
inline std::unique_ptr<Definition> bound_again(const GraphNodes& graph, const Node& node) {
  std::vector<GivenOperands::One> given;
  for (const Edge& edge : node.operands)
    given.push_back({given.size() < node.positional ? "" : edge.name, graph[edge.value].type,
                     graph[edge.value].layout});
  std::unique_ptr<Definition> definition = node.definition->clone();
  definition->bind(GivenOperands(std::move(given)));
  return definition;
}

/// The same `view` of a dense tensor, once that lies as `to` and no longer as `from`. Nothing if no
/// strides can say it.
inline std::optional<Slice> moved_view(const Slice& view, const Layout& from, const Layout& to) {
  const Iteration both(from.shape(), from.axis_order(),
                       {{0, DataType::uint8, from, 1}, {0, DataType::uint8, to, 1}});
  const Integers &before = both.strides[0], &after = both.strides[1];
  Integers last = both.extents, strides = view.layout.strides();
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < last.size(); ++axis) {
    last[axis] = view.offset / before[axis] % both.extents[axis];
    offset += last[axis] * after[axis];
  }
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (view.layout.shape()[i] == 1 || strides[i] == 0) continue;
    std::size_t axis = 0;
    while (before[axis] > strides[i]) ++axis;
    const std::int64_t step = strides[i] / before[axis];
    last[axis] += (view.layout.shape()[i] - 1) * step;
    if (strides[i] % before[axis] != 0 || last[axis] >= both.extents[axis]) return std::nullopt;
    strides[i] = step * after[axis];
  }
  return Slice{Layout::strided(view.layout.shape(), strides), offset};
}

class LayoutChooser {
 public:
  /// The same function. Its symbols no longer know their layouts, so no node may be added to it.
  [[nodiscard]] static GraphNodes laid_out(GraphNodes graph, const Policy& policy) {
    LayoutChooser chooser(graph);
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (chooser.is_free_[id]) chooser.choose(graph.nodes[id], policy);
    }
    return graph;
  }

 private:
  explicit LayoutChooser(GraphNodes& graph)
      : graph_(graph),
        is_free_(graph.nodes.size()),
        is_fixed_(graph.values.size()),
        has_moved_(graph.values.size()) {
    const Usage use = graph.usage();
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (!use.runs[id]) continue;
      is_free_[id] = takes_any_layouts(node);
      for (std::size_t i = 0; i < node.operands.size(); ++i) {
        if (!is_free_[id] || (i >= node.positional && node.operands[i].name != "residual"))
          is_fixed_[graph.owner(node.operands[i].value)] = true;
      }
    }
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (graph[id].is_output || graph[id].keeps_layout) is_fixed_[id] = true;
      if (use.readers[id] > 0 && graph.owner(id) != id) aliases_.emplace(graph.owner(id), id);
    }
    // A chain that ends in a fixed layout starts in it too, and so stays one piece.
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
      const Node& node = graph.nodes[id];
      if (!use.runs[id] || !node.pointwise || !is_fixed_[node.results[0].value]) continue;
      for (const Edge& edge : node.operands) {
        if (use.readers[edge.value] == 1 &&
            graph[edge.value].layout == graph[node.results[0].value].layout)
          is_fixed_[edge.value] = true;
      }
    }
  }

  [[nodiscard]] bool takes_any_layouts(const Node& node) const {
    for (const Edge& edge : node.operands) {
      const Value& owner = graph_[graph_.owner(edge.value)];
      const auto* const tensor = owner.as<DeviceTensor>();
      if (owner.as<Held>() != nullptr || (tensor != nullptr && tensor->is_held)) return false;
    }
    return node.results.size() == 1 && !node.updates_state &&
           node.definition->clone()->output() != nullptr;
  }

  void choose(Node& node, const Policy& policy) {
    const ValueId result = node.results[0].value;
    const Shape shape = graph_[result].shape();
    const Layout* moved = nullptr;
    for (const Edge& edge : node.operands) {
      if (has_moved_[edge.value] && (moved == nullptr || moved->shape() != shape))
        moved = &graph_[edge.value].layout;
    }
    constexpr std::int64_t word = 8;
    const bool leads = wants_channels_last(node, policy) && shape[1] >= word;
    if (moved == nullptr && !leads) return;

    const auto* const conversion = node.as<ConversionArguments>();
    const bool asks_for_layout =
        conversion != nullptr && conversion->input->dense() != graph_[result].layout;
    const bool keeps_type =
        conversion != nullptr && conversion->output_type == node.definition->type();
    std::unique_ptr<Definition> definition = bound_again(graph_, node);
    if (leads) {
      move(result, Layout::channels_last(shape));
    } else if (!node.pointwise) {
      move(result, usual_output(*definition));
    } else if (moved->shape() == shape && !asks_for_layout && !keeps_type) {
      move(result, moved->dense());
    }
    *definition->output() = graph_[result].layout;
    node.definition = std::move(definition);
  }

  static Layout usual_output(Definition& definition) {
    definition.output()->reset();
    const CallDefinition call = first_call_of(definition);
    return std::find_if(call.parameters().begin(), call.parameters().end(),
                        [](const Parameter& one) { return one.role == Role::result; })
        ->layout;
  }

  /// Unless one of its views could not follow.
  void move(ValueId id, const Layout& to) {
    const Layout from = graph_[id].layout;
    if (is_fixed_[id] || from == to || !from.is_dense() || from.shape().empty()) return;
    std::vector<std::pair<ValueId, Slice>> views;
    for (auto [alias, end] = aliases_.equal_range(id); alias != end; ++alias) {
      const Value& value = graph_[alias->second];
      const std::optional<Slice> view =
          moved_view({value.layout, value.as<Alias>()->offset}, from, to);
      if (!view) return;
      views.emplace_back(alias->second, *view);
    }
    for (const auto& [alias, view] : views) {
      graph_.values[alias].layout = view.layout;
      graph_.values[alias].source = Alias{id, view.offset};
      has_moved_[alias] = true;
    }
    graph_.values[id].layout = to;
    has_moved_[id] = true;
  }

  GraphNodes& graph_;
  std::vector<bool> is_free_;               // For each node: it takes any layouts, and gives any.
  std::vector<bool> is_fixed_, has_moved_;  // For each value.
  std::multimap<ValueId, ValueId> aliases_;
};

}  // namespace safednn::detail
