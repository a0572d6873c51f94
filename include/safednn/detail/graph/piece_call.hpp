#pragma once

// A piece as one call for the planner. It has the routes of its first operation, each followed by
// the part of the chain that the operation cannot take in.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/chain.hpp"
#include "safednn/detail/graph/cutting.hpp"
#include "safednn/ops/common/chain_route.hpp"

namespace safednn::detail {

struct PieceCall {
  CallDefinition definition;
  std::string description;        ///< Tells any two problems apart, for the cache.
  std::vector<ValueId> operands;  ///< One for each of the call's parameters.
};

class PieceWriter {
 public:
  /// `alignment` is that of the graph's inputs and outputs.
  [[nodiscard]] static PieceCall write(const GraphNodes& graph, const Piece& piece,
                                       std::size_t alignment) {
    PieceWriter writer(graph, piece, alignment);
    writer.node(0).pointwise ? writer.write_map() : writer.write_heavy();
    return std::move(writer.call_);
  }

 private:
  PieceWriter(const GraphNodes& graph, const Piece& piece, std::size_t alignment)
      : graph_(graph),
        piece_(piece),
        alignment_(alignment),
        edges_(node(0).operands),
        rest_(piece),
        call_{{{Call::forward}, node(0).definition->type(), default_alignment}, {}, {}} {}

  [[nodiscard]] const Node& node(std::size_t i) const { return graph_.nodes[piece_[i]]; }

  /// The last node's, and then any further ones of the first.
  [[nodiscard]] std::vector<Edge> results() const {
    std::vector<Edge> all = node(0).results;
    if (piece_.size() > 1) all[0] = node(piece_.size() - 1).results[0];
    return all;
  }

  void write_map() {
    const TensorRef y = declare(results()[0].value, Access::write);
    add_links();
    add_map_route(call_.definition, y, chain_.expression(), chain_.inputs());
    call_.description = "map: " + chain_.expression();
  }

  void write_heavy() {
    const std::unique_ptr<Definition> head = node(0).definition->clone();
    auto* const fusion = head->as<FusionArguments>();
    take_in(piece_.front());
    while (fusion != nullptr && absorb(*fusion)) {
    }
    const bool has_absorbed = rest_.size() + 1 < piece_.size();
    head->set_alignment(common_alignment());
    call_ = {first_call_of(*head), message(std::setprecision(17), *head), {}};

    const std::vector<Edge> written = results();
    std::size_t next_operand = 0, next_result = 0;
    for (const Parameter& parameter : call_.definition.parameters()) {
      if (parameter.role == Role::result) {
        call_.operands.push_back(written.at(next_result++).value);
      } else {  // What it took in may belong anywhere.
        call_.operands.push_back(has_absorbed ? *find_edge(edges_, parameter.name)
                                              : edges_.at(next_operand++).value);
      }
    }
    if (rest_.empty() || graph_[results()[0].value].shape().empty()) return;
    append_chain();
    if (!is_16_bit_float(graph_[results()[0].value].type)) return;
    head->offer_chain(call_.definition,
                      {[chain = chain_](std::size_t axis, std::size_t cudnn_axis) {
                        return chain.sequel(axis, cudnn_axis);
                      }});
  }

  /// Ends each route with the rest of the nodes.
  void append_chain() {
    const auto place = std::find(call_.operands.begin(), call_.operands.end(), results()[0].value);
    const TensorRef y =
        call_.definition.tensor_at(static_cast<std::size_t>(place - call_.operands.begin()));
    links_[head_result_] = chain_.start_from(y);
    add_links();
    call_.description += ", then " + chain_.expression();
    call_.definition.totals.reset();
    call_.definition.has_chain = true;
    call_.definition.end_routes_with(
        [y, sequel = chain_.as_sequel()](Route& route) { route.add_sequel(sequel, y); });
  }

  void add_links() {
    for (const NodeId id : rest_) {
      const Node& link = graph_.nodes[id];
      std::vector<Chain::Side> sides;
      for (const Edge& edge : link.operands) {
        if (const auto earlier = links_.find(edge.value); earlier != links_.end()) {
          sides.push_back(earlier->second);
        } else if (const auto* const number = graph_[edge.value].as<Number>()) {
          sides.push_back({number->value});
        } else {
          sides.push_back(chain_.side_for(declare(edge.value, Access::read)));
        }
      }
      const ValueId result = link.results[0].value;
      links_[result] = chain_.add(*link.pointwise, graph_[result].type, std::move(sides));
    }
  }

  /// Has the first operation compute that node.
  void take_in(NodeId id) {
    rest_.erase(std::find(rest_.begin(), rest_.end(), id));
    if (!graph_.nodes[id].results.empty()) head_result_ = graph_.nodes[id].results[0].value;
  }

  /// Makes the next node a part of `activation(sums + bias + residual)`, if it can be one.
  bool absorb(FusionArguments& fusion) {
    if (!fusion.activation.is_identity() || readers_in(graph_, rest_, head_result_) != 1)
      return false;
    const NodeId id = *std::find_if(rest_.begin(), rest_.end(), [&](NodeId one) {
      return readers_in(graph_, {one}, head_result_) > 0;
    });
    const Pointwise& next = *graph_.nodes[id].pointwise;
    if (next.activation) {
      fusion.activation = *next.activation;
      take_in(id);
      return true;
    }
    if (next.kind != Operator::add) return false;
    const std::vector<Edge>& sides = graph_.nodes[id].operands;
    const ValueId other = sides[sides[0].value == head_result_ ? 1 : 0].value;
    const auto* const result = graph_[other].as<Result>();
    if (graph_[other].as<Number>() != nullptr ||
        (result != nullptr && std::count(piece_.begin(), piece_.end(), result->node) > 0))
      return false;
    const Layout& layout = graph_[other].layout;
    const Shape& shape = graph_[head_result_].shape();
    if (!fusion.bias && is_per_channel(layout, shape, axis_of(shape, fusion.channel_axis))) {
      fusion.bias = true;
      edges_.push_back({"bias", other});
    } else if (!fusion.residual && layout.shape() == shape) {
      fusion.residual = true;
      fusion.residual_layout = layout;
      edges_.push_back({"residual", other});
    } else {
      return false;
    }
    take_in(id);
    return true;
  }

  /// A parameter of the chain's own: a later link may find the first operation's overwritten.
  TensorRef declare(ValueId id, Access access) {
    if (const auto known = declared_.find(id); known != declared_.end()) return known->second;
    const Value& value = graph_[id];
    const bool may_be_result = access == Access::read && node(0).pointwise;
    call_.operands.push_back(id);
    const TensorRef tensor = call_.definition.operand(
        {"a tensor", access, value.type, value.layout, alignment_of(id), nullptr, may_be_result});
    return declared_.emplace(id, tensor).first->second;
  }

  [[nodiscard]] std::size_t alignment_of(ValueId id) const {
    return graph_.alignment_of(id, alignment_);
  }

  /// An operation assumes one for all its tensors, but none for indices, lengths and masks.
  [[nodiscard]] std::int64_t common_alignment() const {
    std::size_t least = default_alignment;
    for (const Edge& result : results()) least = std::min(least, alignment_of(result.value));
    for (const Edge& edge : edges_) {
      const DataType type = graph_[edge.value].type;
      if (is_floating_point(type) || type == node(0).definition->type())
        least = std::min(least, alignment_of(edge.value));
    }
    return Integer(least);
  }

  const GraphNodes& graph_;
  const Piece& piece_;
  std::size_t alignment_;
  std::vector<Edge> edges_;  // Of the first operation, with what it took in.
  Piece rest_;               // The nodes that it has not.
  ValueId head_result_ = 0;
  std::map<ValueId, Chain::Side> links_;
  std::map<ValueId, TensorRef> declared_;
  Chain chain_;
  PieceCall call_;
};

}  // namespace safednn::detail
