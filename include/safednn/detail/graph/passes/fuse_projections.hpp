#pragma once

// On a few rows, a linear layer only waits for its weights, and each small kernel beside it leaves
// the memory idle. So the layers that share their input become one node, with the RMS norm before
// them, and their gating, rotary embeddings and appends.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/passes/choose_layouts.hpp"
#include "safednn/detail/graph/projections.hpp"

namespace safednn::detail {

class ProjectionFuser {
 public:
  /// It needs the layouts as they will be. `alignment` is that of the graph's inputs and outputs.
  static void fuse(GraphNodes& graph, const Policy& policy, std::size_t alignment) {
    ProjectionFuser fuser(graph, alignment);
    std::map<ValueId, std::vector<NodeId>> by_input;
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (fuser.use_.runs[id] && fuser.is_thin_layer(graph.nodes[id]))
        by_input[graph.nodes[id].operands[0].value].push_back(id);
    }
    if (by_input.empty() || !may_convert(policy)) return;
    for (const auto& [x, layers] : by_input) {
      if (layers.size() <= most_layers) fuser.fuse(x, layers);
    }
  }

 private:
  static constexpr std::size_t most_layers = 4;  // Their arguments must fit one kernel.

  /// Beyond that, a layer with few outputs would keep too few SMs busy for too long.
  static constexpr std::int64_t most_terms = 1 << 15;

  struct Group {
    Projections all;
    std::vector<NodeId> members{};
    std::vector<Edge> operands{}, results{};
    std::vector<ValueId> caches{};
  };

  ProjectionFuser(GraphNodes& graph, std::size_t alignment)
      : graph_(graph), alignment_(alignment), use_(graph.usage()) {
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      for (const Edge& edge : graph.nodes[id].operands) {
        if (use_.runs[id] && use_.readers[edge.value] == 1 &&
            use_.readers[graph.owner(edge.value)] == 1)
          only_readers_[graph.owner(edge.value)] = id;
      }
    }
  }

  /// As (rows, terms), if the kernel can read it so.
  [[nodiscard]] std::optional<TensorRef> matrix(ValueId id) const {
    const Shape& shape = graph_[id].shape();
    if (shape.empty() || shape.rank() == 0) return std::nullopt;
    const std::int64_t terms = shape[shape.rank() - 1];
    const std::optional<Layout> layout =
        reshaped(graph_[id].layout, {shape.element_count() / terms, terms});
    if (!layout || terms > most_terms) return std::nullopt;
    const TensorRef tensor{0, graph_[id].type, *layout, graph_.alignment_of(id, alignment_)};
    return FewRows::can_read(tensor) ? std::optional(tensor) : std::nullopt;
  }

  [[nodiscard]] bool is_thin_layer(const Node& node) const {
    const auto* const layer = node.as<LinearArguments>();
    if (layer == nullptr || layer->residual || !is_packed(node)) return false;
    const std::optional<TensorRef> x = matrix(node.operands[0].value);
    return x && FewRows::takes(*x) && matrix(node.operands[1].value);
  }

  [[nodiscard]] bool is_packed(const Node& node) const {
    return graph_[node.results[0].value].layout.is_packed();
  }

  /// The one node that reads the result of `id`, if nothing else needs that.
  [[nodiscard]] std::optional<NodeId> after(NodeId id) const {
    const Value& result = graph_[graph_.nodes[id].results[0].value];
    const auto found = only_readers_.find(graph_.nodes[id].results[0].value);
    return found == only_readers_.end() || result.lies_in ? std::nullopt
                                                          : std::optional(found->second);
  }

  template <class Spec, class Arguments>
  [[nodiscard]] Spec spec_of(NodeId id) const {
    const Node& node = graph_.nodes[id];
    return {node.definition->type(), *node.as<Arguments>()};
  }

  /// Its first operand comes from within the group.
  void join(Group& group, NodeId id) const {
    const Node& node = graph_.nodes[id];
    group.members.push_back(id);
    if (!node.pointwise)
      group.operands.insert(group.operands.end(), node.operands.begin() + 1, node.operands.end());
  }

  /// Returns the value that the group then starts from.
  ValueId take_norm(Group& group, ValueId x, std::size_t layers) const {
    const Node* const node = graph_.producer(x);
    const auto* const arguments = node != nullptr ? node->as<NormArguments>() : nullptr;
    if (arguments == nullptr || arguments->kind != NormKind::rms || use_.readers[x] != layers ||
        graph_[x].lies_in)
      return x;
    const NodeId id = graph_[x].as<Result>()->node;
    const auto spec = spec_of<NormSpec, NormArguments>(id);
    const std::optional<TensorRef> rows = matrix(node->operands[0].value);
    if (spec.has_bias() || spec.parameters().rank() != 1 || !rows ||
        spec.parameter_type() != spec.type() ||
        (spec.has_scale() && !matrix(node->operands[1].value)))
      return x;
    group.all.norm = spec;
    join(group, id);
    return node->operands[0].value;
  }

  /// For `activation(gate) * other`: the nodes after `gate`, and then the other layer.
  [[nodiscard]] std::vector<NodeId> gating(NodeId gate, const std::vector<NodeId>& layers) const {
    const auto is_plain = [&](NodeId layer) {
      return graph_.nodes[layer].as<LinearArguments>()->activation.is_identity();
    };
    std::vector<NodeId> found{gate};
    const auto go_on = [&](const auto& is_wanted) {
      const std::optional<NodeId> next = after(found.back());
      if (!next || !graph_.nodes[*next].pointwise || !is_wanted(*graph_.nodes[*next].pointwise) ||
          !is_packed(graph_.nodes[*next]) || !reads_directly(*next, found.back()))
        return false;
      found.push_back(*next);
      return true;
    };
    if (is_plain(gate) && !go_on([](const Pointwise& one) { return one.activation.has_value(); }))
      return {};
    if (!go_on([](const Pointwise& one) { return one.kind == Operator::multiply; })) return {};
    for (const NodeId other : layers) {
      if (other != gate && is_plain(other) && after(other) == found.back() &&
          reads_directly(found.back(), other) &&
          result_of(other).shape() == result_of(gate).shape()) {
        found.push_back(other);
        return found;
      }
    }
    return {};
  }

  [[nodiscard]] const Value& result_of(NodeId id) const {
    return graph_[graph_.nodes[id].results[0].value];
  }

  [[nodiscard]] bool reads_directly(NodeId reader, NodeId writer) const {
    const std::vector<Edge>& edges = graph_.nodes[reader].operands;
    return std::any_of(edges.begin(), edges.end(), [&](const Edge& edge) {
      return edge.value == graph_.nodes[writer].results[0].value;
    });
  }

  /// The node with those `Arguments` that takes all of the result of `id`: as it is, or else as the
  /// (B, H, S, D) of a `layer`'s (B, S, H * D).
  template <class Arguments>
  [[nodiscard]] std::optional<NodeId> on_heads(NodeId id, NodeId layer) const {
    const std::optional<NodeId> next = after(id);
    if (!next || graph_.nodes[*next].as<Arguments>() == nullptr) return std::nullopt;
    const ValueId x = graph_.nodes[*next].operands[0].value,
                  result = graph_.nodes[id].results[0].value;
    if (id != layer) return x == result ? next : std::nullopt;
    const Shape &heads = graph_[x].shape(), &whole = graph_[result].shape();
    const bool fits =
        graph_.owner(x) == result && heads.element_count() == whole.element_count() &&
        heads[1] * heads[3] == whole[whole.rank() - 1] && heads[3] % 2 == 0 &&
        graph_[x].layout == Layout{heads[0], heads[2], heads[1], heads[3]}.permuted({0, 2, 1, 3});
    return fits ? next : std::nullopt;
  }

  void add_part(Group& group, NodeId layer, const std::vector<NodeId>& gated) const {
    ProjectionPart part{spec_of<LinearSpec, LinearArguments>(layer)};
    join(group, layer);
    NodeId last = gated.empty() ? layer : gated[gated.size() - 2];
    if (!gated.empty()) {
      LinearArguments gate = *graph_.nodes[layer].as<LinearArguments>();
      gate.activation = graph_.nodes[gated[1]].pointwise->activation.value_or(gate.activation);
      part.layer = LinearSpec(part.layer.type(), gate);
      part.other = spec_of<LinearSpec, LinearArguments>(gated.back());
      for (std::size_t i = 1; i < gated.size(); ++i) join(group, gated[i]);
    } else {
      if (const auto rotary = on_heads<RotaryArguments>(last, layer)) {
        part.rotary = spec_of<RotarySpec, RotaryArguments>(last = *rotary);
        join(group, last);
      }
      if (const auto append = on_heads<CacheAppendArguments>(last, layer)) {
        part.append = spec_of<CacheAppendSpec, CacheAppendArguments>(last = *append);
        join(group, last);
        group.caches.push_back(graph_.nodes[last].operands[1].value);
      }
    }
    if (!part.append) group.results.push_back(graph_.nodes[last].results[0]);
    group.all.parts.push_back(std::move(part));
  }

  /// Whether all the members may run at once, in the place of the last.
  [[nodiscard]] bool may_gather(const Group& group) const {
    const auto is_member = [&](NodeId id) {
      return std::binary_search(group.members.begin(), group.members.end(), id);
    };
    const auto is_written = [&](const Edge& edge) {
      const ValueId owner = graph_.owner(edge.value);
      const auto* const result = graph_[owner].as<Result>();
      return (result != nullptr && is_member(result->node)) ||
             std::any_of(group.caches.begin(), group.caches.end(),
                         [&](ValueId one) { return graph_.owner(one) == owner; });
    };
    for (NodeId id = group.members.front(); id < group.members.back(); ++id) {
      const Node& node = graph_.nodes[id];
      if (!use_.runs[id] || is_member(id)) continue;
      if (node.updates_state || std::any_of(node.operands.begin(), node.operands.end(), is_written))
        return false;
    }
    if (Integer(std::count_if(group.operands.begin(), group.operands.end(), is_written)) !=
        Integer(group.caches.size()))
      return false;
    for (std::size_t i = 0; i < group.caches.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        if (graph_.overlap(group.caches[i], group.caches[j])) return false;
      }
    }
    return true;
  }

  void fuse(ValueId x, const std::vector<NodeId>& layers) {
    Group group{{Shape()}};
    const ValueId input = take_norm(group, x, layers.size());
    group.all.x = matrix(input)->layout;
    group.operands.insert(group.operands.begin(), {"x", input});
    for (const NodeId layer : layers) {
      if (const std::vector<NodeId> gated = gating(layer, layers); !gated.empty())
        add_part(group, layer, gated);
    }
    for (const NodeId layer : layers) {
      if (std::count(group.members.begin(), group.members.end(), layer) == 0)
        add_part(group, layer, {});
    }
    std::sort(group.members.begin(), group.members.end());
    if (group.members.size() == 1 || !may_gather(group)) return;

    std::vector<std::string> labels;
    for (const NodeId id : group.members) {
      labels.push_back(graph_.nodes[id].label);
      graph_.nodes[id].results.clear();
      graph_.nodes[id].updates_state = use_.runs[id] = false;
    }
    const NodeId place = group.members.back();
    for (const Edge& result : group.results) graph_.values[result.value].source = Result{place};
    graph_.nodes[place] = {
        DefinitionOf<Projections, ProjectionsSpec>::make(graph_[x].type, group.all),
        detail::join(labels, " + "),
        graph_.nodes[layers[0]].where,
        std::nullopt,
        group.operands,
        group.results,
        !group.caches.empty()};
    use_.runs[place] = true;
  }

  GraphNodes& graph_;
  std::size_t alignment_;
  Usage use_;
  std::map<ValueId, NodeId> only_readers_;
};

}  // namespace safednn::detail
