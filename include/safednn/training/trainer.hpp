#pragma once

// Training a `Graph`. safednn.hpp leaves this header out.

#include "safednn/core/hide_macros.hpp"  // First.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/ops/adamw.hpp"
#include "safednn/ops/sgd.hpp"
#include "safednn/training/trainer_arguments.hpp"

namespace safednn {
namespace detail {

class TrainerState;

}  // namespace detail

/// A network that learns. It holds the parameters, their gradients and the optimiser's state. A
/// step is forward, backward and the update, as one CUDA graph. Move-only.
class Trainer {
 public:
  Trainer(Trainer&&) noexcept = default;
  Trainer& operator=(Trainer&&) noexcept = default;

  /// Enqueues a step on a copy of the graph's inputs, which come in the order of their declaration.
  template <class... Inputs>
  void step(const Inputs&... inputs) {
    step_on({Input<void>(inputs)...});
  }

  /// For a container of tensors or views.
  void step_on(const InputList<void>& inputs);

  /// How many there have been, with any that overflowed and were skipped.
  [[nodiscard]] std::int64_t steps() const;

  /// For the steps from now on.
  void set_learning_rate(double rate);

  /// Of the last step, before its update. These two wait for the GPU.
  [[nodiscard]] double loss() const;

  /// Of all the gradients together, before any clipping. It needs the optimiser's `clip_norm()` or
  /// `gradient_norm()`.
  [[nodiscard]] double gradient_norm() const;

  /// What the last step wrote to an output of the graph.
  [[nodiscard]] AnyView output(std::size_t index = 0) const;

  /// Of all the tensors that steps change, sorted. The trainer's own start with "trainer.".
  [[nodiscard]] std::vector<std::string> names() const;

  /// One of those, for reading. A filter may have its channels last.
  [[nodiscard]] AnyView tensor(const std::string& name) const;

  /// A parameter's, from the last step. It is not clipped, and still has any loss scale.
  [[nodiscard]] AnyView gradient(const std::string& name) const;

  /// Overwrites one of the tensors. The `values` must have its shape and its type, and fit in the
  /// type in which the layers read them.
  template <class T>
  void assign(const std::string& name, const HostTensor<T>& values) {
    assign(name, data_type_of<T>, &values, /*only_check=*/false);
  }

  /// Throws what that would, and changes nothing.
  template <class T>
  void check_assign(const std::string& name, const HostTensor<T>& values) {
    assign(name, data_type_of<T>, &values, /*only_check=*/true);
  }

  /// Goes on counting from there, as after a checkpoint was loaded.
  void set_steps(Integer count);

  /// The forward pass, without dropout and without moving the running statistics. Each call sees
  /// the parameters as they are then. Its outputs are the graph's, and then the loss.
  [[nodiscard]] FusedGraph evaluation(SourceLocation where = SourceLocation::current()) const;

  /// The same for another graph, as for another batch size, with only its own outputs. Its
  /// parameters and its state from the host stand for the trainer's of those names.
  [[nodiscard]] FusedGraph evaluation(const Graph& graph,
                                      SourceLocation where = SourceLocation::current()) const;

  /// As of a `FusedGraph`, for a whole step.
  [[nodiscard]] Report explain() const;
  [[nodiscard]] Report time_pieces() const;
  [[nodiscard]] Report verify() const;

  [[nodiscard]] const Context& context() const;

 private:
  friend class TrainerBuilder;

  explicit Trainer(std::shared_ptr<detail::TrainerState> state) noexcept
      : state_(std::move(state)) {}

  [[nodiscard]] detail::TrainerState& state() const { return *detail::alive(state_, "Trainer"); }

  /// `tensor` is a `HostTensor` of that type.
  void assign(const std::string& name, DataType type, const void* tensor, bool only_check);

  std::shared_ptr<detail::TrainerState> state_;
};

/// A value, like every builder. The graph's `policy()` holds for the whole step.
class TrainerBuilder {
  using Arguments = detail::TrainerArguments;

 public:
  explicit TrainerBuilder(Arguments arguments) : arguments_(std::move(arguments)) {}

  /// The weight decay applies only to the parameters for whose name and shape this is true.
  [[nodiscard]] TrainerBuilder decay_if(const Arguments::Decays& decays) const {
    return TrainerBuilder(detail::changed(arguments_, &Arguments::decays, decays));
  }

  /// For several GPUs. `build()` calls `reduce` for each bucket of about that many bytes, and
  /// records what it enqueues into the step, where it runs beside the rest of the backward pass.
  [[nodiscard]] TrainerBuilder reduce_gradients(const BucketReducer& reduce,
                                                Integer bucket_bytes = 25 << 20) const {
    return TrainerBuilder(detail::changed(detail::changed(arguments_, &Arguments::reduce, reduce),
                                          &Arguments::bucket_bytes, +bucket_bytes));
  }

  /// Throws `InvalidArgument`, `Unsupported` or `OutOfMemory`.
  [[nodiscard]] Trainer build(const Context& gpu,
                              SourceLocation where = SourceLocation::current()) const;

  /// Plans with no GPU, and reports any error instead of throwing it.
  [[nodiscard]] Report check(const GpuProfile& profile,
                             SourceLocation where = SourceLocation::current()) const;

 private:
  Arguments arguments_;
};

/// Starts a trainer that lowers the scalar `loss` by changing all the parameters of `graph`. The
/// `optimizer` is an `adamw<float>()` or an `sgd<float>()`, which needs only its learning rate.
template <class Derived, class Built>
[[nodiscard]] TrainerBuilder trainer(const Graph& graph, const Symbol& loss,
                                     const detail::OptimizerBuilder<Derived, Built>& optimizer,
                                     SourceLocation where = SourceLocation::current()) {
  detail::GraphAccess::require_no_own(optimizer, where);
  return TrainerBuilder({graph, loss, definition_of(optimizer)});
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/training/trainer-inl.hpp"
#endif

#include "safednn/core/restore_macros.hpp"
