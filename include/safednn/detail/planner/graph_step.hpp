#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "safednn/detail/cudnn/costs.hpp"
#include "safednn/detail/cudnn/cudnn_graph.hpp"
#include "safednn/detail/cudnn/engine.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/cudnn/execution_plan.hpp"
#include "safednn/detail/cudnn/objections.hpp"
#include "safednn/detail/planner/step.hpp"

namespace safednn::detail {

/// Which engines a graph may have without being timed.
enum class Engines : std::uint8_t {
  any,
  /// For a fusion that has an unfused route behind it. cuDNN's catch-all engines are far slower
  /// than that route, and one that is compiled takes a second to build.
  fast_to_build,
  with_tf32  ///< Whatever the policy says, for factors that TF32 holds exactly.
};

/// A step that one cuDNN graph does.
class GraphStep final : public Step {
 public:
  GraphStep(std::string its_name, CudnnGraph graph, Engines engines, Isolator isolator)
      : Step(std::move(its_name), Provider::cudnn),
        graph_(std::move(graph)),
        engines_(engines),
        isolator_(std::move(isolator)) {}

  [[nodiscard]] Isolator isolator() const override { return isolator_; }

  [[nodiscard]] Candidates candidates(const Target& target, const Policy& policy,
                                      Source source) const override {
    const bool choosy = engines_ == Engines::fast_to_build && !policy.is_tuned();
    if (choosy && source == Source::fallback) return {};
    constexpr std::array modes{CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK};
    const Platform platform = target.platform();
    std::vector<Engine> engines =
        suggestions(target, platform, modes.at(static_cast<std::size_t>(source)));
    put_frugal_first(engines, platform, policy);
    Candidates list;
    for (const Engine& engine : engines) {
      const char* objection = objection_on(platform, engine, policy);
      if (choosy && objection == nullptr && (compiles(engine) || engine.is_catch_all())) {
        objection = "is slow to build or to run; only Policy().tuned() tries it for a fusion";
      }
      list.push_back(Candidate::make<Offer>(*this, target, platform, engine, objection));
    }
    std::stable_partition(list.begin(), list.end(), [](const SharedCandidate& one) {
      return std::isfinite(one->microseconds.value_or(0));
    });
    return list;
  }

  [[nodiscard]] SharedCandidate recall(const Target& target, const Policy& policy,
                                       const std::string& id) const override {
    const std::optional<EngineId> parsed = EngineId::parse(id);
    require<Unsupported>(parsed.has_value(),
                         [&] { return message(id, " is no engine of cuDNN's"); });
    const Engine engine = Engine::named(*parsed, described(target), target.profile);
    const Platform platform = target.platform();
    return Candidate::make<Offer>(*this, target, platform, engine,
                                  objection_on(platform, engine, policy), parsed);
  }

  [[nodiscard]] std::optional<double> estimate(const Platform& on,
                                               const Policy& policy) const override {
    const Job* const job = graph_.job() ? &*graph_.job() : nullptr;
    if (const auto* const attention = std::get_if<AttentionJob>(job))
      return estimate_of(*attention, bytes(), on);
    if (const auto* const product = std::get_if<ProductJob>(job)) {
      constexpr double of_fusions = 2;  // Their kernels are made at run time, from few templates.
      return of_fusions * estimate_of(*product, bytes(), on, policy);
    }
    if (convolution_of(graph_) == nullptr) return std::nullopt;
    ConvolutionJob convolution = *convolution_of(graph_);
    convolution.fused = graph_.is_fusion();
    return ConvolutionCost(convolution, bytes(), on).at_best(policy);
  }

 private:
  /// Of all its tensors.
  [[nodiscard]] double bytes() const {
    double total = 0;
    for (const CudnnGraph::Binding& binding : graph_.bindings())
      total += binding.tensor ? distinct_bytes(*binding.tensor) : 0;
    return total;
  }

  static bool compiles(const Engine& engine) {
    return engine.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  }

  [[nodiscard]] const char* objection_on(const Platform& platform, const Engine& engine,
                                         const Policy& policy) const {
    const char* const objection = objection_to(
        engine, graph_, engines_ == Engines::with_tf32 ? policy.allow_tf32() : policy, platform);
    if (objection != nullptr || platform.architecture == platform.hardware) return objection;
    return if_accepted(engine, held().first, &held().second)
               ? nullptr
               : "is too new for SAFEDNN_ARCHITECTURE";
  }

  /// The graph for the older GPU that this one runs as, and that GPU.
  [[nodiscard]] const std::pair<BackendDescriptor, GpuProfile>& held() const {
    if (!held_) held_.emplace(graph_.finalize(nullptr), GpuProfile::of_device(current_device()));
    return *held_;
  }

  static std::optional<Engine> if_accepted(const Engine& engine, const BackendDescriptor& graph,
                                           const GpuProfile* profile) {
    try {
      return Engine::named(engine.id(), graph, profile);
    } catch (const CudnnError& error) {
      if (ends_planning(error.status())) throw;
      return std::nullopt;
    }
  }

  /// Under SAFEDNN_ARCHITECTURE, what the older GPU would get comes first, if this one takes it
  /// too.
  [[nodiscard]] std::vector<Engine> suggestions(const Target& target, const Platform& platform,
                                                cudnnBackendHeurMode_t mode) const {
    std::vector<Engine> own = suggested_engines(described(target), mode, target.profile);
    if (platform.architecture == platform.hardware) return own;
    std::vector<Engine> all;
    for (const Engine& engine : suggested_engines(held().first, mode, &held().second)) {
      if (auto here = if_accepted(engine, described(target), nullptr))
        all.push_back(std::move(*here));
    }
    all.insert(all.end(), own.begin(), own.end());
    return all;
  }

  /// The heuristics know no price of memory, and may put first an engine that wants several times
  /// the tensors' own. Those of its kind that do not then go before it.
  void put_frugal_first(std::vector<Engine>& engines, const Platform& platform,
                        const Policy& policy) const {
    std::size_t ample = std::size_t{1} << 30;
    for (const CudnnGraph::Binding& binding : graph_.bindings()) {
      if (binding.tensor) ample += span_bytes(binding.tensor->type, binding.tensor->layout);
    }
    const auto is_allowed = [&](const Engine& engine) {
      return objection_on(platform, engine, policy) == nullptr;
    };
    const auto is_frugal = [&](const Engine& engine) {
      try {
        return engine.workspace_bytes() <= ample;
      } catch (const CudnnError&) {  // Preparing it will tell what is wrong.
        return true;
      }
    };
    const auto first = std::find_if(engines.begin(), engines.end(), is_allowed);
    if (first == engines.end() || is_frugal(*first)) return;
    constexpr auto tensor_cores = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    std::stable_partition(
        first, engines.end(), [&, fast = first->has(tensor_cores)](const Engine& engine) {
          return !engine.is_catch_all() && engine.has(tensor_cores) == fast && is_frugal(engine);
        });
  }

  class Ready final : public Executable {
   public:
    Ready(ExecutionPlan plan, std::string key, bool just_compiled)
        : Executable(plan.workspace_bytes()), plan_(std::move(plan)) {
      code_key = std::move(key);
      compiled = just_compiled;
    }
    void enqueue(const Launch& on) const override {
      plan_.enqueue(on.handle, on.addresses, on.workspace);
    }
    [[nodiscard]] std::string code() const override { return plan_.json(); }

   private:
    ExecutionPlan plan_;
  };

  class Offer final : public Candidate {
   public:
    Offer(const GraphStep& step, const Target& target, const Platform& platform, Engine engine,
          const char* its_objection, std::optional<EngineId> id = {})
        : step_(step), target_(target), engine_(std::move(engine)), id_(std::move(id)) {
      objection = its_objection;
      inexact = objection == nullptr && uses_a_transform(engine_, step.graph_, platform);
      if (objection == nullptr && convolution_of(step.graph_) != nullptr)
        microseconds = ConvolutionCost(convolution_on(engine_, step.graph_), step.bytes(), platform)
                           .on_engine(engine_.is_catch_all());
      if (!compiles(engine_)) return;
      on_profile = StepStatus::offered;
      workspace_bytes = engine_.workspace_bytes();
    }

    [[nodiscard]] std::string name() const override { return "cuDNN " + id() + engine_.notes(); }

    [[nodiscard]] std::string id() const override { return message(engine_id()); }
    [[nodiscard]] std::string family() const override { return message("eng", engine_id().index); }

    [[nodiscard]] SharedExecutable prepare() const override {
      // Not an `objection`, which would need the knobs of every engine on a list.
      require<Unsupported>(engine_id().knob(texture_knob) == 0, [] {
        return "makes a texture for each launch, which a CUDA graph cannot capture";
      });
      const std::vector<CudnnGraph::Binding> bindings = step_.graph_.bindings();
      // Compiled code has the graph's constants in it, so all of the graph goes into its key.
      const std::string key = compiles(engine_)
                                  ? message("code of ", id(), " for graph ",
                                            step_.described(target_).fingerprint().text())
                                  : "";
      if (!key.empty() && target_.stored_code != nullptr) {
        if (const std::optional<std::string> json = (*target_.stored_code)(key)) {
          try {
            return Executable::make<Ready>(ExecutionPlan(*json, bindings, target_.handle), key,
                                           false);
          } catch (const CudnnError&) {  // It is compiled again, and replaced.
          }
        }
      }
      return Executable::make<Ready>(
          ExecutionPlan(engine_, bindings, target_.handle, target_.profile), key, !key.empty());
    }

    [[nodiscard]] Candidates neighbours() const override {
      Candidates list;
      for (const EngineId& turned : engine_.neighbours()) {
        try {
          list.push_back(Candidate::make<Offer>(step_, target_, target_.platform(),
                                                engine_.with_knobs(turned), objection, turned));
        } catch (const CudnnError&) {  // Not every combination exists.
        }
      }
      return list;
    }

   private:
    /// Lazy, because asking cuDNN for an engine's knobs costs more than ranking it.
    [[nodiscard]] const EngineId& engine_id() const {
      if (!id_) id_ = engine_.id();
      return *id_;
    }

    const GraphStep& step_;
    Target target_;
    Engine engine_;
    mutable std::optional<EngineId> id_;
  };

  /// A step is planned for one target only. Some faults strike while cuDNN only considers a graph,
  /// so the errata come first.
  [[nodiscard]] const BackendDescriptor& described(const Target& target) const {
    if (described_) return *described_;
    if (graph_.job()) require_sound(target.platform(), *graph_.job());
    return described_.emplace(graph_.finalize(target.handle));
  }

  CudnnGraph graph_;
  Engines engines_;
  Isolator isolator_;
  mutable std::optional<BackendDescriptor> described_;
  mutable std::optional<std::pair<BackendDescriptor, GpuProfile>> held_;
};

inline SharedStep graph_step(std::string name, CudnnGraph graph, Engines engines = Engines::any,
                             Isolator isolator = nullptr) {
  return Step::make<GraphStep>(std::move(name), std::move(graph), engines, std::move(isolator));
}

}  // namespace safednn::detail
