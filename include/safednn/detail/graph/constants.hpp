#pragma once

// What is done to the constants on the host before they go to the device.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "safednn/core/narrowing.hpp"
#include "safednn/detail/graph/nodes.hpp"
#include "safednn/ops/batch_norm_folding/reference.hpp"
#include "safednn/ops/normalization/reference.hpp"
#include "safednn/planning/context.hpp"

namespace safednn::detail {

inline double largest_of(const HostTensor<double>& tensor) {
  double most = 0;
  for (const double value : tensor.values()) most = std::max(most, std::abs(value));
  return most;
}

/// A constant passes through a double, and is then rounded to `type`.
template <class Stored>
void require_constant_fits(DataType type, const HostTensor<Stored>& values, std::string_view name) {
  const auto subject = [&] { return message("constant", name.empty() ? "" : " ", name, ": "); };
  double extreme = 0;
  for (const Stored value : values.values()) {
    if constexpr (std::is_same_v<Stored, std::int64_t>) {
      constexpr std::int64_t exact = std::int64_t{1} << 53;
      require(value >= -exact && value <= exact, [&] {
        return message(subject(), value, " is beyond 2^53, the limit for one on the host. ",
                       "Upload it, and give constant() the tensor.");
      });
    }
    const auto wide = element_cast<double>(value);
    if (std::abs(wide) > std::abs(extreme) && is_finite(wide)) extreme = wide;
  }
  require(can_hold(type, extreme), [&] {
    return message(subject(), "it has the value ", extreme, ", but ", type, " holds ",
                   range_of(type), ". Give a type that holds it, or change the values.");
  });
}

/// Whether `type` holds a filter of weights up to `weight`, and its bias, once they are folded with
/// these `factors`. A channel with no variance has a large factor. One with a large variance can
/// have so small a factor that half rounds its weights away, which matters as far as its `scale`
/// does among the others.
inline bool survives_folding(DataType type, double weight, const HostTensor<double>& scale,
                             const reference::FoldedLayer<double>& factors) {
  const double most = std::max(largest_of(factors.filter) * weight, largest_of(factors.bias));
  if (!is_finite(most) || !can_hold(type, most)) return false;
  if (type != DataType::float16 || weight == 0) return true;
  constexpr double least_half = 0x1p-24, precision = 0x1p-11;
  const double tolerance = precision * largest_of(scale);
  for (std::size_t k = 0; k < scale.values().size(); ++k) {
    const double lost =
        least_half / std::max(least_half, std::abs(factors.filter.values()[k]) * weight);
    if (lost * std::abs(scale.values()[k]) > tolerance) return false;
  }
  return true;
}

/// Makes the batch norm `id` a convolution with a new filter and bias, if it follows one that
/// nothing else reads, all their parameters are on the host, and its type holds the new ones.
inline void fold_batch_norm(GraphNodes& graph, NodeId id, const std::vector<std::size_t>& readers) {
  const auto* const norm = graph[id].as<AppliedNorm>();
  if (norm == nullptr || norm->spec().measures()) return;
  const NodeId before = graph[id].operands[0].node;
  const auto* const convolution = graph[before].as<AppliedConvolution>();
  if (convolution == nullptr || readers[before] != 1 || convolution->arguments.residual ||
      !convolution->arguments.activation.is_identity())
    return;

  std::map<std::string_view, HostConstant> of_norm, of_layer;
  for (const auto& [node, found] : {std::pair{id, &of_norm}, std::pair{before, &of_layer}}) {
    for (std::size_t i = 1; i < graph[node].operands.size(); ++i) {
      const Edge& edge = graph[node].operands[i];
      const auto* const constant = graph[edge.node].as<HostConstant>();
      if (constant == nullptr) return;
      found->emplace(edge.name, *constant);
    }
  }

  AppliedConvolution layer = *convolution;
  FoldingArguments folding;
  folding.filter = layer.arguments.filter;
  folding.epsilon = norm->arguments.epsilon;
  folding.filter_bias = layer.arguments.bias;
  if (layer.arguments.transposed) folding.transposed_groups = layer.arguments.groups;
  const BatchNormFoldingSpec of_filter(layer.type, folding);
  const Shape channels = of_filter.channels();
  folding.filter = Layout{channels[0], 1};  // The bias does not depend on the filter.
  folding.transposed_groups.reset();
  const BatchNormFoldingSpec of_bias(layer.type, folding);

  const std::vector<double> ones(static_cast<std::size_t>(channels[0]), 1);
  const auto fold = [=](const BatchNormFoldingSpec& spec, const HostTensor<double>& w) {
    const auto values = [](const auto& constants, std::string_view name) {
      const auto found = constants.find(name);
      return found != constants.end() ? std::optional(found->second.values()) : std::nullopt;
    };
    return reference::forward(
        spec, w,
        {values(of_norm, "scale").value_or(HostTensor(channels, ones)),
         values(of_norm, "bias").value_or(HostTensor<double>(channels)),
         values(of_norm, "running_mean"), values(of_norm, "running_variance")},
        values(of_layer, "bias"));
  };
  const auto scale = of_norm.find("scale");
  if (!survives_folding(
          layer.type, largest_of(of_layer.at("w").values()),
          scale != of_norm.end() ? scale->second.values() : HostTensor(channels, ones),
          fold(of_bias, HostTensor<double>(of_bias.filter().shape(), ones))))
    return;
  const HostConstant new_filter{[=] { return fold(of_filter, of_layer.at("w").values()).filter; }};
  const HostConstant new_bias{
      [=] { return fold(of_bias, HostTensor<double>(of_bias.filter().shape())).bias; }};

  const Edge x = graph[before].operands[0];
  const NodeId filter = graph.add({layer.type, of_filter.filter(), new_filter, "folded filter"});
  const NodeId bias = graph.add({layer.type, channels, new_bias, "folded bias"});
  layer.arguments.bias = true;
  layer.arguments.output = graph[id].layout;
  GraphNode& node = graph.all[id];
  node.source = layer;
  node.name = graph[before].name + " + batch_norm";
  node.operands = {x, {"w", filter}, {"bias", bias}};
}

/// Gives the convolution `id` its filter with the channels last, if its input has them so and the
/// filter is on the host. `twins` has those that were made so far.
inline void match_filter_to_input(GraphNodes& graph, NodeId id, std::map<NodeId, NodeId>& twins) {
  const auto* const convolution = graph[id].as<AppliedConvolution>();
  if (convolution == nullptr) return;
  const NodeId filter = graph[id].operands[1].node;
  const Layout wanted = Layout::channels_last(graph[filter].shape());
  if (graph[filter].as<HostConstant>() == nullptr || graph[filter].layout == wanted ||
      !has_channels_innermost(*convolution->arguments.input).value_or(false))
    return;

  AppliedConvolution layer = *convolution;
  layer.arguments.filter = wanted;
  if (twins.count(filter) == 0)
    twins[filter] = graph.add(changed(graph[filter], &GraphNode::layout, wanted));
  graph.all[id].source = layer;
  graph.all[id].operands[1].node = twins[filter];
}

/// The same function, with batch norms folded and filters laid out. Every node keeps its meaning.
inline GraphNodes prepared(GraphNodes graph) {
  const std::vector<std::size_t> readers = graph.count_readers();
  std::map<NodeId, NodeId> twins;
  for (NodeId id = 0; id < readers.size(); ++id) {
    if (readers[id] == 0) continue;
    fold_batch_norm(graph, id, readers);
    match_filter_to_input(graph, id, twins);
  }
  return graph;
}

inline AnyView uploaded(const Context& gpu, DataType type, const Layout& layout,
                        const HostTensor<double>& values) {
  return with_element_type(
      type, [&](auto zero) -> AnyView { return gpu.upload(values.as<decltype(zero)>(), layout); });
}

/// Moves the constants that the outputs need to the device, and returns all of those.
inline std::vector<AnyView> upload_constants(GraphNodes& graph, const Context& gpu) {
  const std::vector<std::size_t> readers = graph.count_readers();
  std::vector<AnyView> views;
  for (NodeId id = 0; id < readers.size(); ++id) {
    GraphNode& node = graph.all[id];
    if (readers[id] == 0) continue;
    if (const auto* const host = node.as<HostConstant>())
      node.source = DeviceConstant{uploaded(gpu, node.type, node.layout, host->values())};
    const auto* const constant = node.as<DeviceConstant>();
    if (constant == nullptr) continue;
    with_error_location("constant", node.where, [&] {
      check_operand({"the tensor", Access::read, node.type, node.layout, size_of(node.type)},
                    constant->view, gpu.device());
    });
    views.push_back(constant->view);
  }
  return views;
}

}  // namespace safednn::detail
