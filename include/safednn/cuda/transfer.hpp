#pragma once

// Copies between the host and the whole span of a view.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/operand_check.hpp"
#include "safednn/cuda/stream.hpp"

namespace safednn::detail {

/// Checks `view` as an operand whose type and layout are its own.
inline void check_alone(const char* name, const AnyView& view, Access access, int device) {
  check_operand({name, access, view.type(), view.layout(), size_of(view.type())}, view, device);
}

/// Enqueues a copy of `row_major` values into `view`, and overwrites its gaps. The values may be
/// freed on return.
inline void copy_from_host(const Stream& stream, const void* row_major, const AnyView& view) {
  const DeviceScope scope(stream.device());
  stream.require_not_capturing("uploading");
  if (view.shape().empty()) return;
  std::vector<std::byte> arranged;
  if (!view.layout().is_packed()) {
    const std::size_t size = size_of(view.type());
    const auto* next = static_cast<const std::byte*>(row_major);
    arranged.resize(span_bytes(view));
    for_each_offset(view.layout(), [&](std::size_t offset) {
      std::memcpy(&arranged[offset * size], next, size);
      next += size;
    });
  }
  // CUDA has read pageable memory by the time it returns. It reads pinned memory later.
  const void* const source = arranged.empty() ? row_major : arranged.data();
  cudaPointerAttributes attributes{};
  safednn::check(cudaPointerGetAttributes(&attributes, source), "cudaPointerGetAttributes");
  safednn::check(cudaMemcpyAsync(view.mutable_data(), source, span_bytes(view),
                                 cudaMemcpyHostToDevice, stream.get()),
                 "cudaMemcpyAsync");
  if (attributes.type != cudaMemoryTypeUnregistered) stream.synchronize();
}

/// Waits for `stream`, and copies `view` into `row_major`.
inline void copy_to_host(const Stream& stream, const AnyView& view, void* row_major) {
  const DeviceScope scope(stream.device());
  stream.require_not_capturing("downloading");
  if (view.shape().empty()) return;
  if (const auto& storage = ViewAccess::storage(view)) storage->await_other_streams(stream.get());
  std::vector<std::byte> arranged(view.layout().is_packed() ? 0 : span_bytes(view));
  safednn::check(cudaMemcpyAsync(arranged.empty() ? row_major : arranged.data(), view.data(),
                                 span_bytes(view), cudaMemcpyDeviceToHost, stream.get()),
                 "cudaMemcpyAsync");
  stream.synchronize();
  if (arranged.empty()) return;
  const std::size_t size = size_of(view.type());
  auto* next = static_cast<std::byte*>(row_major);
  for_each_offset(view.layout(), [&](std::size_t offset) {
    std::memcpy(next, &arranged[offset * size], size);
    next += size;
  });
}

/// Enqueues zeros over the whole span of `view`.
inline void fill_with_zeros(const Stream& stream, const AnyView& view) {
  const DeviceScope scope(stream.device());
  stream.require_not_capturing("zeroing");
  if (view.shape().empty()) return;
  safednn::check(cudaMemsetAsync(view.mutable_data(), 0, span_bytes(view), stream.get()),
                 "cudaMemsetAsync");
}

}  // namespace safednn::detail
