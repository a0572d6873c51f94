#pragma once

// The descriptor API cannot be told to avoid an engine. So where it would take one that the errata
// forbid, a checked call runs a sound one through the graph API instead.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cudnn/execution_plan.hpp"
#include "safednn/detail/cudnn/objections.hpp"

namespace safednn::detail {

/// One pass of a descriptor. What it finds is kept with the descriptor, which it locks.
class StandIn {
 public:
  StandIn(const Handle& handle, const DescribedConvolution& convolution, Pass pass)
      : handle_(handle),
        spec_(convolution.spec),
        policy_(convolution.policy),
        known_(convolution.stand_ins),
        lock_(known_.mutex),
        pass_(pass) {}

  [[nodiscard]] bool is_needed() const {
    return plan_for(default_alignment, policy_.max_workspace()) != nullptr;
  }

  /// For aligned tensors. Others get an engine that needs no more.
  [[nodiscard]] std::size_t workspace_bytes() const {
    const ExecutionPlan* const plan = plan_for(default_alignment, policy_.max_workspace());
    return plan != nullptr ? plan->workspace_bytes() : 0;
  }

  /// Does nothing, and returns false, if cuDNN's own choice is sound. `memory` is in cuDNN's order.
  [[nodiscard]] bool enqueue(const std::array<void*, 3>& memory, void* workspace,
                             std::size_t bytes) const {
    const bool aligned = std::all_of(memory.begin(), memory.end(), [](const void* address) {
      return reinterpret_cast<std::uintptr_t>(address) % default_alignment == 0;
    });
    const ExecutionPlan* const plan =
        plan_for(aligned ? std::size_t{default_alignment} : size_of(spec_.type()), bytes);
    if (plan == nullptr) return false;
    Addresses addresses{};
    addresses.buffers = {memory.data(), memory.size()};
    plan->enqueue(handle_.get(), addresses, workspace);
    return true;
  }

 private:
  using SharedPlan = std::shared_ptr<const ExecutionPlan>;

  [[nodiscard]] const ExecutionPlan* plan_for(std::size_t alignment, std::size_t limit) const {
    const std::tuple key{handle_.device(), pass_, alignment};
    auto found = known_.plans.find(key);
    if (found == known_.plans.end())
      found = known_.plans.emplace(key, plan(alignment, limit)).first;
    return found->second.get();
  }

  [[nodiscard]] CudnnGraph graph(std::size_t alignment) const {
    const bool last = has_channels_innermost(spec_.input())
                          .value_or(has_channels_innermost(spec_.output()).value_or(false));
    const auto tensor = [&](std::size_t buffer, const Layout& layout) {
      return TensorRef{buffer, spec_.type(), with_tidy_strides(lifted(layout, 2), last), alignment};
    };
    const Layout &x = spec_.input(), &w = spec_.filter(), &y = spec_.output();
    const TensorRef result = tensor(2, pass_ == Pass::forward         ? y
                                       : pass_ == Pass::backward_data ? x
                                                                      : w);
    CudnnGraph g;
    const auto first = g.input(tensor(0, pass_ == Pass::backward_data ? w : x));
    const auto second = g.input(tensor(1, pass_ == Pass::forward ? w : y));
    const ConvolutionGeometry geometry{lifted(spec_.window(), 2), spec_.groups(),
                                       spec_.flips_filter()};
    g.output(g.convolution(pass_, geometry, first, second, result.layout), result);
    return g;
  }

  /// The descriptor API goes down the heuristics' list, past the engines that it has other
  /// algorithms for, and past those that its math type excludes.
  [[nodiscard]] bool would_take_a_faulty_engine(const CudnnGraph& g,
                                                const std::vector<Engine>& ranked,
                                                const Platform& on) const {
    for (const Engine& engine : ranked) {
      const bool uses_tf32 = spec_.type() == DataType::float32 && !policy_.allows_tf32() &&
                             engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
      const bool is_explicit_gemm = pass_ == Pass::forward && engine.index() == 2;
      if (engine.is_catch_all() || is_explicit_gemm || uses_tf32 ||
          uses_a_transform(engine, g, on) || engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) ||
          engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS))
        continue;
      if (objection_to(engine, g, policy_, on) != nullptr) return true;
      // It may pass over these, whatever the policy allows.
      if (!engine.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) &&
          !engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION))
        return false;
    }
    return false;
  }

  [[nodiscard]] SharedPlan plan(std::size_t alignment, std::size_t limit) const {
    const auto scope = handle_.stream().scope();
    const RelaxedCaptureScope relaxed;
    const Platform on = Platform::of_device(handle_.device());
    const CudnnGraph g = graph(alignment);
    std::optional<BackendDescriptor> described;
    std::vector<Engine> ranked;
    try {
      described = g.finalize(handle_.get());
      ranked = suggested_engines(*described, CUDNN_HEUR_MODE_A, nullptr);
    } catch (const CudnnError& error) {  // Then it is no problem for the engines in the errata.
      if (ends_planning(error.status())) throw;
    }
    if (!would_take_a_faulty_engine(g, ranked, on)) return nullptr;

    for (Engine& engine : suggested_engines(*described, CUDNN_HEUR_MODE_FALLBACK, nullptr))
      ranked.push_back(std::move(engine));
    const Policy strict = policy_.deterministic().allow_fft(false).allow_winograd(false);
    for (const Engine& engine : ranked) {
      if (engine.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) ||
          objection_to(engine, g, strict, on) != nullptr || engine.id().knob(texture_knob) != 0)
        continue;
      try {
        auto sound =
            std::make_shared<const ExecutionPlan>(engine, g.bindings(), handle_.get(), nullptr);
        if (sound->workspace_bytes() <= limit) return sound;
      } catch (const CudnnError& error) {
        if (ends_planning(error.status())) throw;
      }
    }
    throw Unsupported(message("cuDNN has no sound engine for this ", pass_name(pass_), " under ",
                              policy_, ". Use the builder's build(), which has more routes."));
  }

  const Handle& handle_;
  const ConvolutionSpec& spec_;
  const Policy& policy_;
  StandIns& known_;
  std::lock_guard<std::mutex> lock_;
  Pass pass_;
};

}  // namespace safednn::detail
