#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "safednn/core/error.hpp"
#include "safednn/cuda/device.hpp"
#include "safednn/cuda/owned.hpp"

namespace safednn {
namespace detail {
class CudaContextScope;
class Timeline;
}  // namespace detail

/// A CUDA stream, with its device and its CUDA context. Copies share the stream, which lives as
/// long as any of them.
class Stream {
 public:
  /// A new stream. With the default flags it is ordered with a plain `cudaMemcpy`.
  [[nodiscard]] static Stream create(int device = current_device(),
                                     unsigned flags = cudaStreamDefault);

  /// The caller's stream. It must exist while what borrows it is used, but may be destroyed before
  /// that is. A default stream, or one that is being captured, is taken to be on the current
  /// device.
  [[nodiscard]] static Stream wrap(cudaStream_t stream);

  [[nodiscard]] cudaStream_t get() const;
  [[nodiscard]] int device() const noexcept { return device_; }

  /// Waits for everything enqueued. Throws `CudaError` if some of it failed, and `InvalidArgument`
  /// if it met a label, an index or a length that is out of range.
  void synchronize() const;

  /// Whether work on this stream is being recorded into a CUDA graph instead of run.
  [[nodiscard]] bool is_capturing() const;

  /// Throws `InvalidArgument`, naming `action`, during a capture.
  void require_not_capturing(const char* action) const;

  /// For the library: a wait that leaves such values for the caller's next one to report.
  void wait() const;

  /// For the library: makes the stream's CUDA context current while the result lives.
  [[nodiscard]] detail::CudaContextScope scope() const;
  [[nodiscard]] detail::Timeline& timeline() const { return *detail::alive(timeline_, "Stream"); }

 private:
  Stream(detail::Shared<cudaStream_t> stream, bool lent);

  std::shared_ptr<detail::Timeline> timeline_;
  int device_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/stream-inl.hpp"
#endif
