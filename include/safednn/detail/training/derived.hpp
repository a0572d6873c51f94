#pragma once

// The nodes that training adds to a graph. None has a builder: each is one call, on fixed layouts.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"

namespace safednn::detail {

struct DerivedParts {
  std::string name;
  std::string text;  ///< With the call's parameters, it tells any two problems apart.
  std::function<CallDefinition(std::int64_t alignment)> describe;
  std::function<HostResults(const HostOperands&)> compute{};  ///< Null if only a `Trainer` has it.
  std::optional<Pointwise> pointwise{};
  std::shared_ptr<const Definition> operation{};  ///< That it is a call of, if any.
};

class DerivedDefinition final : public Definition {
 public:
  DerivedDefinition(DataType type, std::shared_ptr<const DerivedParts> parts) noexcept
      : Definition(type), parts_(std::move(parts)) {}

  [[nodiscard]] std::unique_ptr<Definition> clone() const override {
    return std::make_unique<DerivedDefinition>(type(), parts_);
  }
  [[nodiscard]] const char* name() const override { return parts_->name.c_str(); }

  // A pointwise one is never described, and so takes any layouts.
  void bind(const GivenOperands& /*given*/) override {}
  [[nodiscard]] std::optional<Layout>* output() noexcept override {
    return parts_->pointwise ? &output_ : nullptr;
  }

  void set_alignment(std::int64_t bytes) override { alignment_ = bytes; }
  void print(std::ostream& out) const override { out << parts_->text; }

  /// To a graph, all that a call writes are results.
  void describe(CallList& calls) const override {
    for (Parameter& one : calls.add(parts_->describe(alignment_)).parameters()) {
      if (one.role == Role::state) continue;
      one.role = one.access == Access::read ? Role::operand : Role::result;
    }
  }

  [[nodiscard]] HostResults compute(const HostOperands& operands) const override {
    return parts_->compute(operands);
  }
  [[nodiscard]] HostResults compute_training(Call /*call*/,
                                             const HostOperands& operands) const override {
    return compute(operands);
  }
  [[nodiscard]] std::optional<Pointwise> as_pointwise() const override { return parts_->pointwise; }
  void offer_chain(CallDefinition& /*call*/, const ChainSequel& /*chain*/) const override {}

  [[nodiscard]] std::vector<AnyView> hold(const Context& gpu, bool draws) const override {
    return parts_->operation->hold(gpu, draws);
  }
  [[nodiscard]] HostResults host_weights() const override { return {}; }

 private:
  [[nodiscard]] void* arguments_if(std::string_view /*tag*/) noexcept override { return nullptr; }

  std::shared_ptr<const DerivedParts> parts_;
  std::optional<Layout> output_;
  std::int64_t alignment_ = default_alignment;
};

/// With no operands or results yet.
inline Node derived_node(DataType type, DerivedParts parts, SourceLocation where) {
  const auto shared = std::make_shared<const DerivedParts>(std::move(parts));
  Node node{std::make_shared<const DerivedDefinition>(type, shared), shared->name, where,
            shared->pointwise};
  node.origin = node.definition;
  return node;
}

/// A new result for `node`, which is to be added next.
inline ValueId add_result(GraphNodes& graph, Node& node, const char* name, DataType type,
                          const Layout& layout) {
  node.results.push_back(
      {name, graph.add({type, layout, Result{graph.nodes.size()}, "", node.where})});
  return node.results.back().value;
}

/// A constant that has `value` everywhere, and the memory of one element.
inline ValueId add_filled(GraphNodes& graph, DataType type, const Shape& shape, double value) {
  const ValueId one =
      graph.add({type, Shape(), HostConstant::of({Shape(), {value}}, type, Shape())});
  return shape.rank() == 0 ? one : graph.add_alias(one, Layout(Shape()).broadcast_to(shape));
}

/// For each value, how many of all the nodes' operands are it or a view of it.
inline std::vector<std::size_t> count_reads(const GraphNodes& graph) {
  std::vector<std::size_t> reads(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const Edge& edge : node.operands) ++reads[graph.owner(edge.value)];
  }
  return reads;
}

}  // namespace safednn::detail
