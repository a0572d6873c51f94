#pragma once

// What the planner sees of any kind of work: a step offers candidates, which become executables.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/backend/gpu_profile.hpp"
#include "safednn/cuda/tensor_ref.hpp"
#include "safednn/kernels/kernel_cache.hpp"
#include "safednn/planning/report.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn::detail {

/// What is planned for: a GPU, with its handle and kernels, or else a profile.
struct Target {
  cudnnHandle_t handle = nullptr;
  KernelCache* kernels = nullptr;
  const GpuProfile* profile = nullptr;
};

/// All that a step needs to run.
struct Launch {
  cudnnHandle_t handle;
  cudaStream_t stream;  ///< The handle's.
  Addresses addresses;
  void* workspace;  ///< The step's own.
};

struct Executable {
  std::function<void(const Launch&)> enqueue;
  std::size_t workspace_bytes = 0;
};

/// One way to do a step, not yet paid for.
struct Candidate {
  /// Lazy, because asking cuDNN for an engine's knobs costs more than ranking it.
  std::function<std::string()> name;

  /// Finalises or compiles. Throws `Error` if that shows that it will not do.
  std::function<Executable()> prepare;

  /// How far it can get on a profile. `offered` also means that `prepare` compiles.
  StepStatus on_profile = StepStatus::planned;

  /// A lower bound, to spare `prepare`.
  std::size_t workspace_bytes = 0;

  /// Why the policy or an erratum forbids it, if one does.
  std::string objection{};
};

/// The lists that candidates come from, in the order that they are consulted.
enum class Source : std::uint8_t { heuristics, fallback };

struct Step {
  std::string name;

  /// Best first. Throws `Error` if cuDNN cannot even describe the step.
  std::function<std::vector<Candidate>(const Target&, const Policy&, Source)> candidates;

  /// Whether cuDNN ranked the candidates; if not, there is only one.
  bool ranked = false;
};

/// A step that can be done in one way only.
inline Step single_step(std::string name, std::string engine, StepStatus on_profile,
                        std::function<Executable(const Target&)> prepare) {
  return {std::move(name), [engine = std::move(engine), on_profile, prepare = std::move(prepare)](
                               const Target& target, const Policy&, Source source) {
            if (source != Source::heuristics) return std::vector<Candidate>{};
            return std::vector<Candidate>{
                {[engine] { return engine; }, [=] { return prepare(target); }, on_profile}};
          }};
}

/// A call of cuDNN's descriptor API that needs no workspace.
inline Step descriptor_step(std::string name, const char* call,
                            std::function<void(const Launch&)> enqueue) {
  return single_step(std::move(name), call, StepStatus::needs_device,
                     [enqueue = std::move(enqueue)](const Target&) { return Executable{enqueue}; });
}

inline Step kernel_step(std::string name, const KernelCall& call) {
  return single_step(
      std::move(name), message("generic ", call.name(), " kernel"), StepStatus::offered,
      [call](const Target& target) {
        return Executable{[call, kernel = target.kernels->get(call)](const Launch& on) {
          kernel->launch(call, on.addresses, on.stream);
        }};
      });
}

}  // namespace safednn::detail
