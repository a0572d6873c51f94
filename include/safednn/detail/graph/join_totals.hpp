#pragma once

// What makes a tensor and the totals of its channels are one call, so that its kernel may gather
// them.

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/piece_call.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// Whether `next` has nothing but totals of a result of `maker`, which is that parameter.
inline std::optional<std::size_t> totalled_result(const PieceCall& maker, const PieceCall& next) {
  const std::optional<RowReduction>& totals = next.definition.totals;
  if (!maker.definition.may_tally || !totals ||
      totals->shape.element_count() <= totals->rows.element_count())
    return std::nullopt;
  for (std::size_t i = 0; i < maker.operands.size(); ++i) {
    if (maker.definition.parameters()[i].role == Role::result &&
        maker.operands[i] == next.operands[0])
      return i;
  }
  return std::nullopt;
}

inline void append_totals(PieceCall& maker, std::size_t result, const PieceCall& next) {
  std::vector<std::size_t> buffers{workspace_buffer, maker.definition.tensor_at(result).buffer};
  for (std::size_t i = 1; i < next.operands.size(); ++i) {
    buffers.push_back(maker.definition.operand(next.definition.parameters()[i]).buffer);
    maker.operands.push_back(next.operands[i]);
  }
  RowReduction totals = *next.definition.totals;
  for (RowReduction::Input& input : totals.inputs)
    input.tensor.buffer = buffers[input.tensor.buffer];
  for (RowReduction::Result& one : totals.results) one.tensor.buffer = buffers[one.tensor.buffer];
  for (RouteOption& option : maker.definition.routes()) {
    option.write = [head = std::move(option.write), totals](Route& route) {
      head(route);
      write_totals_of_result(route, totals);
    };
  }
  maker.description += ", and " + next.description;
}

/// `calls` are those of the `pieces`.
inline void join_totals(std::vector<Piece>& pieces, std::vector<PieceCall>& calls) {
  std::vector<Piece> joined_pieces;
  std::vector<PieceCall> joined;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    joined_pieces.push_back(std::move(pieces[i]));
    joined.push_back(std::move(calls[i]));
    const auto result =
        i + 1 < calls.size() ? totalled_result(joined.back(), calls[i + 1]) : std::nullopt;
    if (!result) continue;
    append_totals(joined.back(), *result, calls[++i]);
    joined_pieces.back().push_back(pieces[i].front());
  }
  pieces.swap(joined_pieces);
  calls.swap(joined);
}

}  // namespace safednn::detail
