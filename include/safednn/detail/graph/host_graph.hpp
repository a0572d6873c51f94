#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::detail {

/// What `view` sees, from `offset` on, of `values` that lie as `whole`.
inline HostTensor<double> viewed(const HostTensor<double>& values, const Layout& whole,
                                 const Layout& view, std::int64_t offset) {
  std::vector<double> spread;
  if (!whole.is_packed()) {
    spread.resize(static_cast<std::size_t>(whole.span()));
    const double* next = values.values().data();
    for_each_offset(whole, [&](std::size_t at) { spread[at] = *next++; });
  }
  const gsl::span<const double> memory = spread.empty() ? values.values() : spread;
  std::vector<double> seen;
  for_each_offset(
      view, [&](std::size_t at) { seen.push_back(memory[static_cast<std::size_t>(offset) + at]); });
  return {view.shape(), std::move(seen)};
}

/// Nothing unless `id` is a constant on the host, or a view of one.
inline std::optional<HostConstant> host_constant_of(const GraphNodes& graph, ValueId id) {
  const Value& owner = graph[graph.owner(id)];
  const auto* const constant = owner.as<HostConstant>();
  const auto* const alias = graph[id].as<Alias>();
  if (constant == nullptr) return std::nullopt;
  if (alias == nullptr) return *constant;
  if (constant->view != owner.layout) return std::nullopt;
  return HostConstant{constant->source, graph[id].layout, constant->offset + alias->offset};
}

inline double largest_of(const HostTensor<double>& tensor) {
  double most = 0;
  for (const double value : tensor.values()) most = std::max(most, std::abs(value));
  return most;
}

/// Computes a graph on the host, by the references of its nodes.
class HostGraph {
 public:
  using Values = HostTensor<double>;

  [[nodiscard]] static std::vector<Values> run(const GraphNodes& graph,
                                               std::vector<Values> inputs) {
    require(inputs.size() == graph.inputs.size(), [&] {
      return message("reference: the graph has ", graph.inputs.size(), " input(s), but ",
                     inputs.size(), " were given. Give them in the order of their declaration.");
    });
    HostGraph host(graph);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Shape& declared = graph[graph.inputs[i]].shape();
      require(inputs[i].shape() == declared, [&] {
        return message("reference: input ", i, " is ", inputs[i].shape(), ", but the graph has ",
                       declared, ". Give values of that shape.");
      });
      host.values_[graph.inputs[i]] = std::move(inputs[i]);
    }
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (host.runs_[id]) host.compute(graph.nodes[id]);
    }

    std::vector<Values> outputs;
    for (const ValueId id : graph.outputs) outputs.push_back(std::move(*host.values_[id]));
    return outputs;
  }

 private:
  explicit HostGraph(const GraphNodes& graph)
      : graph_(graph),
        runs_(graph.usage().runs),
        values_(graph.values.size()),
        reads_left_(graph.values.size()),
        is_stale_(graph.values.size()) {
    for (const ValueId id : graph.outputs) reads_left_[id] = 1;
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      for (const Edge& edge : graph.nodes[id].operands)
        reads_left_[graph.owner(edge.value)] += runs_[id] ? 1U : 0U;
    }
  }

  /// Keeps only the values that are still to be read.
  void compute(const Node& node) {
    HostResults weights = node.definition->host_weights();
    auto weight = weights.begin();
    HostOperands operands;
    for (const Edge& edge : node.operands) {
      const Value& value = graph_[edge.value];
      if (value.as<Held>() != nullptr && weight != weights.end())
        values_[edge.value] = converted(std::move(*weight++), value.type);
      operands.add(edge.name, value_of(edge.value));
    }
    HostResults results = node.definition->compute(operands);
    for (std::size_t i = 0; i < node.results.size(); ++i)
      values_[node.results[i].value] = std::move(results.at(i));
    for (const ValueId id : updated_operands(node)) is_stale_[graph_.owner(id)] = true;
    for (const Edge& edge : node.operands) {
      const ValueId owner = graph_.owner(edge.value);
      if (owner != edge.value) values_[edge.value].reset();
      if (--reads_left_[owner] == 0) values_[owner].reset();
    }
  }

  const Values& value_of(ValueId id) {  // NOLINT(misc-no-recursion): an alias's owner is none.
    require(!is_stale_[graph_.owner(id)], [&] {
      return message(
          "reference: the graph reads its state ", graph_[id].shape(),
          " after an update, which only a GPU can follow. Check a graph that reads it once.");
    });
    if (values_[id]) return *values_[id];
    const auto* const alias = graph_[id].as<Alias>();
    values_[id] = alias != nullptr ? viewed(value_of(alias->of), graph_[alias->of].layout,
                                            graph_[id].layout, alias->offset)
                                   : constant(graph_[id]);
    return *values_[id];
  }

  static Values constant(const Value& value) {
    if (const auto* const number = value.as<Number>()) return {Shape(), {number->value}};
    if (const auto* const state = value.as<NewState>()) return state->initial.value().values();
    require(!value.is_state(), [] {
      return "reference: the graph has state on the device, or a dropout with its random "
             "generator, which only a GPU can follow. Give state() a HostTensor, and leave dropout "
             "out.";
    });
    require(value.as<HostConstant>() != nullptr, [&] {
      return message("reference: the constant ", value.shape(),
                     " is on the device. Give constant() a HostTensor and weights() values on the "
                     "host, and run the reference before upload().");
    });
    return converted(std::get<HostConstant>(value.source).values(), value.type);
  }

  const GraphNodes& graph_;
  std::vector<bool> runs_;
  std::vector<std::optional<Values>> values_;
  std::vector<std::size_t> reads_left_;
  std::vector<bool> is_stale_;  // State that a node has updated.
};

}  // namespace safednn::detail
