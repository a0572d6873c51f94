#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iomanip>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/constant_cache.hpp"
#include "safednn/detail/graph/host_graph.hpp"

namespace safednn::detail {

/// Makes constants of the values that follow from constants on the host.
class ConstantFolder {
 public:
  static void fold(GraphNodes& graph, ConstantCache& cache) {
    ConstantFolder folder(graph, cache);
    const Usage use = graph.usage();
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (use.runs[id] && folder.is_worth_folding(graph.nodes[id])) folder.name(graph.nodes[id]);
    }
    for (const ValueId id : graph.outputs) folder.is_read_[graph.owner(id)] = true;
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
      if (use.runs[id]) folder.settle(id);
    }
  }

 private:
  ConstantFolder(GraphNodes& graph, ConstantCache& cache)
      : graph_(graph),
        cache_(cache),
        names_(graph.values.size()),
        known_(graph.values.size()),
        is_computed_(graph.nodes.size()),
        is_read_(graph.values.size()),
        is_chained_(graph.values.size()) {}

  /// Whether `node` reads only what the host knows, and the host is soon done with it.
  [[nodiscard]] bool is_worth_folding(const Node& node) const {
    if (node.origin) return false;
    std::int64_t largest = 0;
    for (const Edge& edge : node.operands) {
      const ValueId id = graph_.owner(edge.value);
      const Value& owner = graph_[id];
      if (!host_constant_of(graph_, edge.value) && owner.as<Number>() == nullptr &&
          names_[id].empty())
        return false;
      // Only the GPU checks indices and lengths.
      if (!node.pointwise && (!is_floating_point(owner.type) ||
                              graph_[edge.value].shape().element_count() > few_elements))
        return false;
      largest = std::max(largest, owner.shape().element_count());
    }
    return !node.results.empty() &&
           std::all_of(node.results.begin(), node.results.end(), [&](const Edge& edge) {
             const Value& result = graph_[edge.value];
             return !result.is_output && !result.lies_in &&
                    result.shape().element_count() <= std::max(largest, few_elements);
           });
  }

  /// Names its results by how they come about.
  void name(const Node& node) {
    std::string key = message(std::setprecision(17), *node.definition);
    for (const Edge& edge : node.operands) {
      const Value& value = graph_[edge.value];
      const std::string& earlier = names_[graph_.owner(edge.value)];
      if (const auto* const number = value.as<Number>()) {
        key += message(std::setprecision(17), ' ', number->value);
      } else if (earlier.empty()) {
        key += cache_.name_of(*host_constant_of(graph_, edge.value));
      } else {
        key += message(earlier, value.layout, graph_.offset_bytes(edge.value),
                       is_link(node, edge.value));
      }
    }
    for (const Edge& edge : node.results) names_[edge.value] = cache_.short_name(key + edge.name);
  }

  /// Whether one kernel would hand `operand` to `node` without rounding it.
  [[nodiscard]] bool is_link(const Node& node, ValueId operand) const {
    return node.pointwise && graph_.owner(operand) == operand &&
           graph_[operand].shape() == graph_[node.results[0].value].shape();
  }

  /// Nothing if a double may have rounded it.
  [[nodiscard]] std::optional<HostTensor<double>> operand_of(const Node& node, ValueId id) const {
    const Value& value = graph_[id];
    const ValueId owner = graph_.owner(id);
    if (const auto* const number = value.as<Number>()) return {{Shape(), {number->value}}};
    if (names_[owner].empty())
      return if_exact(converted(host_constant_of(graph_, id)->values(), value.type), value.type);
    if (!known_[owner] || is_link(node, id)) return known_[owner];
    const auto* const alias = value.as<Alias>();
    return converted(alias == nullptr ? *known_[id]
                                      : viewed(*known_[owner], graph_[owner].layout, value.layout,
                                               alias->offset),
                     value.type);
  }

  static std::optional<HostTensor<double>> if_exact(HostTensor<double> values, DataType type) {
    if (type == DataType::int64 && largest_of(values) >= first_inexact_integer) return std::nullopt;
    return values;
  }

  /// And the nodes that lead to it.
  void compute_up_to(NodeId last) {
    std::set<NodeId> needed{last};
    for (auto id = needed.rbegin(); id != needed.rend(); ++id) {  // It meets those that it adds.
      for (const Edge& edge : graph_.nodes[*id].operands) {
        const auto* const result = graph_[graph_.owner(edge.value)].as<Result>();
        if (result != nullptr && !is_computed_[result->node]) needed.insert(result->node);
      }
    }
    for (const NodeId id : needed) {
      if (!is_computed_[id]) compute(graph_.nodes[id]);
      is_computed_[id] = true;
    }
  }

  void compute(const Node& node) {
    std::deque<std::optional<HostTensor<double>>> values;
    HostOperands operands;
    for (const Edge& edge : node.operands) {
      if (!values.emplace_back(operand_of(node, edge.value))) return;
      operands.add(edge.name, *values.back());
    }
    HostResults results = node.definition->compute(operands);
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      const ValueId id = node.results[i].value;
      known_[id] = if_exact(std::move(results.at(i)), graph_[id].type);
    }
  }

  /// The node's results; or none, if one does not survive its own type. Within one kernel it would
  /// have stayed in float.
  std::vector<HostConstant> constants_from(NodeId id) {
    compute_up_to(id);
    std::vector<HostConstant> constants;
    for (const Edge& edge : graph_.nodes[id].results) {
      const Value& value = graph_[edge.value];
      const std::optional<HostTensor<double>>& known = known_[edge.value];
      if (!known ||
          !std::all_of(known->values().begin(), known->values().end(),
                       [](double one) { return is_finite(one); }) ||
          !is_in_range(value.type, largest_of(*known)))
        return {};
      constants.push_back(HostConstant::of(*known, value.type, value.layout));
    }
    return constants;
  }

  /// Comes after the node's readers. A chain has no need of a constant, and would lose by its
  /// rounding.
  void settle(NodeId id) {
    Node& node = graph_.nodes[id];
    const auto& results = node.results;
    const bool is_unread =
        !node.updates_state && std::none_of(results.begin(), results.end(),
                                            [&](const Edge& edge) { return is_read_[edge.value]; });
    if (!is_unread && !folds(id)) {
      for (const Edge& edge : node.operands) {
        is_read_[graph_.owner(edge.value)] = true;
        if (is_link(node, edge.value)) is_chained_[edge.value] = true;
      }
    }
    for (const Edge& edge : results) known_[edge.value].reset();
    if (!results.empty() && graph_[results[0].value].as<HostConstant>() != nullptr)
      node.results.clear();
  }

  bool folds(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (node.results.empty()) return false;
    const ValueId first = node.results[0].value;
    if (names_[first].empty() ||
        (node.pointwise && is_16_bit_float(graph_[first].type) && is_chained_[first]))
      return false;
    const std::vector<HostConstant>& constants =
        cache_.on_host(names_[first], [&] { return constants_from(id); });
    for (std::size_t i = 0; i < constants.size(); ++i)
      graph_.values[node.results[i].value].source = constants[i];
    return !constants.empty();
  }

  GraphNodes& graph_;
  ConstantCache& cache_;
  std::vector<std::string> names_;                        // For each value that might fold.
  std::vector<std::optional<HostTensor<double>>> known_;  // Unrounded.
  std::vector<bool> is_computed_;                         // For each node.
  std::vector<bool> is_read_, is_chained_;                // By the nodes that stay.
};

}  // namespace safednn::detail
