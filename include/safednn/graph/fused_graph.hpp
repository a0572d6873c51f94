#pragma once

#include <cstddef>
#include <gsl/span>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/planning/operation.hpp"

namespace safednn {
namespace detail {

struct GraphAccess;

}  // namespace detail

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
      return detail::message(
          "graph: it has ", outputs_.size(),
          " outputs. Call forward({inputs...}, {outputs...}), or outputs_for({inputs...}).");
    });
    AnyTensor y(allocate(outputs_[0].first, outputs_[0].second));
    forward({Input<void>(inputs)...}, {Output<void>(y)});
    return y;
  }

  /// For any number of outputs. Allocates them, and nothing else on the device.
  [[nodiscard]] std::vector<AnyTensor> outputs_for(const InputList<void>& inputs) const {
    require_alive();
    std::vector<AnyTensor> outputs;
    outputs.reserve(outputs_.size());
    for (const auto& [type, layout] : outputs_) outputs.emplace_back(allocate(type, layout));
    forward(inputs, outputs);
    return outputs;
  }

  /// Allocates nothing. `extras` may have an `sd::workspace` and an `sd::on_stream`.
  void forward(std::initializer_list<Input<void>> inputs,
               std::initializer_list<Output<void>> outputs, const Extras<void>& extras = {}) const {
    forward(InputList<void>(inputs), OutputList<void>(outputs), extras);
  }

  /// For one input and one output.
  void forward(Input<void> x, Output<void> y, const Extras<void>& extras = {}) const {
    forward({x}, {y}, extras);
  }

  /// For counts that are known only at run time: containers of tensors or views.
  void forward(const InputList<void>& inputs, const OutputList<void>& outputs,
               const Extras<void>& extras = {}) const {
    require_alive();
    detail::require(inputs.size() == inputs_ && outputs.size() == outputs_.size(), [&] {
      return detail::message(
          "graph.forward: it has ", inputs_, " input(s) and ", outputs_.size(),
          " output(s), but the call has ", inputs.size(), " and ", outputs.size(),
          ". Pass {inputs...}, {outputs...}, in the order of their declaration.");
    });
    run(detail::Call::forward, {inputs, outputs}, extras);
  }

  [[nodiscard]] std::size_t output_count() const noexcept { return outputs_.size(); }

  /// What a call's tensor for that output must have. Both throw `InvalidArgument` past the last.
  [[nodiscard]] Layout output_layout(std::size_t index = 0) const { return output(index).second; }
  [[nodiscard]] DataType output_type(std::size_t index = 0) const { return output(index).first; }

  /// `explain()`, with the `microseconds` of each piece. It runs each alone, some forty times, on
  /// random operands of its own, and waits for that. Throws `OutOfMemory` if there is no room for
  /// them.
  [[nodiscard]] Report time_pieces() const;

  /// As of an operation, for each piece.
  [[nodiscard]] Report verify() const;

 private:
  friend struct detail::GraphAccess;

  FusedGraph(std::shared_ptr<detail::OperationState> state, std::size_t inputs,
             std::vector<std::pair<DataType, Layout>> outputs) noexcept
      : Operation(std::move(state)), inputs_(inputs), outputs_(std::move(outputs)) {}

  [[nodiscard]] const std::pair<DataType, Layout>& output(std::size_t index) const {
    require_alive();
    detail::require(index < outputs_.size(), [&] {
      return detail::message("graph: it has ", outputs_.size(), " output(s), and so no output ",
                             index, ". They count from 0.");
    });
    return outputs_[index];
  }

  std::size_t inputs_;
  std::vector<std::pair<DataType, Layout>> outputs_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/graph/fused_graph-inl.hpp"
#endif
