#pragma once

#include <cstddef>

#include "safednn/detail/graph/schedule.hpp"
#include "safednn/graph/fused_graph.hpp"

namespace safednn {

SAFEDNN_INLINE Report FusedGraph::time_pieces() const {
  detail::ContextState& context = state().context();
  const detail::ThreadGuard guard(context.user);
  const auto scope = context.handle.stream().scope();
  context.handle.stream().require_not_capturing("timing a graph's pieces");
  context.require_own_stream();
  const Handle recorder(Stream::create(context.handle.device(), cudaStreamNonBlocking));
  Report report = explain();
  for (std::size_t i = 0; i < report.plans.size(); ++i) {
    const auto& piece = static_cast<const detail::PieceExecutable&>(*state().first_plan().steps[i]);
    report.plans[i].microseconds = piece.time(context, recorder);
  }
  context.allocator.release_unused();
  return report;
}

}  // namespace safednn
