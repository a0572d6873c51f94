#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <utility>

#include "safednn/core/error.hpp"
#include "safednn/cuda/device.hpp"
#include "safednn/cuda/error.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/detail/cuda/timeline.hpp"

namespace safednn {

/// A CUDA stream, with its device and its CUDA context. Copies share the stream, which lives as
/// long as any of them.
class Stream {
 public:
  /// A new stream. With the default flags it is ordered with a plain `cudaMemcpy`.
  [[nodiscard]] static Stream create(int device = current_device(),
                                     unsigned flags = cudaStreamDefault) {
    const detail::DeviceScope scope(detail::existing_device(device));
    cudaStream_t stream = nullptr;
    safednn::check(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreateWithFlags");
    return {{stream, detail::Destroyer<cudaStreamDestroy>()}, /*lent=*/false};
  }

  /// The caller's stream. It must exist while what borrows it is used, but may be destroyed before
  /// that is. A default stream, or one that is being captured, is taken to be on the current
  /// device.
  [[nodiscard]] static Stream wrap(cudaStream_t stream) {
    CUcontext context = detail::bind_cuda_context();
    if (!detail::is_capturing(stream)) {  // The query might invalidate a capture.
      safednn::check(static_cast<cudaError_t>(detail::driver().stream_context(stream, &context)),
                     "cuStreamGetCtx");
    }
    const detail::CudaContextScope scope(context);
    return {detail::lent(stream), /*lent=*/true};
  }

  [[nodiscard]] cudaStream_t get() const { return timeline().get(); }
  [[nodiscard]] int device() const noexcept { return device_; }

  /// Waits for everything enqueued. Throws `CudaError` if some of it failed, and `InvalidArgument`
  /// if it met a label, an index or a length that is out of range.
  void synchronize() const {
    wait();
    timeline().throw_faults();
  }

  /// Whether work on this stream is being recorded into a CUDA graph instead of run.
  [[nodiscard]] bool is_capturing() const { return detail::is_capturing(get()); }

  /// Throws `InvalidArgument`, naming `action`, during a capture.
  void require_not_capturing(const char* action) const {
    detail::require(!is_capturing(), [&] {
      return detail::message(action, " is not possible while the stream is being captured. Do it ",
                             "outside the capture, and capture only calls that take their ",
                             "output, such as forward(x, w, y).");
    });
  }

  /// For the library: a wait that leaves such values for the caller's next one to report.
  void wait() const {
    const auto current = scope();
    require_not_capturing("waiting for the GPU");
    timeline().wait();
  }

  /// For the library: makes the stream's CUDA context current while the result lives.
  [[nodiscard]] detail::CudaContextScope scope() const { return timeline().scope(); }
  [[nodiscard]] detail::Timeline& timeline() const { return *detail::alive(timeline_, "Stream"); }

 private:
  Stream(detail::Shared<cudaStream_t> stream, bool lent)
      : timeline_(std::make_shared<detail::Timeline>(std::move(stream), lent)),
        device_(timeline_->device()) {}

  std::shared_ptr<detail::Timeline> timeline_;
  int device_;
};

}  // namespace safednn
