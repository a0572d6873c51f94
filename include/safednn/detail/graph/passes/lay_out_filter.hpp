#pragma once

#include <map>
#include <memory>
#include <utility>

#include "safednn/core/changed.hpp"
#include "safednn/detail/graph/nodes.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn::detail {

/// Gives the convolution `id` its filter with the channels last, if its input has them so and the
/// filter is on the host. `twins` has those that were made so far.
inline void lay_out_filter(GraphNodes& graph, NodeId id, std::map<ValueId, ValueId>& twins) {
  Node& node = graph.nodes[id];
  const auto* const convolution = node.as<ConvolutionArguments>();
  if (convolution == nullptr) return;
  const ValueId filter = node.operands[1].value;
  const Layout wanted = Layout::channels_last(graph[filter].shape());
  if (graph[filter].as<HostConstant>() == nullptr || graph[filter].layout == wanted ||
      !has_channels_innermost(*convolution->input).value_or(false))
    return;
  if (twins.count(filter) == 0)
    twins[filter] = graph.add(changed(graph[filter], &Value::layout, wanted));
  std::unique_ptr<Definition> layer = node.definition->clone();
  layer->as<ConvolutionArguments>()->filter = wanted;
  node.definition = std::move(layer);
  node.operands[1].value = twins[filter];
}

}  // namespace safednn::detail
