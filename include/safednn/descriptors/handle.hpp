#pragma once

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

  explicit Handle(Stream stream) : stream_(std::move(stream)) {
    detail::require_compatible_cudnn();
    const auto scope = stream_.scope();
    stream_.require_not_capturing("creating a cuDNN handle");
    cudnnHandle_t handle = nullptr;
    safednn::check(cudnnCreate(&handle), "cudnnCreate");
    handle_ = detail::shared(handle, [stream = stream_](cudnnHandle_t finished) {
      const auto its_context = stream.scope();
      const detail::RelaxedCaptureScope relaxed;
      cudnnDestroy(finished);
    });
    safednn::check(cudnnSetStream(handle, stream_.get()), "cudnnSetStream");
  }

  /// The caller's handle, with the stream that it has now. Both must exist while they are used.
  [[nodiscard]] static Handle wrap(cudnnHandle_t handle) {
    detail::require(handle != nullptr, [] {
      return "the cuDNN handle is null. Pass one from cudnnCreate, or let the library make one.";
    });
    detail::require_compatible_cudnn();
    return {Stream::wrap(stream_of(handle)), detail::lent(handle)};
  }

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

  static cudaStream_t stream_of(cudnnHandle_t handle) {
    cudaStream_t stream = nullptr;
    safednn::check(cudnnGetStream(handle, &stream), "cudnnGetStream");
    return stream;
  }

  Stream stream_;
  detail::Shared<cudnnHandle_t> handle_;
};

namespace detail {

inline void require_same_device(const char* name, int device, const Handle& handle) {
  require(device == handle.device(), [&] {
    return message(name, " is on device ", device, ", but the handle on device ", handle.device(),
                   ". Make both on one device.");
  });
}

}  // namespace detail
}  // namespace safednn
