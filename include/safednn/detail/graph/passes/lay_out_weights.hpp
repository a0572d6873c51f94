#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/host_graph.hpp"
#include "safednn/detail/graph/passes/choose_layouts.hpp"
#include "safednn/ops/linear/spec.hpp"

namespace safednn::detail {

/// A copy of a constant on the host, or of a view of one, in another layout.
struct Twin {
  ValueId owner;
  std::int64_t offset;
  Layout view;
  ValueId copy;
};

/// Lays the weights of the convolution or the linear layer `id` out as its kernels read them, if
/// they are on the host. `twins` has those that were made so far.
inline void lay_out_weights(GraphNodes& graph, NodeId id, const Policy& policy,
                            std::vector<Twin>& twins) {
  Node& node = graph.nodes[id];
  const auto* const convolution = node.as<ConvolutionArguments>();
  if (convolution != nullptr ? !wants_channels_last(node, policy) &&
                                   !has_channels_innermost(*convolution->input).value_or(false)
                             : node.as<LinearArguments>() == nullptr)
    return;
  const ValueId given = node.operands[1].value;
  const Value weights = graph[given];
  const Layout wanted = Layout::channels_last(weights.shape());
  const std::optional<HostConstant> values = host_constant_of(graph, given);
  if (!values || weights.layout == wanted) return;
  auto twin = std::find_if(twins.begin(), twins.end(), [&](const Twin& one) {
    return one.owner == graph.owner(given) && one.offset == graph.offset_bytes(given) &&
           one.view == weights.layout;
  });
  if (twin == twins.end()) {
    twin = twins.insert(twin, {graph.owner(given), graph.offset_bytes(given), weights.layout,
                               graph.add({weights.type, wanted, *values,
                                          graph[graph.owner(given)].name, weights.where})});
  }
  node.operands[1].value = twin->copy;
  follow_layouts(graph, node);
}

}  // namespace safednn::detail
