#pragma once

#include <functional>
#include <gsl/util>
#include <memory>
#include <utility>

#include "safednn/detail/cuda/recording.hpp"
#include "safednn/planning/context.hpp"

namespace safednn {

/// A sequence of calls, recorded once and replayed with a single launch. It keeps alive the
/// operations, the tensors and the workspace that it captured. Move-only.
class CudaGraph {
 public:
  /// Runs `enqueue`, and records what it puts on the context's stream, your own kernels included,
  /// instead of running it. Building, allocating, copying to or from the host and waiting throw
  /// `InvalidArgument` in there, as do calls on another context. If `enqueue` throws, the context
  /// stays usable. What the recorded calls write counts as written from the first `replay()`.
  CudaGraph(const Context& gpu, const std::function<void()>& enqueue)
      : context_(gpu.state()),
        recording_(detail::with_error_prefix("CudaGraph", [&] { return record(enqueue); })) {
    capture_.close();
  }

  /// Enqueues the recorded work, on the same memory with whatever it holds now.
  void replay() const {
    const detail::ThreadGuard guard(detail::alive(context_, "CudaGraph")->user);
    const Stream& stream = context_->handle.stream();
    stream.require_not_capturing("replaying a CudaGraph");
    detail::with_error_prefix("CudaGraph.replay", [&] {
      const auto scope = stream.scope();
      static_cast<void>(detail::Work(stream.get()));  // Refuses it in another graph's function.
      capture_.before_replay(stream.get());
      recording_.launch(stream);
      capture_.after_replay(stream);
    });
  }

 private:
  detail::Recording record(const std::function<void()>& enqueue) {
    const detail::ThreadGuard guard(context_->user);
    const Stream& stream = context_->handle.stream();
    detail::require(stream.get() != nullptr && stream.get() != cudaStreamLegacy, [] {
      return "CUDA cannot capture the default stream. Use a context with a stream of its own.";
    });
    stream.require_not_capturing("starting another capture");
    detail::Capture* const outer = std::exchange(detail::Capture::current(), &capture_);
    const auto done = gsl::finally([&] { detail::Capture::current() = outer; });
    return {stream, enqueue};
  }

  std::shared_ptr<detail::ContextState> context_;
  detail::Capture capture_;
  detail::Recording recording_;
};

}  // namespace safednn
