#pragma once

// In training, a tensor is stored although the next piece reads it. The two pieces become one call,
// so that one kernel may do both.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/piece_call.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// That result of `maker`, if it has it.
inline std::optional<TensorRef> result_of(const PieceCall& maker, ValueId id) {
  for (std::size_t i = 0; i < maker.operands.size(); ++i) {
    if (maker.definition.parameters()[i].role == Role::result && maker.operands[i] == id)
      return maker.definition.tensor_at(i);
  }
  return std::nullopt;
}

inline TensorRef adopt_operand(PieceCall& maker, const PieceCall& next, std::size_t i) {
  maker.operands.push_back(next.operands[i]);
  return maker.definition.operand(next.definition.parameters()[i]);
}

inline void end_routes_with(PieceCall& maker, const PieceCall& next, const RouteWriter& write) {
  maker.definition.end_routes_with(write);
  maker.description += ", and " + next.description;
}

/// Joins `next` to `maker` if it has nothing but totals of one of its results.
inline bool join_totals(PieceCall& maker, const PieceCall& next) {
  if (!maker.definition.may_tally || !next.definition.totals) return false;
  RowReduction totals = *next.definition.totals;
  const std::optional<TensorRef> result = result_of(maker, next.operands[0]);
  if (!result || totals.shape.element_count() <= totals.rows.element_count()) return false;
  std::vector<std::size_t> buffers{workspace_buffer, result->buffer};
  for (std::size_t i = 1; i < next.operands.size(); ++i)
    buffers.push_back(adopt_operand(maker, next, i).buffer);
  for (RowReduction::Input& input : totals.inputs)
    input.tensor.buffer = buffers[input.tensor.buffer];
  for (RowReduction::Result& one : totals.results) one.tensor.buffer = buffers[one.tensor.buffer];
  end_routes_with(maker, next, [totals](Route& route) { write_totals_of_result(route, totals); });
  return true;
}

/// The same if `next`, which ends in the node `last`, is just an activation of a product.
inline bool join_activation(PieceCall& maker, const PieceCall& next, const Node& last) {
  if (!maker.definition.is_product() || !last.pointwise || !last.pointwise->activation)
    return false;
  const std::optional<TensorRef> result = result_of(maker, last.operands[0].value);
  const TensorRef to = next.definition.tensor_at(0);
  if (!result || result->shape().empty() || result->type != to.type || result->layout != to.layout)
    return false;
  const ActivatedCopy copy{*last.pointwise->activation, adopt_operand(maker, next, 0)};
  end_routes_with(maker, next,
                  [copy, from = *result](Route& route) { route.add_copy(copy, from); });
  return true;
}

/// `calls` are those of the `pieces`.
inline void join_calls(const GraphNodes& graph, std::vector<Piece>& pieces,
                       std::vector<PieceCall>& calls) {
  const auto is_derived = [](const Node& node) { return node.origin != nullptr; };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_derived)) return;
  std::vector<Piece> joined_pieces;
  std::vector<PieceCall> joined;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    joined_pieces.push_back(std::move(pieces[i]));
    PieceCall& maker = joined.emplace_back(std::move(calls[i]));
    if (i + 1 < calls.size() &&
        (join_totals(maker, calls[i + 1]) ||
         join_activation(maker, calls[i + 1], graph.nodes[pieces[i + 1].back()])))
      joined_pieces.back().push_back(pieces[++i].front());
  }
  pieces.swap(joined_pieces);
  calls.swap(joined);
}

}  // namespace safednn::detail
