#pragma once

// The descriptor API cannot be told to take or to avoid an engine. So where it would take one that
// the errata forbid, or where a policy names engines, a checked call runs one through the graph API
// instead.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cudnn/checked_call.hpp"
#include "safednn/detail/cudnn/execution_plan.hpp"
#include "safednn/detail/cudnn/objections.hpp"

namespace safednn::detail {

/// One pass of a descriptor. What it finds is kept with the descriptor, which it locks.
class StandIn {
 public:
  /// With an `engine`, that one always stands in.
  StandIn(const Handle& handle, const DescribedConvolution& convolution, Pass pass,
          std::string engine = {})
      : handle_(handle),
        spec_(convolution.spec),
        policy_(convolution.policy),
        known_(convolution.stand_ins),
        lock_(known_.mutex),
        pass_(pass),
        engine_(std::move(engine)) {}

  [[nodiscard]] bool is_needed() const {
    return plan_for(default_alignment, {}, policy_.max_workspace()) != nullptr;
  }

  /// For aligned tensors. Others get an engine that needs no more.
  [[nodiscard]] std::size_t workspace_bytes(const Blend& blend = {}) const {
    const SharedPlan& plan = plan_for(default_alignment, blend, policy_.max_workspace());
    return plan != nullptr ? plan->workspace_bytes() : 0;
  }

  /// A named engine may need more with an alpha or a beta. This is enough for all that it can run
  /// within `limit`.
  [[nodiscard]] std::size_t workspace_for_any_blend(std::size_t limit) const {
    std::size_t most = workspace_bytes();
    for (const Blend& blend : {Blend{1, 1}, Blend{1, 2}, Blend{2, 0}, Blend{2, 2}}) {
      try {
        if (const std::size_t bytes = workspace_bytes(blend); bytes <= limit)
          most = std::max(most, bytes);
      } catch (const Unsupported&) {  // A call with that blend will say so.
      }
    }
    return most;
  }

  /// Does nothing, and returns false, if cuDNN's own choice is sound. The operands are in cuDNN's
  /// order.
  [[nodiscard]] bool enqueue(const CheckedCall::Launch& on, const Blend& blend,
                             std::size_t workspace_bytes) const {
    const bool aligned = std::all_of(on.memory.begin(), on.memory.end(), [](const void* address) {
      return is_aligned(address, default_alignment);
    });
    const SharedPlan& plan = plan_for(
        aligned ? std::size_t{default_alignment} : size_of(spec_.type()), blend, workspace_bytes);
    if (!plan) return false;
    on.work.keep(plan);
    plan->enqueue(handle_.get(), {on.memory}, on.workspace);
    return true;
  }

  struct Chosen {
    std::string engine;
    bool deterministic;
  };

  /// The first engine that `policy` admits, by the heuristics' order. Throws `Unsupported`.
  [[nodiscard]] Chosen choose(const Policy& policy) const {
    const auto scope = handle_.stream().scope();
    const RelaxedCaptureScope relaxed;
    const CudnnGraph g = graph(default_alignment, {});
    std::string reason;
    const auto found = first_usable(g, rankings(g, pinned_for(policy, pass_name(pass_)), reason),
                                    policy, policy.max_workspace(), reason);
    if (!found) throw refusal(policy, reason);
    return {message(found->first.id()), !found->first.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)};
  }

 private:
  using SharedPlan = std::shared_ptr<const ExecutionPlan>;

  [[nodiscard]] const SharedPlan& plan_for(std::size_t alignment, const Blend& blend,
                                           std::size_t limit) const {
    const StandIns::Case key{handle_.device(), pass_,          alignment, engine_,
                             blend.alpha == 1, blend.beta == 0};
    const auto found = known_.plans.find(key);
    if (found != known_.plans.end()) {
      const StandIns::Found& known = found->second;
      if (!known.plan || Blend{known.alpha, known.beta} == blend) return known.plan;
    }
    const StandIns::Found fresh{plan(graph(alignment, blend), limit), blend.alpha, blend.beta};
    return known_.plans.insert_or_assign(key, fresh).first->second.plan;
  }

  [[nodiscard]] CudnnGraph graph(std::size_t alignment, const Blend& blend) const {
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
    g.output(g.convolution(pass_, geometry, first, second, result.layout, blend), result);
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

  /// Runs `action`, and puts into `reason` why cuDNN would not.
  static void attempt(std::string& reason, FunctionRef<void()> action) {
    try {
      action();
    } catch (const CudnnError& error) {
      if (ends_planning(error.status())) throw;
      reason = error.what();
    }
  }

  /// The heuristics' engines, the fallback ones, and last the one that is `named`, if any.
  [[nodiscard]] std::vector<Engine> rankings(const CudnnGraph& g, const EngineId* named,
                                             std::string& reason) const {
    std::vector<Engine> all;
    attempt(reason, [&] {
      const BackendDescriptor described = g.finalize(handle_.get());
      all = suggested_engines(described, CUDNN_HEUR_MODE_A, nullptr);
      for (Engine& engine : suggested_engines(described, CUDNN_HEUR_MODE_FALLBACK, nullptr))
        all.push_back(std::move(engine));
      if (named != nullptr) all.push_back(Engine::named(*named, described, nullptr));
    });
    return all;
  }

  /// Only a pinned engine may be one that takes a second to compile.
  [[nodiscard]] std::optional<std::pair<Engine, SharedPlan>> first_usable(
      const CudnnGraph& g, const std::vector<Engine>& engines, const Policy& policy,
      std::size_t limit, std::string& reason) const {
    const Platform on = Platform::of_device(handle_.device());
    const EngineId* const pinned = pinned_for(policy, pass_name(pass_));
    const bool is_pinned = !engine_.empty() || (pinned != nullptr && !pinned->is_algorithm);
    for (const Engine& engine : engines) {
      const EngineId id = engine.id();
      if (rule_against(policy, pass_name(pass_), id) != nullptr || id.knob(texture_knob) != 0 ||
          (engine.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) && !is_pinned))
        continue;
      if (const char* const objection = objection_to(engine, g, policy, on)) {
        reason = message(id, ' ', objection);
        continue;
      }
      SharedPlan ready;
      attempt(reason, [&] {
        ready = std::make_shared<const ExecutionPlan>(engine, g.bindings(), handle_.get(), nullptr);
      });
      if (ready && ready->workspace_bytes() <= limit) return std::pair{engine, ready};
      if (ready) reason = message(id, " needs ", ready->workspace_bytes(), " bytes of workspace");
    }
    return std::nullopt;
  }

  [[nodiscard]] Unsupported refusal(const Policy& policy, const std::string& reason) const {
    return Unsupported(message("cuDNN has no sound engine for this ", pass_name(pass_), " under ",
                               policy, engine_.empty() ? "" : " that is ", engine_,
                               reason.empty() ? "" : ": ", reason,
                               ". Use the builder's build(), which has more routes."));
  }

  [[nodiscard]] SharedPlan plan(const CudnnGraph& g, std::size_t limit) const {
    const auto scope = handle_.stream().scope();
    const RelaxedCaptureScope relaxed;
    std::string reason;
    std::vector<Engine> engines;
    if (engine_.empty()) {
      // A graph that cuDNN refuses is no problem for the engines in the errata.
      attempt(reason, [&] {
        engines = suggested_engines(g.finalize(handle_.get()), CUDNN_HEUR_MODE_A, nullptr);
      });
      if (!would_take_a_faulty_engine(g, engines, Platform::of_device(handle_.device())))
        return nullptr;
      engines = rankings(g, nullptr, reason);
    } else if (const std::optional<EngineId> id = EngineId::parse(engine_)) {
      attempt(reason, [&] { engines = {Engine::named(*id, g.finalize(handle_.get()), nullptr)}; });
    }
    // An algorithm promises that much, whichever engine stands in for it.
    const Policy policy =
        engine_.empty() ? policy_.deterministic().allow_fft(false).allow_winograd(false) : policy_;
    const auto found = first_usable(g, engines, policy, limit, reason);
    if (!found) throw refusal(policy_, reason);
    return found->second;
  }

  const Handle& handle_;
  const ConvolutionSpec& spec_;
  const Policy& policy_;
  StandIns& known_;
  std::lock_guard<std::mutex> lock_;
  Pass pass_;
  std::string engine_;
};

}  // namespace safednn::detail
