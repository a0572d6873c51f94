#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <utility>

#include "safednn/cuda/owned.hpp"
#include "safednn/cuda/stream.hpp"
#include "safednn/descriptors/error.hpp"
#include "safednn/io/plan_cache.hpp"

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

  /// A second owner of the same handle, which lives as long as either. It starts with this
  /// one's cache.
  [[nodiscard]] Handle share() const { return {stream_, detail::alive(handle_, "Handle"), cache_}; }

  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;

  [[nodiscard]] cudnnHandle_t get() const { return detail::alive(handle_, "Handle").get(); }
  [[nodiscard]] int device() const noexcept { return stream_.device(); }

  /// The stream that it was made with.
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  /// The stream that it enqueues on, which `cudnnSetStream` may have changed since.
  [[nodiscard]] cudaStream_t current_stream() const { return stream_of(get()); }

  /// From now on, `forward_algorithm` and its siblings look in `cache` first, and add what they
  /// choose. A context's handle has the context's cache.
  void use_cache(const PlanCache& cache) {
    static_cast<void>(cache.is_read_only());  // Throws if it was moved from.
    cache_ = cache;
  }
  [[nodiscard]] const std::optional<PlanCache>& cache() const noexcept { return cache_; }

 private:
  Handle(Stream stream, detail::Shared<cudnnHandle_t> handle,
         std::optional<PlanCache> cache = std::nullopt) noexcept
      : stream_(std::move(stream)), handle_(std::move(handle)), cache_(std::move(cache)) {}

  static cudaStream_t stream_of(cudnnHandle_t handle);

  Stream stream_;
  detail::Shared<cudnnHandle_t> handle_;
  std::optional<PlanCache> cache_;
};

namespace detail {

void require_same_device(const char* name, int device, const Handle& handle);

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/handle-inl.hpp"
#endif
