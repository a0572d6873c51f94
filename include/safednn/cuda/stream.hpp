#pragma once

#include <cuda_runtime_api.h>

#include <utility>

#include "safednn/core/error.hpp"
#include "safednn/core/owned.hpp"
#include "safednn/cuda/device.hpp"
#include "safednn/cuda/error.hpp"

namespace safednn {
namespace detail {

inline bool is_capturing(cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return detail::succeeded(cudaStreamIsCapturing(stream, &status)) &&
         status != cudaStreamCaptureStatusNone;
}

}  // namespace detail

/// A CUDA stream and its device. Copies share the stream, which lives as long as any of them.
class Stream {
 public:
  /// A new stream. With the default flags it is ordered with a plain `cudaMemcpy`.
  [[nodiscard]] static Stream create(int device = current_device(),
                                     unsigned flags = cudaStreamDefault) {
    const detail::DeviceScope scope(detail::existing_device(device));
    cudaStream_t stream = nullptr;
    safednn::check(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreateWithFlags");
    return {{stream, detail::Destroyer<cudaStreamDestroy>()}, device};
  }

  /// The caller's stream, which must outlive whatever uses it. A default stream, and any stream
  /// before CUDA 12.8, is taken to be on the current device.
  [[nodiscard]] static Stream wrap(cudaStream_t stream) {
    int device = current_device();
#if CUDART_VERSION >= 12080
    if (!detail::is_capturing(stream)) {  // The query would invalidate a capture.
      safednn::check(cudaStreamGetDevice(stream, &device), "cudaStreamGetDevice");
    }
#endif
    return {detail::lent(stream), device};
  }

  [[nodiscard]] cudaStream_t get() const {
    detail::alive(stream_.use_count() > 0, "Stream");  // The default stream is a null pointer.
    return stream_.get();
  }

  [[nodiscard]] int device() const noexcept { return device_; }

  /// Waits for everything enqueued. Throws `CudaError` if some of it failed.
  void synchronize() const {
    const detail::DeviceScope scope(device_);
    require_not_capturing("waiting for the GPU");
    safednn::check(cudaStreamSynchronize(get()), "cudaStreamSynchronize");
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

 private:
  Stream(detail::Shared<cudaStream_t> stream, int device) noexcept
      : stream_(std::move(stream)), device_(device) {}

  detail::Shared<cudaStream_t> stream_;
  int device_;
};

}  // namespace safednn
