#pragma once

#include <cuda_runtime_api.h>

#include <utility>

#include "safednn/cuda/owned.hpp"
#include "safednn/cuda/stream.hpp"
#include "safednn/descriptors/error.hpp"

namespace safednn {

/// A move-only cuDNN handle, bound to a stream that it keeps alive.
/// Throws `NoDevice`, or `CudnnError` if the loaded cuDNN is older than the headers.
class Handle {
 public:
  /// On the current device's default stream, as from `cudnnCreate`.
  Handle() : Handle(Stream::wrap(nullptr)) {}

  /// On the caller's stream, which must exist while the handle is used.
  explicit Handle(cudaStream_t stream) : Handle(Stream::wrap(stream)) {}

  explicit Handle(Stream stream);

  /// The caller's handle, with the stream that it has now. Both must exist while they are used.
  [[nodiscard]] static Handle wrap(cudnnHandle_t handle);

  /// A second owner of the same handle, which lives as long as either.
  [[nodiscard]] Handle share() const { return {stream_, detail::alive(handle_, "Handle")}; }

  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;

  [[nodiscard]] cudnnHandle_t get() const { return detail::alive(handle_, "Handle").get(); }
  [[nodiscard]] int device() const noexcept { return stream_.device(); }

  /// The stream that it was made with.
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  /// The stream that it enqueues on, which `cudnnSetStream` may have changed since.
  [[nodiscard]] cudaStream_t current_stream() const { return stream_of(get()); }

 private:
  Handle(Stream stream, detail::Shared<cudnnHandle_t> handle) noexcept
      : stream_(std::move(stream)), handle_(std::move(handle)) {}

  static cudaStream_t stream_of(cudnnHandle_t handle);

  Stream stream_;
  detail::Shared<cudnnHandle_t> handle_;
};

namespace detail {

void require_same_device(const char* name, int device, const Handle& handle);

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/handle-inl.hpp"
#endif
