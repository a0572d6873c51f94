#pragma once

#include <utility>
#include <vector>

#include "safednn/graph/graph.hpp"

namespace safednn::reference {

/// The outputs of `graph`, whose constants must be on the host. Only those and conversions round
/// to their element type. The inputs give the sizes of any variable dimensions.
[[nodiscard]] std::vector<HostTensor<double>> forward(const Graph& graph,
                                                      std::vector<HostTensor<double>> inputs);

}  // namespace safednn::reference

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/graph/reference-inl.hpp"
#endif
