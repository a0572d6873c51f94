#pragma once

#include <cstddef>
#include <gsl/span>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/planning/operation.hpp"

namespace safednn {

/// A planned `Graph`. Its calls take the inputs, and the outputs, in the order in which they were
/// declared. They check them, throwing `InvalidArgument` before any launch, and then enqueue on the
/// context's stream. It keeps its constants alive. Move-only.
class FusedGraph : public detail::Operation {
 public:
  /// For a graph with one output. Allocates it, and nothing else.
  template <class... Inputs>
  [[nodiscard]] AnyTensor operator()(const Inputs&... inputs) const {
    require_alive();
    detail::require(outputs_.size() == 1, [&] {
      return detail::message("graph: it has ", outputs_.size(),
                             " outputs. Call forward({inputs...}, {outputs...}).");
    });
    AnyTensor y(allocate(outputs_[0].first, outputs_[0].second));
    forward({Input<void>(inputs)...}, {Output<void>(y)});
    return y;
  }

  /// Allocates nothing. `extras` may have an `sd::workspace(...)`.
  void forward(std::initializer_list<Input<void>> inputs,
               std::initializer_list<Output<void>> outputs, const Extras<void>& extras = {}) const {
    run_graph(inputs, outputs, extras);
  }

  /// For one input and one output.
  void forward(Input<void> x, Output<void> y, const Extras<void>& extras = {}) const {
    run_graph({x}, {y}, extras);
  }

  /// For counts that are known only at run time: containers of tensors or views.
  void forward(const InputList<void>& inputs, const OutputList<void>& outputs,
               const Extras<void>& extras = {}) const {
    run_graph(inputs, outputs, extras);
  }

 private:
  friend class Graph;

  FusedGraph(std::shared_ptr<detail::OperationState> state, std::size_t inputs,
             std::vector<std::pair<DataType, Layout>> outputs) noexcept
      : Operation(std::move(state)), inputs_(inputs), outputs_(std::move(outputs)) {}

  void run_graph(const InputList<void>& inputs, const OutputList<void>& outputs,
                 const Extras<void>& extras) const {
    require_alive();
    detail::require(inputs.size() == inputs_ && outputs.size() == outputs_.size(), [&] {
      return detail::message(
          "graph.forward: it has ", inputs_, " input(s) and ", outputs_.size(),
          " output(s), but the call has ", inputs.size(), " and ", outputs.size(),
          ". Pass {inputs...}, {outputs...}, in the order of their declaration.");
    });
    run(detail::Call::forward, {inputs, outputs}, extras);
  }

  std::size_t inputs_;
  std::vector<std::pair<DataType, Layout>> outputs_;
};

}  // namespace safednn
