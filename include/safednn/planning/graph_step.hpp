#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "safednn/backend/engine.hpp"
#include "safednn/backend/execution_plan.hpp"
#include "safednn/backend/operation_graph.hpp"
#include "safednn/planning/errata.hpp"
#include "safednn/planning/step.hpp"

namespace safednn::detail {

/// Which engines a graph may have without being timed.
enum class Engines : std::uint8_t {
  any,
  /// For a fusion that has an unfused route behind it. cuDNN's catch-all engines are far slower
  /// than that route, and one that is compiled takes a second to build.
  fast_to_build
};

/// Why `engine` must not run `graph` under `policy`; empty if it may.
inline std::string objection_to(const Engine& engine, const OperationGraph& graph,
                                const Policy& policy) {
  const auto& product = graph.product();
  if (product &&
      is_known_wrong(product->pass, product->spatial_rank, engine.index(), cudnnGetVersion())) {
    return "known to give wrong results in this cuDNN";
  }
  if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) return "rounds its inputs";
  // Pointwise engines carry the tensor-core note too, but only a product can lose precision by it.
  if (product && product->type == DataType::float32 && !policy.allows_tf32() &&
      engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) {
    return "uses TF32, which needs Policy().allow_tf32()";
  }
  if (engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
      !policy.allows_reduced_precision_sums()) {
    return "adds in reduced precision, which needs Policy().allow_reduced_precision_sums()";
  }
  if (engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && policy.is_deterministic()) {
    return "is not deterministic";
  }
  return {};
}

inline std::vector<Candidate> engine_candidates(const OperationGraph& graph, const Target& target,
                                                const Policy& policy, Source source,
                                                Engines engines) {
  const bool choosy = engines == Engines::fast_to_build && !policy.is_tuned();
  if (choosy && source == Source::fallback) return {};
  const auto mode = source == Source::heuristics ? CUDNN_HEUR_MODE_A : CUDNN_HEUR_MODE_FALLBACK;
  const std::vector<OperationGraph::Binding> bindings = graph.bindings();
  std::vector<Candidate> candidates;
  for (const Engine& engine :
       suggested_engines(graph.finalize(target.handle), mode, target.profile)) {
    const auto prepare = [=] {
      const ExecutionPlan plan(engine, bindings, target.handle, target.profile);
      return Executable{
          [plan](const Launch& on) { plan.enqueue(on.handle, on.addresses, on.workspace); },
          plan.workspace_bytes()};
    };
    const bool compiles = engine.has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
    std::string objection = objection_to(engine, graph, policy);
    if (choosy && objection.empty() && (compiles || engine.is_catch_all())) {
      objection = "is slow to build or to run; only Policy().tuned() tries it for a fusion";
    }
    candidates.push_back({[engine] { return "cuDNN " + engine.name(); }, prepare,
                          compiles ? StepStatus::offered : StepStatus::planned,
                          compiles ? engine.workspace_bytes() : 0, std::move(objection)});
  }
  return candidates;
}

/// A step that one cuDNN graph does.
inline Step graph_step(std::string name, OperationGraph graph, Engines engines = Engines::any) {
  return {std::move(name),
          [graph = std::move(graph), engines](const Target& target, const Policy& policy,
                                              Source source) {
            return engine_candidates(graph, target, policy, source, engines);
          },
          /*ranked=*/true};
}

}  // namespace safednn::detail
