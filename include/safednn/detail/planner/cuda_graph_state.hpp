#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <gsl/util>
#include <memory>
#include <utility>

#include "safednn/detail/cuda/recording.hpp"
#include "safednn/detail/planner/context_state.hpp"

namespace safednn::detail {

class CudaGraphState {
 public:
  CudaGraphState(std::shared_ptr<ContextState> context, const std::function<void()>& enqueue)
      : context_(std::move(context)), recording_(record(enqueue)) {
    capture_.close();
  }

  void replay() const {
    const ThreadGuard guard(context_->user);
    const Stream& stream = context_->handle.stream();
    stream.require_not_capturing("replaying a CudaGraph");
    with_error_prefix("CudaGraph.replay", [&] {
      const auto scope = stream.scope();
      static_cast<void>(Work(stream.get()));  // Refuses it in another graph's function.
      capture_.before_replay(stream.get());
      recording_.launch(stream);
      capture_.after_replay(stream);
    });
  }

 private:
  Recording record(const std::function<void()>& enqueue) {
    const ThreadGuard guard(context_->user);
    const Stream& stream = context_->handle.stream();
    require(stream.get() != nullptr && stream.get() != cudaStreamLegacy, [] {
      return "CUDA cannot capture the default stream. Use a context with a stream of its own.";
    });
    stream.require_not_capturing("starting another capture");
    Capture* const outer = std::exchange(Capture::current(), &capture_);
    const auto done = gsl::finally([&] { Capture::current() = outer; });
    return {stream, enqueue};
  }

  std::shared_ptr<ContextState> context_;
  Capture capture_;
  Recording recording_;
};

}  // namespace safednn::detail
