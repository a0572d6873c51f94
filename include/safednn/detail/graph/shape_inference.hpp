#pragma once

// Adding a node: its operands' layouts go into the operation's spec, which checks them and gives
// the result's.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/nodes.hpp"
#include "safednn/ops/conversion.hpp"
#include "safednn/ops/linear.hpp"

namespace safednn::detail {

/// What an operation was applied to: first the operands without a name.
class GivenOperands {
 public:
  GivenOperands(const GraphNodes& graph, const std::vector<Edge>& edges) noexcept
      : graph_(graph), edges_(edges) {}

  /// Sets `layouts` to those of the operands without a name, which `what` lists.
  void take(std::initializer_list<std::optional<Layout>*> layouts, const char* what) const {
    std::size_t count = 0;
    while (count < edges_.size() && edges_[count].name == nullptr) ++count;
    require(count == layouts.size(), [&] {
      return message("it is applied to ", count, " operand(s), but takes ", layouts.size(),
                     ". Give ", what, ", and then any others by name, as in {sd::bias(b)}.");
    });
    for (std::size_t i = 0; i < count; ++i) {
      std::optional<Layout>& declared = *layouts.begin()[i];
      const Layout& actual = graph_[edges_[i].node].layout;
      require(!declared || declared->shape() == actual.shape(), [&] {
        return message("its builder was told ", declared->shape(), ", but the operand is ",
                       actual.shape(), ". Leave the operands' layouts out of the builder.");
      });
      declared = actual;
    }
  }

  [[nodiscard]] const GraphNode& first() const { return graph_[edges_.front().node]; }

  /// Null if there is none.
  [[nodiscard]] const GraphNode* named(const char* name) const {
    const std::optional<NodeId> id = find_edge(edges_, name);
    return id ? &graph_[*id] : nullptr;
  }

 private:
  const GraphNodes& graph_;
  const std::vector<Edge>& edges_;
};

// Each `declare` does what the builder's setters would for these operands.

inline void declare(UnaryArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
}

inline void declare(NormArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
  if (given.named("bias") != nullptr) arguments.bias = true;
}

inline void declare(ConversionArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
}

inline void declare(BinaryArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.left, &arguments.right}, "the left and the right side");
}

inline void declare_fusion(FusionArguments& arguments, const GivenOperands& given) {
  arguments.bias = arguments.bias || given.named("bias") != nullptr;
  if (const GraphNode* const residual = given.named("residual")) {
    arguments.residual = true;
    arguments.residual_layout = residual->layout;
  }
}

inline void declare(ConvolutionArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.filter}, "the input and the filter");
  declare_fusion(arguments, given);
}

inline void declare(LinearArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.weight}, "the input and the weight");
  declare_fusion(arguments, given);
}

inline void declare(EmbeddingArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.indices, &arguments.table}, "the indices and the table");
  arguments.index_type = given.first().type;
}

inline void declare(AttentionArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.query, &arguments.key, &arguments.value},
             "the query, the key and the value");
  if (const GraphNode* const bias = given.named("bias")) arguments.bias = bias->layout;
  if (const GraphNode* const mask = given.named("mask")) {
    arguments.mask = mask->layout;
    arguments.mask_type = mask->type;
  }
  arguments.query_lengths = arguments.query_lengths || given.named("query_lengths") != nullptr;
  arguments.key_lengths = arguments.key_lengths || given.named("key_lengths") != nullptr;
}

inline NodeId add_alias(GraphNodes& graph, NodeId of, const Layout& layout,
                        std::int64_t offset = 0) {
  if (const auto* const earlier = graph[of].as<Alias>()) offset += earlier->offset;
  return graph.add({graph[of].type, layout, Alias{offset}, "view", {{"x", graph.owner(of)}}});
}

inline NodeId add_conversion(GraphNodes& graph, NodeId of, DataType type, const Layout& layout,
                             SourceLocation where) {
  const AppliedConversion copy{graph[of].type, {type, graph[of].layout, layout}, conversion_calls};
  return graph.add({type, copy.spec().output(), copy, "conversion", {{"x", of}}, where});
}

/// Takes the operand for `parameter` out of `given`, and checks it.
inline NodeId match_operand(GraphNodes& graph, const Parameter& parameter, std::vector<Edge>& given,
                            SourceLocation where) {
  const std::string_view name = parameter.name;
  const auto edge = std::find_if(given.begin(), given.end(), [&](const Edge& one) {
    return one.name == nullptr || name == one.name;
  });
  require(edge != given.end(), [&] {
    return message("it needs sd::", name, ", but has none. Pass {sd::", name,
                   "(symbol)} as the last argument, or turn it off on the builder.");
  });
  const NodeId id = edge->node;
  given.erase(edge);

  const GraphNode& node = graph[id];
  require(node.type == parameter.type, [&] {
    return message(name, " holds ", node.type, ", but ", parameter.type,
                   " is expected. Convert it with .to<", parameter.type, ">(), or declare it so.");
  });
  require(node.shape() == parameter.layout.shape(), [&] {
    const bool reshapes = node.shape().element_count() == parameter.layout.shape().element_count();
    return message(name, " is ", node.shape(), ", but ", parameter.layout.shape(),
                   " is expected. Give that shape", reshapes ? ", with reshaped()." : ".");
  });
  if (node.layout == parameter.layout) return id;
  return add_conversion(graph, id, node.type, parameter.layout, where);
}

/// Completes `node` from the `calls` of its operation, and adds it.
inline NodeId add_call(GraphNodes& graph, GraphNode node, const std::vector<CallDefinition>& calls,
                       std::vector<Edge> given) {
  for (const Parameter& parameter : calls[0].parameters()) {
    require(calls.size() == 1 && parameter.access != Access::accumulate,
            [] { return "a graph only runs inference. Leave out training() and dropout()."; });
    if (parameter.access == Access::read) {
      node.operands.push_back({parameter.name, match_operand(graph, parameter, given, node.where)});
    } else {
      node.type = parameter.type;
      node.layout = parameter.layout;
    }
  }
  require(given.empty(), [&] {
    return message("sd::", given[0].name,
                   find_edge(node.operands, given[0].name)
                       ? " is given twice. Give it once."
                       : " is no operand of it. Leave it out; to add a tensor, use +.");
  });
  return graph.add(std::move(node));
}

template <class Arguments, class Spec>
NodeId add_computation(GraphNodes& graph, Applied<Arguments, Spec> applied,
                       const std::vector<Edge>& given, SourceLocation where) {
  declare(applied.arguments, GivenOperands(graph, given));
  return add_call(graph, {applied.type, Shape(), applied, applied.arguments.name(), {}, where},
                  applied.calls_of(applied.spec()), given);
}

/// A product with a single matrix becomes a linear layer, which can take in what follows it.
inline NodeId add_computation(GraphNodes& graph, const AppliedMatmul& product,
                              const std::vector<Edge>& given, SourceLocation where) {
  const NodeId id = add_computation<MatmulArguments, MatmulSpec>(graph, product, given, where);
  const Layout right = graph[given[1].node].layout;
  if (right.rank() != 2 || right.shape().empty()) return id;

  AppliedLinear layer{product.type, {}, linear_calls};
  layer.arguments.output = graph[id].layout;
  graph.all.pop_back();
  const NodeId weight = add_alias(graph, given[1].node, right.transposed());
  return add_computation(graph, layer, {given[0], {nullptr, weight}}, where);
}

}  // namespace safednn::detail
