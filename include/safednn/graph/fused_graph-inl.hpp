#pragma once

#include <cstddef>
#include <map>

#include "safednn/detail/graph/schedule.hpp"
#include "safednn/graph/fused_graph.hpp"

namespace safednn {
namespace detail {

inline const PieceExecutable& piece_of(const OperationState& graph, std::size_t index) {
  return static_cast<const PieceExecutable&>(*graph.plan(0).steps.at(index));
}

}  // namespace detail

SAFEDNN_INLINE Report FusedGraph::time_pieces() const {
  detail::ContextState& context = state().context();
  const detail::ThreadGuard guard(context.user);
  const auto scope = context.handle.stream().scope();
  context.handle.stream().require_not_capturing("timing a graph's pieces");
  context.require_own_stream();
  const Handle recorder(Stream::create(context.handle.device(), cudaStreamNonBlocking));
  Report report = explain();
  for (std::size_t i = 0; i < report.plans.size(); ++i)
    report.plans[i].microseconds = detail::piece_of(state(), i).time(context, recorder);
  context.allocator.release_unused();
  return report;
}

SAFEDNN_INLINE Report FusedGraph::verify() const {
  const detail::OperationState& own = state();
  std::map<const detail::CallDefinition*, detail::Verification>
      known;  // Pieces that are alike share one.
  return verified(own.context(), own.report(), [&](std::size_t i) {
    const detail::PieceExecutable& piece = detail::piece_of(own, i);
    if (const auto found = known.find(&piece.call()); found != known.end()) return found->second;
    const detail::Verifier verifier(own.context(), detail::Verifier::Extent::whole);
    return known[&piece.call()] = verifier.check(piece.call(), piece.plan(), own.report().plans[i],
                                                 own.report().policy);
  });
}

}  // namespace safednn
