#pragma once

// Tensor cores read images with their channels last. So a convolution on them writes its result
// that way, and the nodes after it follow, up to the graph's outputs.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/detail/graph/passes/move_layouts.hpp"
#include "safednn/detail/platform/shared_library.hpp"
#include "safednn/ops/conversion/spec.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn::detail {

/// Whether a graph may bring channels last. That takes kernels of the library's own, and other
/// routes and engines than the ones that a policy may name.
inline bool may_convert(const Policy& policy) {
  const auto& rules = policy.engine_rules();
  return policy.required_route().empty() &&
         std::none_of(rules.begin(), rules.end(),
                      [](const EngineRule& rule) { return rule.pins; }) &&
         SharedLibrary::if_present(nvrtc_file(CUDART_VERSION / 1000));
}

inline bool wants_channels_last(const Node& node, const Policy& policy) {
  const auto* const convolution = node.as<ConvolutionArguments>();
  const DataType type = node.definition->type();
  return convolution != nullptr &&
         (convolution->groups == 1 || convolution->filter->shape()[1] > 1) &&
         (is_16_bit_float(type) || (type == DataType::float32 && policy.allows_tf32())) &&
         (has_channels_innermost(*convolution->input).value_or(false) || may_convert(policy));
}

class LayoutChooser {
 public:
  /// The graph's symbols then no longer know their layouts, so no node may be added to it.
  static void choose(GraphNodes& graph, const Policy& policy) {
    LayoutChooser chooser(graph);
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (chooser.mover_.is_free(id)) chooser.choose(graph.nodes[id], policy);
    }
  }

 private:
  explicit LayoutChooser(GraphNodes& graph) : graph_(graph), mover_(graph) {}

  void choose(Node& node, const Policy& policy) {
    const ValueId result = node.results[0].value;
    const Shape shape = graph_[result].shape();
    const Layout* moved = nullptr;
    for (const Edge& edge : node.operands) {
      if (mover_.has_moved(edge.value) && (moved == nullptr || moved->shape() != shape))
        moved = &graph_[edge.value].layout;
    }
    constexpr std::int64_t word = 8;
    const bool leads = wants_channels_last(node, policy) && shape[1] >= word;
    if (moved == nullptr && !leads) return;

    const auto* const conversion = node.as<ConversionArguments>();
    const bool asks_for_layout =
        conversion != nullptr && conversion->input->dense() != graph_[result].layout;
    const bool keeps_type =
        conversion != nullptr && conversion->output_type == node.definition->type();
    std::unique_ptr<Definition> definition = bound_again(graph_, node);
    if (leads) {
      mover_.move(result, Layout::channels_last(shape));
    } else if (!node.pointwise) {
      mover_.move(result, usual_output(*definition));
    } else if (moved->shape() == shape && !asks_for_layout && !keeps_type) {
      mover_.move(result, moved->dense());
    }
    *definition->output() = graph_[result].layout;
    node.definition = std::move(definition);
  }

  static Layout usual_output(Definition& definition) {
    definition.output()->reset();
    const CallDefinition call = first_call_of(definition);
    return std::find_if(call.parameters().begin(), call.parameters().end(),
                        [](const Parameter& one) { return one.role == Role::result; })
        ->layout;
  }

  GraphNodes& graph_;
  LayoutMover mover_;
};

}  // namespace safednn::detail
