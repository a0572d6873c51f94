#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "safednn/core/integers.hpp"
#include "safednn/cuda/memory_resource.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE std::size_t alignment_of(const void* pointer) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  return address == 0 ? allocation_alignment : lowest_bit(address);
}

SAFEDNN_INLINE void* allocated(cudaError_t status, void* const& memory, const char* call) {
  if (detail::succeeded(status)) return memory;
  if (status != cudaErrorMemoryAllocation) detail::throw_cuda_error(status, call);
  return nullptr;
}

}  // namespace detail

SAFEDNN_INLINE PoolResource::PoolResource(int device) : device_(device) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  cudaMemPool_t pool = nullptr;
  safednn::check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
  pool_.reset(pool);
  auto keep = std::numeric_limits<std::uint64_t>::max();
  safednn::check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep),
                 "cudaMemPoolSetAttribute");
}

SAFEDNN_INLINE void* PoolResource::allocate(std::size_t bytes, cudaStream_t stream) {
  detail::require(current_device() == device_, [&] {
    return detail::message("this PoolResource is for device ", device_, ", but is used on device ",
                           current_device(), ". Make it with PoolResource(", current_device(),
                           ").");
  });
  void* memory = nullptr;
  return detail::allocated(cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream), memory,
                           "cudaMallocFromPoolAsync");
}

SAFEDNN_INLINE void* MallocResource::allocate(std::size_t bytes, cudaStream_t /*stream*/) {
  void* memory = nullptr;
  return detail::allocated(cudaMalloc(&memory, bytes), memory, "cudaMalloc");
}

SAFEDNN_INLINE std::shared_ptr<MemoryResource> default_resource(int device) {
  if (detail::device_attribute(cudaDevAttrMemoryPoolsSupported, device) == 0) {
    return std::make_shared<MallocResource>();
  }
  return std::make_shared<PoolResource>(device);
}

}  // namespace safednn
