#pragma once

// What the errata and a policy have against one of cuDNN's engines.

#include <variant>

#include "safednn/detail/cudnn/cudnn_graph.hpp"
#include "safednn/detail/cudnn/engine.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn::detail {

/// Null unless the graph has a convolution.
inline const ConvolutionJob* convolution_of(const CudnnGraph& graph) {
  return graph.job() ? std::get_if<ConvolutionJob>(&*graph.job()) : nullptr;
}

/// The convolution of `graph`, as `engine` would run it.
inline ConvolutionJob convolution_on(const Engine& engine, const CudnnGraph& graph) {
  ConvolutionJob job = *convolution_of(graph);
  job.fused = graph.is_fusion();
  job.engine = engine.index();
  job.tensor_cores = engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  job.misaligned = graph.is_misaligned();
  return job;
}

/// The erratum that forbids this engine in particular, or null.
inline const Erratum* erratum_of(const Engine& engine, const CudnnGraph& graph,
                                 const Policy& policy, const Platform& platform) {
  if (convolution_of(graph) == nullptr) return nullptr;
  return find_erratum(platform, convolution_on(engine, graph), policy);
}

/// Whether it uses an FFT or Winograd's transform, by its own account or by the errata's.
inline bool uses_a_transform(const Engine& engine, const CudnnGraph& graph,
                             const Platform& platform) {
  if (engine.uses_fft() || engine.uses_winograd()) return true;
  const Erratum* const erratum = erratum_of(engine, graph, Policy(), platform);
  return erratum != nullptr && erratum->is_hidden_transform();
}

/// Why `engine` must not run `graph` under `policy`; null if it may.
inline const char* objection_to(const Engine& engine, const CudnnGraph& graph, const Policy& policy,
                                const Platform& platform) {
  if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) return "rounds its inputs";
  // Pointwise engines carry the tensor-core note too, but only a product loses precision by it.
  const ConvolutionJob* const convolution = convolution_of(graph);
  if (convolution != nullptr && convolution->type == DataType::float32 && !policy.allows_tf32() &&
      engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) {
    return "uses TF32, which needs Policy().allow_tf32()";
  }
  if (const Erratum* const erratum = erratum_of(engine, graph, policy, platform))
    return erratum->fault;
  if (engine.uses_fft() && !policy.allows_fft()) return uses_fft;
  if (engine.uses_winograd() && !policy.allows_winograd()) return uses_winograd;
  if (engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
      !policy.allows_reduced_precision_sums()) {
    return sums_in_reduced_precision;
  }
  if (engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && policy.is_deterministic()) {
    return "is not deterministic";
  }
  return nullptr;
}

}  // namespace safednn::detail
