#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <utility>

#include "safednn/cuda/stream.hpp"
#include "safednn/detail/cuda/timeline.hpp"

namespace safednn {

SAFEDNN_INLINE Stream Stream::create(int device, unsigned flags) {
  const detail::DeviceScope scope(detail::existing_device(device));
  cudaStream_t stream = nullptr;
  safednn::check(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreateWithFlags");
  return {{stream, detail::Destroyer<cudaStreamDestroy>()}, /*lent=*/false};
}

SAFEDNN_INLINE Stream Stream::wrap(cudaStream_t stream) {
  CUcontext context = detail::bind_cuda_context();
  if (!detail::is_capturing(stream)) {  // The query might invalidate a capture.
    safednn::check(static_cast<cudaError_t>(detail::driver().stream_context(stream, &context)),
                   "cuStreamGetCtx");
  }
  const detail::CudaContextScope scope(context);
  return {detail::lent(stream), /*lent=*/true};
}

SAFEDNN_INLINE cudaStream_t Stream::get() const { return timeline().get(); }

SAFEDNN_INLINE void Stream::synchronize() const {
  wait();
  timeline().throw_faults();
}

SAFEDNN_INLINE bool Stream::is_capturing() const { return detail::is_capturing(get()); }

SAFEDNN_INLINE void Stream::require_not_capturing(const char* action) const {
  detail::require(!is_capturing(), [&] {
    return detail::message(action, " is not possible while the stream is being captured. Do it ",
                           "outside the capture, and capture only calls that take their ",
                           "output, such as forward(x, w, y).");
  });
}

SAFEDNN_INLINE void Stream::wait() const {
  const auto current = scope();
  require_not_capturing("waiting for the GPU");
  timeline().wait();
}

SAFEDNN_INLINE detail::CudaContextScope Stream::scope() const { return timeline().scope(); }

SAFEDNN_INLINE Stream::Stream(detail::Shared<cudaStream_t> stream, bool lent)
    : timeline_(std::make_shared<detail::Timeline>(std::move(stream), lent)),
      device_(timeline_->device()) {}

}  // namespace safednn
