#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "safednn/core/function_ref.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/cuda/stream.hpp"
#include "safednn/detail/cuda/timeline.hpp"

namespace safednn::detail {

/// Work captured from a stream, ready to be launched on any stream of that device.
class Recording {
 public:
  /// Captures what `enqueue` puts on `stream`. If it throws, the stream is left as it was.
  Recording(const Stream& stream, FunctionRef<void()> enqueue) {
    const auto scope = stream.scope();
    stream.timeline().begin_capture();
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    const auto end = [&] {
      cudaGraph_t captured = nullptr;
      const cudaError_t status = cudaStreamEndCapture(stream.get(), &captured);
      graph.reset(captured);
      return status;
    };
    try {
      enqueue();
    } catch (Error& error) {
      const cudaError_t status = end();
      if (!detail::succeeded(status)) reword(error, error.what() + advice(status));
      throw;
    } catch (...) {
      detail::succeeded(end());
      throw;
    }
    const cudaError_t status = end();
    if (!detail::succeeded(status)) {
      throw CudaError(status, message("the capture failed with ", cudaGetErrorName(status), '.',
                                      advice(status)));
    }
    cudaGraphExec_t executable = nullptr;
    safednn::check(cudaGraphInstantiate(&executable, graph.get(), 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

  void launch(const Stream& stream) const {
    const auto scope = stream.scope();
    safednn::check(cudaGraphLaunch(executable_.get(), stream.get()), "cudaGraphLaunch");
  }

 private:
  static std::string advice(cudaError_t status) {
    if (status != cudaErrorStreamCaptureInvalidated) return {};
    return " A call that CUDA forbids during a capture has spoiled it. If other threads use the "
           "default stream, as a plain cudaMemcpy does, record on a non-blocking stream: "
           "sd::Context::on_stream(sd::Stream::create(device, cudaStreamNonBlocking)).";
  }

  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace safednn::detail
