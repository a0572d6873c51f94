#pragma once

#include <cuda_runtime_api.h>

#include "safednn/core/function_ref.hpp"
#include "safednn/core/owned.hpp"
#include "safednn/cuda/stream.hpp"

namespace safednn::detail {

/// Work captured from a stream, ready to be launched on any stream of that device.
class Recording {
 public:
  /// Captures what `enqueue` puts on `stream`. If it throws, the stream is left as it was.
  Recording(const Stream& stream, FunctionRef<void()> enqueue) {
    const DeviceScope scope(stream.device());
    // Thread-local mode leaves other threads free to allocate meanwhile.
    safednn::check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal),
                   "cudaStreamBeginCapture");
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    const auto end = [&] {
      cudaGraph_t captured = nullptr;
      const cudaError_t status = cudaStreamEndCapture(stream.get(), &captured);
      graph.reset(captured);
      return status;
    };
    try {
      enqueue();
    } catch (...) {
      detail::succeeded(end());
      throw;
    }
    safednn::check(end(), "cudaStreamEndCapture");
    cudaGraphExec_t executable = nullptr;
    safednn::check(cudaGraphInstantiate(&executable, graph.get(), 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

  void launch(const Stream& stream) const {
    const DeviceScope scope(stream.device());
    safednn::check(cudaGraphLaunch(executable_.get(), stream.get()), "cudaGraphLaunch");
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace safednn::detail
