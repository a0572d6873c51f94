#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "safednn/cuda/device.hpp"
#include "safednn/cuda/error.hpp"
#include "safednn/cuda/owned.hpp"

namespace safednn {

/// What `cudaMalloc` guarantees, and so what a resource and a workspace must.
inline constexpr std::size_t allocation_alignment = 256;

/// Where device memory comes from. Derive from it to use your own allocator. The stream's device
/// is current during both calls, and `bytes` is never 0. Tensors may die on any thread: if yours
/// do, make it thread-safe.
class MemoryResource {
 public:
  MemoryResource() = default;
  MemoryResource(const MemoryResource&) = delete;
  MemoryResource& operator=(const MemoryResource&) = delete;
  virtual ~MemoryResource() = default;

  /// Memory aligned to 256 bytes that later work on `stream` may use. When there is none, return
  /// null or throw `OutOfMemory` or `std::bad_alloc`.
  [[nodiscard]] virtual void* allocate(std::size_t bytes, cudaStream_t stream) = 0;

  /// Work already on `stream` may still use the memory.
  virtual void deallocate(void* memory, std::size_t bytes, cudaStream_t stream) noexcept = 0;

  /// Gives back to the device any freed memory that is kept for reuse.
  virtual void release_unused() noexcept {}
};

namespace detail {

/// The largest power of two that divides the address.
std::size_t alignment_of(const void* pointer) noexcept;

inline bool is_aligned(const void* pointer, std::size_t bytes) noexcept {
  return (reinterpret_cast<std::uintptr_t>(pointer) & (bytes - 1)) == 0;
}

void* allocated(cudaError_t status, void* const& memory, const char* call);

}  // namespace detail

/// A stream-ordered pool of its own, which keeps freed memory for reuse until it is destroyed.
/// The device's default pool belongs to the program, and is left alone.
class PoolResource final : public MemoryResource {
 public:
  explicit PoolResource(int device = current_device());

  [[nodiscard]] void* allocate(std::size_t bytes, cudaStream_t stream) override;

  void deallocate(void* memory, std::size_t /*bytes*/, cudaStream_t stream) noexcept override {
    detail::succeeded(cudaFreeAsync(memory, stream));
  }

  void release_unused() noexcept override { detail::succeeded(cudaMemPoolTrimTo(pool_.get(), 0)); }

 private:
  int device_;
  detail::Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
};

/// `cudaMalloc` and `cudaFree`. Freeing waits for the whole device.
class MallocResource final : public MemoryResource {
 public:
  [[nodiscard]] void* allocate(std::size_t bytes, cudaStream_t /*stream*/) override;

  void deallocate(void* memory, std::size_t /*bytes*/, cudaStream_t /*stream*/) noexcept override {
    detail::succeeded(cudaFree(memory));
  }
};

/// A new `PoolResource`, or a `MallocResource` on a device that has no pools.
[[nodiscard]] std::shared_ptr<MemoryResource> default_resource(int device);

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/memory_resource-inl.hpp"
#endif
