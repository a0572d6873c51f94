#pragma once

#include <cuda_runtime_api.h>

#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cuda/timeline.hpp"

namespace safednn::detail {

/// Has a handle enqueue on the stream of an `sd::on_stream`, for a scope in which the handle's CUDA
/// context is current. It does nothing if that is null.
class StreamScope {
 public:
  StreamScope(const Handle& handle, const cudaStream_t* stream) {
    if (stream == nullptr) return;
    if (!detail::is_capturing(*stream)) require_own_context(*stream, handle.device());
    previous_ = handle.current_stream();
    safednn::check(cudnnSetStream(handle.get(), *stream), "cudnnSetStream");
    handle_ = handle.get();
  }
  ~StreamScope() {
    if (handle_ != nullptr) cudnnSetStream(handle_, previous_);
  }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  /// The query might invalidate a capture.
  static void require_own_context(cudaStream_t stream, int device) {
    CUcontext context = nullptr;
    safednn::check(static_cast<cudaError_t>(driver().stream_context(stream, &context)),
                   "cuStreamGetCtx");
    require(context == current_cuda_context(), [&] {
      return message("the stream of sd::on_stream belongs to another GPU or CUDA context. Make it ",
                     "on device ", device, ", or build on Context::on_stream(stream).");
    });
  }

  cudnnHandle_t handle_ = nullptr;
  cudaStream_t previous_ = nullptr;
};

}  // namespace safednn::detail
