#pragma once

#include "safednn/detail/graph/host_graph.hpp"
#include "safednn/detail/graph/variables.hpp"
#include "safednn/graph/reference.hpp"

namespace safednn::reference {

SAFEDNN_INLINE std::vector<HostTensor<double>> forward(const Graph& graph,
                                                       std::vector<HostTensor<double>> inputs) {
  const detail::Variables variables(graph.inputs());
  detail::Extents extents;
  if (!variables.names().empty())
    detail::with_error_prefix("reference", [&] { variables.read(inputs, extents); });
  return detail::HostGraph::run(detail::GraphAccess::nodes(graph.at(variables.sizes_for(extents))),
                                std::move(inputs));
}

}  // namespace safednn::reference
