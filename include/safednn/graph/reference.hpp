#pragma once

// A graph computed on the host, by the references of its nodes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "safednn/graph/graph.hpp"
#include "safednn/ops/activation/reference.hpp"
#include "safednn/ops/arithmetic/reference.hpp"
#include "safednn/ops/attention/reference.hpp"
#include "safednn/ops/conversion/reference.hpp"
#include "safednn/ops/convolution/reference.hpp"
#include "safednn/ops/embedding/reference.hpp"
#include "safednn/ops/linear/reference.hpp"
#include "safednn/ops/local_response/reference.hpp"
#include "safednn/ops/matmul/reference.hpp"
#include "safednn/ops/pooling/reference.hpp"
#include "safednn/ops/reduction/reference.hpp"
#include "safednn/ops/softmax/reference.hpp"

namespace safednn {
namespace detail {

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
    for (NodeId id = 0; id < graph.all.size(); ++id) host.compute(id);

    std::vector<Values> outputs;
    for (const NodeId id : graph.outputs) outputs.push_back(std::move(*host.values_[id]));
    return outputs;
  }

 private:
  explicit HostGraph(const GraphNodes& graph)
      : graph_(graph), values_(graph.all.size()), reads_left_(graph.all.size()) {
    const std::vector<std::size_t> readers = graph.count_readers();
    for (const NodeId id : graph.outputs) reads_left_[id] = 1;
    for (NodeId id = 0; id < readers.size(); ++id) {
      for (const Edge& edge : graph[id].operands) reads_left_[edge.node] += readers[id] > 0 ? 1 : 0;
    }
  }

  /// Keeps only the values that are still to be read.
  void compute(NodeId id) {
    node_ = &graph_[id];
    if (reads_left_[id] == 0 || node_->operands.empty()) return;
    for (const Edge& edge : node_->operands) {
      if (!values_[edge.node]) values_[edge.node] = constant(graph_[edge.node]);
    }
    const auto* const computation = node_->as<Computation>();
    values_[id] =
        computation != nullptr
            ? std::visit([&](const auto& one) { return result(one.spec()); }, *computation)
            : view();
    for (const Edge& edge : node_->operands) {
      if (--reads_left_[edge.node] == 0) values_[edge.node].reset();
    }
  }

  static Values constant(const GraphNode& node) {
    if (const auto* const number = node.as<Number>()) return {Shape(), {number->value}};
    const auto* const host = node.as<HostConstant>();
    require(host != nullptr, [&] {
      return message("reference: the constant ", node.shape(),
                     " is on the device. Give constant() ",
                     "a HostTensor, and run the reference before upload().");
    });
    return converted(host->values(), node.type);
  }

  static Values converted(Values values, DataType type) {
    const auto through = [&](auto zero) {
      for (double& value : values.values())
        value = element_cast<double>(saturating_cast<decltype(zero)>(value));
      return std::move(values);
    };
    return with_element_type(type, through);
  }

  [[nodiscard]] Values view() const {
    const Layout& whole = graph_[node_->operands[0].node].layout;
    const gsl::span<const double> values = operand(0).values();
    std::vector<double> spread;
    if (whole != Layout(whole.shape())) {
      spread.resize(static_cast<std::size_t>(whole.span()));
      const double* next = values.data();
      for_each_offset(whole, [&](std::size_t offset) { spread[offset] = *next++; });
    }
    const gsl::span<const double> memory = spread.empty() ? values : spread;

    const auto start = static_cast<std::size_t>(node_->as<Alias>()->offset);
    std::vector<double> seen;
    for_each_offset(node_->layout, [&](std::size_t at) { seen.push_back(memory[start + at]); });
    return {node_->shape(), std::move(seen)};
  }

  [[nodiscard]] const Values& operand(std::size_t i) const {
    return *values_[node_->operands[i].node];
  }

  template <class T = double>
  [[nodiscard]] std::optional<HostTensor<T>> named(const char* name) const {
    const std::optional<NodeId> id = find_edge(node_->operands, name);
    return id ? std::optional(values_[*id]->template as<T>()) : std::nullopt;
  }

  template <class Spec>
  [[nodiscard]] Values result(const Spec& spec) const {
    if constexpr (std::is_base_of_v<Fusion, Spec>) {
      return reference::forward(spec, operand(0), operand(1), named("bias"), named("residual"));
    } else if constexpr (std::is_base_of_v<UnarySpec, Spec>) {
      return reference::forward(spec, operand(0));
    } else {
      return reference::forward(spec, operand(0), operand(1));
    }
  }

  [[nodiscard]] Values result(const ConversionSpec& spec) const {
    const DataType type = spec.output_type();
    return type == spec.input_type() ? operand(0) : converted(operand(0), type);
  }

  [[nodiscard]] Values result(const ReductionSpec& spec) const {
    return spec.locates() ? reference::indices(spec, operand(0)).as<double>()
                          : reference::forward(spec, operand(0));
  }

  [[nodiscard]] Values result(const NormSpec& spec) const {
    return reference::forward(
        spec, operand(0),
        {named("scale"), named("bias"), named("running_mean"), named("running_variance")});
  }

  [[nodiscard]] Values result(const AttentionSpec& spec) const {
    return reference::forward(spec, operand(0), operand(1), operand(2),
                              {named("bias"), named("mask"), named<std::int32_t>("query_lengths"),
                               named<std::int32_t>("key_lengths")});
  }

  const GraphNodes& graph_;
  std::vector<std::optional<Values>> values_;
  std::vector<std::size_t> reads_left_;
  const GraphNode* node_ = nullptr;
};

}  // namespace detail

namespace reference {

/// The outputs of `graph`, whose constants must be on the host. Only those and conversions round
/// to their element type.
[[nodiscard]] inline std::vector<HostTensor<double>> forward(
    const Graph& graph, std::vector<HostTensor<double>> inputs) {
  return detail::HostGraph::run(detail::GraphAccess::nodes(graph), std::move(inputs));
}

}  // namespace reference
}  // namespace safednn
