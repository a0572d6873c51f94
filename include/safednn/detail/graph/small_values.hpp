#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "safednn/detail/graph/host_graph.hpp"

namespace safednn::detail {

/// Computes single values of a graph while it is being written, as a model's shapes need.
class SmallValues {
 public:
  using Values = std::optional<HostTensor<double>>;

  /// It computes no value of over `most` elements.
  SmallValues(const GraphNodes& graph, std::int64_t most) noexcept : graph_(graph), most_(most) {}

  /// Nothing if the host does not know it, or would take long, or might round an integer.
  const Values& of(ValueId id) {  // NOLINT(misc-no-recursion): `depth_` ends it.
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    constexpr int deepest = 64;
    ++depth_;
    Values values = depth_ <= deepest && graph_[id].shape().element_count() <= most_ ? compute(id)
                                                                                     : std::nullopt;
    --depth_;
    // The ends of int64_t, which stand for "no limit" in a slice, saturate to themselves.
    const auto is_rounded = [](double one) {
      return std::abs(one) >= first_inexact_integer && std::abs(one) != 0x1p63;
    };
    if (values && graph_[id].type == DataType::int64 &&
        std::any_of(values->values().begin(), values->values().end(), is_rounded))
      values.reset();
    return known_[id] = std::move(values);
  }

 private:
  /// As against copying or choosing.
  static bool calculates(const Node& node) {
    const std::optional<Operator> kind = node.pointwise ? node.pointwise->kind : std::nullopt;
    return kind && kind != Operator::minimum && kind != Operator::maximum;
  }

  Values compute(ValueId id) {  // NOLINT(misc-no-recursion)
    const Value& value = graph_[id];
    if (const auto* const number = value.as<Number>()) return {{Shape(), {number->value}}};
    if (const auto constant = host_constant_of(graph_, id))
      return converted(constant->values(), value.type);
    if (const auto* const alias = value.as<Alias>()) {
      const Values& whole = of(alias->of);
      if (!whole) return std::nullopt;
      return viewed(*whole, graph_[alias->of].layout, value.layout, alias->offset);
    }
    const Node* const node = graph_.producer(id);
    if (node == nullptr) return std::nullopt;
    HostOperands operands;
    for (const Edge& edge : node->operands) {
      const Values& operand = of(edge.value);
      if (!operand || (calculates(*node) && value.type == DataType::int64 &&
                       largest_of(*operand) >= first_inexact_integer))
        return std::nullopt;
      operands.add(edge.name, *operand);
    }
    std::size_t index = 0;
    while (node->results[index].value != id) ++index;
    return converted(std::move(node->definition->compute(operands).at(index)), value.type);
  }

  const GraphNodes& graph_;
  std::int64_t most_;
  int depth_ = 0;
  std::map<ValueId, Values> known_;
};

}  // namespace safednn::detail
