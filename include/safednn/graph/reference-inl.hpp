#pragma once

#include "safednn/detail/graph/host_graph.hpp"
#include "safednn/graph/reference.hpp"

namespace safednn::reference {

SAFEDNN_INLINE std::vector<HostTensor<double>> forward(const Graph& graph,
                                                       std::vector<HostTensor<double>> inputs) {
  return detail::HostGraph::run(detail::GraphAccess::nodes(graph), std::move(inputs));
}

}  // namespace safednn::reference
