#pragma once

#include <functional>
#include <memory>

#include "safednn/planning/context.hpp"

namespace safednn {
namespace detail {
class CudaGraphState;
}

/// A sequence of calls, recorded once and replayed with a single launch. It keeps alive the
/// operations, the tensors and the workspace that it captured. Move-only.
class CudaGraph {
 public:
  /// Runs `enqueue`, and records what it puts on the context's stream, your own kernels included,
  /// instead of running it. Building, allocating, copying to or from the host and waiting throw
  /// `InvalidArgument` in there, as do calls on another context. If `enqueue` throws, the context
  /// stays usable. What the recorded calls write counts as written from the first `replay()`.
  CudaGraph(const Context& gpu, const std::function<void()>& enqueue);

  CudaGraph(CudaGraph&&) noexcept = default;
  CudaGraph& operator=(CudaGraph&&) noexcept = default;

  /// Enqueues the recorded work, on the same memory with whatever it holds now.
  void replay() const;

 private:
  std::shared_ptr<detail::CudaGraphState> state_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/planning/cuda_graph-inl.hpp"
#endif
