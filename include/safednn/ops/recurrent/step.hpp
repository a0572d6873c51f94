#pragma once

// One call of cuDNN's recurrent API, as a step of a route.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "safednn/detail/planner/single_step.hpp"
#include "safednn/ops/recurrent/cudnn.hpp"

namespace safednn::detail {

/// What `RecurrentMemory` has the addresses of, but with the weights in the spec's order.
struct RecurrentTensors {
  using Maybe = std::optional<TensorRef>;
  Maybe lengths{}, x{}, y{}, initial_hidden{}, initial_cell{}, final_hidden{}, final_cell{};
  Maybe dx{}, dy{}, d_initial_hidden{}, d_initial_cell{}, weights{}, d_weights{}, reserve{};
};

class RecurrentStep final : public SingleStep {
 public:
  RecurrentStep(RecurrentSpec spec, Policy policy, LayerRange layers,
                const RecurrentTensors& tensors)
      : SingleStep(tensors.dy ? "backward" : "forward",
                   tensors.dy ? "cudnnRNNBackwardData_v8 and Weights_v8" : "cudnnRNNForward",
                   StepStatus::needs_device),
        spec_(std::move(spec)),
        policy_(std::move(policy)),
        layers_(layers),
        tensors_(tensors) {}

 private:
  /// Its workspace is cuDNN's; then, unless cuDNN has the weights as the spec does, a copy of them
  /// in its order, and room for their gradient.
  class Ready final : public Executable {
   public:
    Ready(const RecurrentStep& step, cudnnHandle_t handle)
        : setup_(handle, step.spec_, step.tensors_.x->type, step.policy_, step.layers_,
                 step.tensors_.reserve.has_value()),
          tensors_(step.tensors_),
          reorders_(setup_.runs().size() > 1 || setup_.runs()[0].ours != 0 ||
                    setup_.runs()[0].bytes != setup_.weight_bytes() ||
                    tensors_.weights->alignment < default_alignment) {
      workspace_bytes = copy_at(reorders_ ? (tensors_.dy ? 2 : 1) : 0);
    }

    void enqueue(const Launch& on) const override {
      const auto of = [&](const std::optional<TensorRef>& tensor) {
        return static_cast<std::byte*>(tensor ? on.addresses.of(*tensor) : nullptr);
      };
      const auto copy = [&](void* to, const void* from, std::size_t bytes) {
        safednn::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, on.stream),
                       "reordering the weights");
      };
      const RecurrentTensors& t = tensors_;
      auto* const own = static_cast<std::byte*>(on.workspace);
      std::byte* const weights = reorders_ ? own + copy_at(0) : of(t.weights);
      std::byte* const d_weights = reorders_ && t.dy ? own + copy_at(1) : of(t.d_weights);
      for (const RecurrentSetup::Run& run : setup_.runs()) {
        if (reorders_) copy(weights + run.theirs, of(t.weights) + run.ours, run.bytes);
      }
      const RecurrentMemory at{
          t.lengths ? static_cast<const std::int32_t*>(on.addresses.of(*t.lengths)) : nullptr,
          of(t.x),
          of(t.y),
          of(t.initial_hidden),
          of(t.initial_cell),
          of(t.final_hidden),
          of(t.final_cell),
          of(t.dx),
          of(t.dy),
          of(t.d_initial_hidden),
          of(t.d_initial_cell),
          weights,
          d_weights,
          own,
          of(t.reserve)};
      if (!t.dy) {
        setup_.forward(on.handle, at);
        pass_through_empty(on, at.lengths, t.initial_hidden, t.final_hidden);
        return pass_through_empty(on, at.lengths, t.initial_cell, t.final_cell);
      }
      safednn::check(cudaMemsetAsync(d_weights, 0, setup_.weight_bytes(), on.stream),
                     "clearing the gradient");
      setup_.backward(on.handle, at);
      pass_through_empty(on, at.lengths, t.final_hidden, t.d_initial_hidden);
      pass_through_empty(on, at.lengths, t.final_cell, t.d_initial_cell);
      for (const RecurrentSetup::Run& run : setup_.runs()) {
        if (reorders_) copy(of(t.d_weights) + run.ours, d_weights + run.theirs, run.bytes);
      }
    }

   private:
    /// For a sequence of length 0, cuDNN writes zeros in place of the state that it was given.
    static void pass_through_empty(const Launch& on, const std::int32_t* lengths,
                                   const std::optional<TensorRef>& from,
                                   const std::optional<TensorRef>& to) {
      if (lengths == nullptr || !from || !to) return;
      const Shape& shape = to->shape();
      const std::size_t row = static_cast<std::size_t>(shape[2]) * size_of(to->type),
                        pitch = static_cast<std::size_t>(shape[1]) * row;
      for (std::int64_t b = 0; b < shape[1]; ++b) {
        if (lengths[b] > 0) continue;
        safednn::check(cudaMemcpy2DAsync(on.addresses.of(to->as(shape).narrowed(1, b, 1)), pitch,
                                         on.addresses.of(from->as(shape).narrowed(1, b, 1)), pitch,
                                         row, static_cast<std::size_t>(shape[0]),
                                         cudaMemcpyDeviceToDevice, on.stream),
                       "passing a state through");
      }
    }

    [[nodiscard]] std::size_t copy_at(std::size_t index) const noexcept {
      return round_up(setup_.workspace_bytes(), allocation_alignment) +
             index * round_up(setup_.weight_bytes(), allocation_alignment);
    }

    RecurrentSetup setup_;
    RecurrentTensors tensors_;
    bool reorders_;
  };

  [[nodiscard]] SharedExecutable prepare(const Target& target) const override {
    return Executable::make<Ready>(*this, target.handle);
  }

  RecurrentSpec spec_;
  Policy policy_;
  LayerRange layers_;
  RecurrentTensors tensors_;
};

}  // namespace safednn::detail
