#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <iomanip>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/narrowing.hpp"
#include "safednn/detail/graph/constant_cache.hpp"
#include "safednn/detail/graph/host_graph.hpp"
#include "safednn/ops/batch_norm_folding/reference.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn::detail {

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

using NamedConstants = std::map<std::string, HostConstant, std::less<>>;

/// The new filter and bias; or neither, if `type` does not hold them.
inline std::vector<HostConstant> folded_parameters(DataType type, FoldingArguments folding,
                                                   const NamedConstants& of_norm,
                                                   const NamedConstants& of_layer) {
  const BatchNormFoldingSpec of_filter(type, folding);
  const Shape channels = of_filter.channels();
  folding.filter = Layout{channels[0], 1};  // The bias does not depend on the filter.
  folding.transposed_groups.reset();
  const BatchNormFoldingSpec of_bias(type, folding);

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
          type, largest_of(of_layer.at("w").values()),
          scale != of_norm.end() ? scale->second.values() : HostTensor(channels, ones),
          fold(of_bias, HostTensor<double>(of_bias.filter().shape(), ones))))
    return {};
  return {HostConstant::computed(of_filter.filter().shape(),
                                 [=] { return fold(of_filter, of_layer.at("w").values()).filter; }),
          HostConstant::computed(channels, [=] {
            return fold(of_bias, HostTensor<double>(of_bias.filter().shape())).bias;
          })};
}

/// Makes the batch norm `id` a convolution with a new filter and bias, if it follows one that
/// nothing else reads, all their parameters are on the host, and its type holds the new ones.
inline void fold_batch_norm(GraphNodes& graph, NodeId id, const std::vector<std::size_t>& readers,
                            ConstantCache& cache) {
  const Node& node = graph.nodes[id];
  const auto* const norm = node.as<NormArguments>();
  if (norm == nullptr || NormSpec(node.definition->type(), *norm).measures()) return;
  const Node* const before = graph.producer(node.operands[0].value);
  const auto* const layer = before != nullptr ? before->as<ConvolutionArguments>() : nullptr;
  if (layer == nullptr || readers[node.operands[0].value] != 1 || layer->residual ||
      !layer->activation.is_identity())
    return;

  // The convolution would move to the norm's place, where it could see later state.
  const Edge x = before->operands[0];
  if (graph[graph.owner(x.value)].is_state()) return;

  NamedConstants of_norm, of_layer;
  std::string key;
  for (const auto& [one, found] : {std::pair{&node, &of_norm}, std::pair{before, &of_layer}}) {
    for (std::size_t i = 1; i < one->operands.size(); ++i) {
      const auto* const constant = graph[one->operands[i].value].as<HostConstant>();
      if (constant == nullptr) return;
      found->emplace(one->operands[i].name, *constant);
      key += one->label + one->operands[i].name + cache.name_of(*constant);
    }
  }

  const DataType type = before->definition->type();
  FoldingArguments folding;
  folding.filter = layer->filter;
  folding.epsilon = norm->epsilon;
  folding.filter_bias = layer->bias;
  if (layer->transposed) folding.transposed_groups = layer->groups;
  key += message(std::setprecision(17), BatchNormFoldingSpec(type, folding));
  const std::vector<HostConstant>& made =
      cache.on_host(key, [&] { return folded_parameters(type, folding, of_norm, of_layer); });
  if (made.empty()) return;

  std::unique_ptr<Definition> folded = before->definition->clone();
  folded->as<ConvolutionArguments>()->bias = true;
  folded->as<ConvolutionArguments>()->output = graph[node.results[0].value].layout;
  graph.nodes[id].operands = {x,
                              {"w", graph.add({type, *layer->filter, made[0], "folded filter"})},
                              {"bias", graph.add({type, made[1].view, made[1], "folded bias"})}};
  graph.nodes[id].positional = 2;
  graph.nodes[id].label = before->label + " + batch_norm";
  graph.nodes[id].definition = std::move(folded);
}

}  // namespace safednn::detail
