#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/core/narrowing.hpp"
#include "safednn/detail/graph/host_graph.hpp"

namespace safednn::detail {

/// Within one kernel these values would have stayed in float, so they must survive their own type.
inline bool survives_storing(DataType type, const HostTensor<double>& values) {
  double most = 0;
  for (const double value : values.values()) {
    if (!is_finite(value)) return false;
    most = std::max(most, std::abs(value));
  }
  constexpr double least_normal_half = 0x1p-14;
  return can_hold(type, most) &&
         (type != DataType::float16 || most == 0 || most >= least_normal_half);
}

/// Makes constants of the values that follow from constants on the host.
class ConstantFolder {
 public:
  static void fold(GraphNodes& graph) {
    ConstantFolder folder(graph);
    const Usage use = graph.usage();
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (use.runs[id] && folder.is_worth_folding(graph.nodes[id])) folder.compute(graph.nodes[id]);
    }
    for (const ValueId id : graph.outputs) folder.is_read_[graph.owner(id)] = true;
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
      if (use.runs[id]) folder.settle(graph.nodes[id]);
    }
  }

 private:
  explicit ConstantFolder(GraphNodes& graph)
      : graph_(graph),
        known_(graph.values.size()),
        is_read_(graph.values.size()),
        is_chained_(graph.values.size()) {}

  /// Whether `node` reads only what the host knows, and the host is soon done with it.
  [[nodiscard]] bool is_worth_folding(const Node& node) const {
    constexpr std::int64_t few = 1 << 16;
    std::int64_t largest = 0;
    for (const Edge& edge : node.operands) {
      const ValueId id = graph_.owner(edge.value);
      const Value& owner = graph_[id];
      if (owner.as<HostConstant>() == nullptr && owner.as<Number>() == nullptr && !known_[id])
        return false;
      // Only the GPU checks indices and lengths.
      if (!node.pointwise &&
          (!is_floating_point(owner.type) || graph_[edge.value].shape().element_count() > few))
        return false;
      largest = std::max(largest, owner.shape().element_count());
    }
    return !node.results.empty() &&
           std::all_of(node.results.begin(), node.results.end(), [&](const Edge& edge) {
             const Value& result = graph_[edge.value];
             return !result.is_output && result.shape().element_count() <= std::max(largest, few);
           });
  }

  /// Whether one kernel would hand `operand` to `node` without rounding it.
  [[nodiscard]] bool is_link(const Node& node, ValueId operand) const {
    return node.pointwise && graph_.owner(operand) == operand &&
           graph_[operand].shape() == graph_[node.results[0].value].shape();
  }

  [[nodiscard]] HostTensor<double> operand_of(const Node& node, ValueId id) const {
    const Value& value = graph_[id];
    const ValueId owner = graph_.owner(id);
    if (const auto* const number = value.as<Number>()) return {Shape(), {number->value}};
    if (!known_[owner]) return converted(host_constant_of(graph_, id)->values(), value.type);
    if (is_link(node, id)) return *known_[id];
    const auto* const alias = value.as<Alias>();
    return converted(alias == nullptr ? *known_[id]
                                      : viewed(*known_[owner], graph_[owner].layout, value.layout,
                                               alias->offset),
                     value.type);
  }

  void compute(const Node& node) {
    std::deque<HostTensor<double>> values;
    HostOperands operands;
    for (const Edge& edge : node.operands)
      operands.add(edge.name, values.emplace_back(operand_of(node, edge.value)));
    HostResults results = node.definition->compute(operands);
    for (std::size_t i = 0; i < node.results.size(); ++i)
      known_[node.results[i].value] =
          std::make_shared<const HostTensor<double>>(std::move(results.at(i)));
  }

  /// Comes after the node's readers. A chain has no need of a constant, and would lose by its
  /// rounding.
  void settle(Node& node) {
    const auto& results = node.results;
    const bool is_unread =
        !node.updates_state && std::none_of(results.begin(), results.end(),
                                            [&](const Edge& edge) { return is_read_[edge.value]; });
    if (is_unread) return;
    const bool folds =
        !results.empty() && std::all_of(results.begin(), results.end(), [&](const Edge& edge) {
          const DataType type = graph_[edge.value].type;
          return known_[edge.value] && survives_storing(type, *known_[edge.value]) &&
                 !(node.pointwise && is_16_bit_float(type) && is_chained_[edge.value]);
        });
    if (folds) {
      for (const Edge& edge : results)
        graph_.values[edge.value].source =
            HostConstant{[values = known_[edge.value]] { return *values; }};
      return node.results.clear();
    }
    for (const Edge& edge : node.operands) {
      is_read_[graph_.owner(edge.value)] = true;
      if (is_link(node, edge.value)) is_chained_[edge.value] = true;
    }
  }

  GraphNodes& graph_;
  std::vector<std::shared_ptr<const HostTensor<double>>> known_;  // For each value, unrounded.
  std::vector<bool> is_read_, is_chained_;                        // By the nodes that stay.
};

}  // namespace safednn::detail
