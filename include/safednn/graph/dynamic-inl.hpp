#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "safednn/detail/graph/constant_cache.hpp"
#include "safednn/detail/graph/variables.hpp"
#include "safednn/graph/dynamic.hpp"
#include "safednn/ops/common/shape_cache.hpp"

namespace safednn {
namespace detail {

class GraphShapes {
 public:
  GraphShapes(const Context& gpu, Graph graph, std::size_t capacity, double reach,
              SourceLocation where)
      : variables(graph.inputs()),
        networks(
            gpu, capacity, reach,
            [this, where](const Context& on, const Extents& extents, const DynamicHints& hints,
                          const Operation* /*first*/) { return build(on, extents, hints, where); }),
        gpu_(gpu.share()),
        graph_(std::move(graph)) {}
  GraphShapes(const GraphShapes&) = delete;
  GraphShapes& operator=(const GraphShapes&) = delete;

  std::shared_ptr<const FusedGraph> find(const Extents& extents) {
    return std::static_pointer_cast<const FusedGraph>(networks.find(extents));
  }

  std::shared_ptr<const FusedGraph> find(const Operands& inputs) {
    const ThreadGuard guard(gpu_.state()->user);
    with_error_prefix("graph", [&] { variables.read(inputs, latest_); });
    return find(latest_);
  }

  const Variables variables;
  ShapeCache<Extents> networks;

 private:
  struct Built {
    FusedGraph network;
    ConstantCache::Used constants;
  };

  std::shared_ptr<const Operation> build(const Context& gpu, const Extents& extents,
                                         const DynamicHints& hints, SourceLocation where) {
    FusedGraph network =
        GraphAccess::build(graph_.at(variables.sizes_for(extents)), gpu, constants_, &hints, where);
    const auto built =
        std::make_shared<const Built>(Built{std::move(network), constants_.take_used()});
    return {built, &built->network};
  }

  Context gpu_;
  Graph graph_;
  ConstantCache constants_;
  Extents latest_;
};

}  // namespace detail

SAFEDNN_INLINE Dynamic<FusedGraph>::Dynamic(const Context& gpu, const Graph& graph,
                                            const DynamicOptions& options, SourceLocation where)
    : shapes_(std::make_shared<detail::GraphShapes>(
          gpu, graph, options.capacity_, options.reach_ > 0 ? options.reach_ : 2, where)) {}

SAFEDNN_INLINE std::shared_ptr<const FusedGraph> Dynamic<FusedGraph>::at(const Sizes& sizes) {
  return shapes().find(
      detail::with_error_prefix("graph", [&] { return shapes().variables.extents_for(sizes); }));
}

SAFEDNN_INLINE std::shared_ptr<const FusedGraph> Dynamic<FusedGraph>::for_inputs(
    const InputList<void>& inputs) {
  return shapes().find(inputs);
}

SAFEDNN_INLINE std::size_t Dynamic<FusedGraph>::warm_up(const std::string& dimension, Integer first,
                                                        Integer last, Integer step,
                                                        const Sizes& others) {
  return shapes().networks.warm_up(first, last, step, [&](std::int64_t size) {
    Sizes sizes = others;
    sizes[dimension] = size;
    return detail::with_error_prefix("warm_up",
                                     [&] { return shapes().variables.extents_for(sizes); });
  });
}

SAFEDNN_INLINE std::size_t Dynamic<FusedGraph>::workspace_bytes() const {
  return shapes().networks.workspace_bytes();
}

SAFEDNN_INLINE std::size_t Dynamic<FusedGraph>::size() const { return shapes().networks.size(); }

}  // namespace safednn
