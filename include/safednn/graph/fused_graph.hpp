#pragma once

#include <cstddef>
#include <gsl/span>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/detail/graph/schedule.hpp"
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
    AnyTensor y = [&] {
      const detail::ThreadGuard guard = guard_thread();
      return AnyTensor(allocator(), outputs_[0].first, outputs_[0].second);
    }();
    forward({Input<void>(inputs)...}, {Output<void>(y)});
    return y;
  }

  /// Allocates nothing. `extras` may have an `sd::workspace(...)`.
  void forward(std::initializer_list<Input<void>> inputs,
               std::initializer_list<Output<void>> outputs, const Extras<void>& extras = {}) const {
    detail::Positional operands = room_for(inputs.size(), outputs.size());
    for (const Input<void>& input : inputs) operands.add(input.get());
    for (const Output<void>& output : outputs) operands.add(output.get());
    run(0, operands, extras);
  }

  /// For one input and one output.
  void forward(Input<void> x, Output<void> y, const Extras<void>& extras = {}) const {
    run(0, room_for(1, 1).add(x.get()).add(y.get()), extras);
  }

  /// For counts that are known only at run time.
  void forward(gsl::span<const AnyView> inputs, gsl::span<const AnyView> outputs,
               const Extras<void>& extras = {}) const {
    detail::Positional operands = room_for(inputs.size(), outputs.size());
    for (const AnyView& input : inputs) operands.add(input);
    for (const AnyView& output : outputs) operands.add(output);
    run(0, operands, extras);
  }

 private:
  friend class Graph;

  FusedGraph(const Context& gpu, const detail::GraphNodes& graph, const detail::Schedule& schedule,
             const Policy& policy, std::vector<AnyView> constants)
      : Operation(
            gpu, schedule.request(policy),
            [&](const detail::Request& whole) { return schedule.plan(*gpu.state(), whole); },
            std::move(constants)),
        names_(schedule.names()),
        inputs_(graph.inputs.size()) {
    for (const detail::NodeId id : graph.outputs)
      outputs_.emplace_back(graph[id].type, graph[id].layout);
  }

  [[nodiscard]] detail::Positional room_for(std::size_t inputs, std::size_t outputs) const {
    require_alive();
    detail::require(inputs == inputs_ && outputs == outputs_.size(), [&] {
      return detail::message(
          "graph.forward: it has ", inputs_, " input(s) and ", outputs_.size(),
          " output(s), but the call has ", inputs, " and ", outputs,
          ". Pass {inputs...}, {outputs...}, in the order of their declaration.");
    });
    return {};
  }

  std::shared_ptr<const void> names_;
  std::size_t inputs_;
  std::vector<std::pair<DataType, Layout>> outputs_;
};

}  // namespace safednn
