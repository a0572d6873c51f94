#pragma once

#include <functional>
#include <memory>

#include "safednn/detail/planner/cuda_graph_state.hpp"
#include "safednn/planning/cuda_graph.hpp"

namespace safednn {

SAFEDNN_INLINE CudaGraph::CudaGraph(const Context& gpu, const std::function<void()>& enqueue)
    : state_(detail::with_error_prefix("CudaGraph", [&] {
        return std::make_shared<detail::CudaGraphState>(gpu.state(), enqueue);
      })) {}

SAFEDNN_INLINE void CudaGraph::replay() const { detail::alive(state_, "CudaGraph")->replay(); }

}  // namespace safednn
