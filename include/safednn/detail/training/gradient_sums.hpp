#pragma once

// What the readers of each value have contributed to its gradient.

#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/training/view_gradients.hpp"
#include "safednn/ops/arithmetic.hpp"

namespace safednn::detail {

/// Whether `id` is a copy in 16 bits of a float tensor that no node computes, such as a parameter,
/// or a view of such a copy. Its gradient is then never rounded.
inline bool is_rounded_copy(const GraphNodes& graph, ValueId id) {
  const Node* const node = graph.producer(graph.owner(id));
  return node != nullptr && node->as<ConversionArguments>() != nullptr &&
         is_16_bit_float(graph[id].type) && node->definition->type() == DataType::float32 &&
         graph.producer(graph.owner(node->operands[0].value)) == nullptr;
}

inline DataType gradient_type(const GraphNodes& graph, ValueId id) {
  return is_rounded_copy(graph, id) ? DataType::float32 : graph[id].type;
}

/// A gradient has the shape of its value. It keeps the type and the layout that it came in, until
/// something needs others.
class GradientSums {
 public:
  explicit GradientSums(GraphNodes& graph) noexcept : graph_(graph) {}

  void add(ValueId id, ValueId gradient, SourceLocation where) {
    const ValueId owner = graph_.owner(id);
    if (owner == id) return add_whole(id, gradient, where);
    const Layout whole = graph_[owner].layout;
    require(!overlaps_itself(whole), [&] {
      return message("it reads a view of a tensor that lies as ", whole,
                     ", whose elements share memory. "
                     "Declare that tensor without the broadcast, and use broadcast_to().");
    });
    Slice view{graph_[id].layout, graph_[id].as<Alias>()->offset};
    Shape distinct = view.layout.shape();
    for (std::size_t axis = 0; axis < distinct.rank(); ++axis) {
      if (view.layout.strides()[axis] == 0 && distinct[axis] > 1) distinct = distinct.with(axis, 1);
    }
    view.layout = Layout::strided(distinct, view.layout.strides());
    gradient = summed_to(graph_, gradient, distinct, gradient_type(graph_, id), where);
    if (!distinct.empty() && distinct.element_count() == whole.element_count() &&
        whole.is_dense() && view.layout.is_dense())
      return add_whole(owner, seen_as_whole(graph_, gradient, view.layout, whole, where), where);
    parts_[owner].push_back({gradient, view});
  }

  /// Takes out the sum so far, if it lies as `gradient` says. What adds to it then replaces it.
  [[nodiscard]] std::optional<ValueId> take_sum(ValueId id, const Parameter& gradient) {
    const auto sum = sums_.find(id);
    if (sum == sums_.end() || !gradient.layout.is_dense() ||
        graph_[sum->second].type != gradient.type || graph_[sum->second].layout != gradient.layout)
      return std::nullopt;
    return sums_.extract(sum).mapped();
  }

  /// For a value that is no view, after all its readers. Nothing if none has contributed.
  [[nodiscard]] std::optional<ValueId> total(ValueId id) {
    const SourceLocation where = graph_[id].where;
    if (auto parts = parts_.extract(id)) {
      assemblies_.emplace_back(graph_, std::move(parts.mapped()), gradient_type(graph_, id),
                               Layout(graph_[id].layout), where);
      add_whole(id, assemblies_.back().result(), where);
    }
    const auto sum = sums_.find(id);
    return sum != sums_.end() ? std::optional(sum->second) : std::nullopt;
  }

  /// `kept` are the gradients that later nodes may read.
  void finish(const std::vector<ValueId>& kept) {
    std::vector<std::size_t> reads = count_reads(graph_);
    for (const ValueId id : kept) ++reads[graph_.owner(id)];
    for (Assembly& assembly : assemblies_) assembly.finish(graph_, reads);
  }

 private:
  void add_whole(ValueId id, ValueId gradient, SourceLocation where) {
    const auto [sum, is_first] = sums_.emplace(id, gradient);
    if (is_first) return;
    const DataType type = gradient_type(graph_, id);
    const auto side = [&](ValueId one) {
      return Edge{"", graph_[one].type == type
                          ? one
                          : add_conversion(graph_, one, type, graph_[one].layout.dense(), where)};
    };
    // In the layout of the later one, whose kernel can then add the earlier.
    const auto adding = arithmetic(type, Operator::add).output(graph_[gradient].layout.dense());
    sum->second = NodeWriter::add(graph_, definition_of(adding),
                                  {side(gradient), side(sum->second)}, where)[0];
  }

  GraphNodes& graph_;
  std::map<ValueId, ValueId> sums_;
  std::map<ValueId, std::vector<Assembly::Part>> parts_;
  std::vector<Assembly> assemblies_;
};

}  // namespace safednn::detail
