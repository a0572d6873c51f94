#pragma once

// One object for a graph whose batch size or length changes from call to call.

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "safednn/graph/graph.hpp"
#include "safednn/ops/dynamic.hpp"

namespace safednn {
namespace detail {

class GraphShapes;

}  // namespace detail

/// Builds a `FusedGraph` for each set of sizes when it first meets it, which is refused during a
/// capture. They share their constants. Made by `dynamic()`. Move-only. Serves one thread at a
/// time, as its context does.
template <>
class Dynamic<FusedGraph> {
 public:
  Dynamic(const Context& gpu, const Graph& graph, const DynamicOptions& options,
          SourceLocation where);
  Dynamic(Dynamic&&) noexcept = default;
  Dynamic& operator=(Dynamic&&) noexcept = default;
  ~Dynamic() = default;

  /// The network for these sizes. It stays valid while it is held.
  [[nodiscard]] std::shared_ptr<const FusedGraph> at(const Sizes& sizes);

  /// The same for the sizes of these inputs. Allocates nothing if they are planned.
  [[nodiscard]] std::shared_ptr<const FusedGraph> for_inputs(const InputList<void>& inputs);

  // The calls of a `FusedGraph`.

  template <class... Inputs>
  [[nodiscard]] AnyTensor operator()(const Inputs&... inputs) {
    return (*for_inputs({Input<void>(inputs)...}))(inputs...);
  }
  [[nodiscard]] std::vector<AnyTensor> outputs_for(const InputList<void>& inputs) {
    return for_inputs(inputs)->outputs_for(inputs);
  }
  void forward(std::initializer_list<Input<void>> inputs,
               std::initializer_list<Output<void>> outputs, const Extras<void>& extras = {}) {
    for_inputs(inputs)->forward(inputs, outputs, extras);
  }
  void forward(Input<void> x, Output<void> y, const Extras<void>& extras = {}) {
    forward({x}, {y}, extras);
  }
  void forward(const InputList<void>& inputs, const OutputList<void>& outputs,
               const Extras<void>& extras = {}) {
    for_inputs(inputs)->forward(inputs, outputs, extras);
  }

  /// Plans every `step`th size of `dimension` from `first`, and `last`, with the sizes of the
  /// `others`. Returns the most workspace that these need, which from then on bounds that of every
  /// size between the two ends.
  std::size_t warm_up(const std::string& dimension, Integer first, Integer last, Integer step = 1,
                      const Sizes& others = {});

  /// The most that any shape has needed so far.
  [[nodiscard]] std::size_t workspace_bytes() const;

  /// How many shapes are planned now.
  [[nodiscard]] std::size_t size() const;

 private:
  [[nodiscard]] detail::GraphShapes& shapes() const { return *detail::alive(shapes_, "Dynamic"); }

  std::shared_ptr<detail::GraphShapes> shapes_;
};

/// A network for any sizes of the graph's variable dimensions. Unless the options say otherwise, a
/// new shape borrows the plans of one within a factor of 2.
[[nodiscard]] inline Dynamic<FusedGraph> dynamic(const Context& gpu, const Graph& graph,
                                                 const DynamicOptions& options = {},
                                                 SourceLocation where = SourceLocation::current()) {
  return {gpu, graph, options, where};
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/graph/dynamic-inl.hpp"
#endif
