#pragma once

// Copies between the host and the whole span of a view.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/stream.hpp"
#include "safednn/detail/cuda/operand_check.hpp"
#include "safednn/detail/cuda/work.hpp"

namespace safednn::detail {

/// Checks `view` as an operand whose type and layout are its own.
inline void check_alone(const char* name, const AnyView& view, Access access, int device) {
  check_operand({name, access, view.type(), view.layout(), size_of(view.type())}, view, device);
}

/// Enqueues a copy of `row_major` values into `view`, and overwrites its gaps. The values may be
/// freed on return.
inline void copy_from_host(const Stream& stream, const void* row_major, const AnyView& view) {
  const auto scope = stream.scope();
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
  const Work work(stream.get());
  work.before(view, Use::write);
  // CUDA may read any host memory after the call returns. So a small upload goes from a copy that
  // the stream keeps, and a large one, which takes its time anyway, is waited for.
  const auto* const source =
      arranged.empty() ? static_cast<const std::byte*>(row_major) : arranged.data();
  const std::size_t bytes = span_bytes(view);
  if (bytes <= 1 << 20) {
    stream.timeline().upload({source, source + bytes}, ViewAccess::address(view));
    return work.after(view, Use::write);
  }
  safednn::check(cudaMemcpyAsync(ViewAccess::address(view), source, bytes, cudaMemcpyHostToDevice,
                                 stream.get()),
                 "cudaMemcpyAsync");
  stream.wait();
  work.after(view, Use::write);
}

/// Waits for `stream`, and copies `view` into `row_major`.
inline void copy_to_host(const Stream& stream, const AnyView& view, void* row_major) {
  const auto scope = stream.scope();
  stream.require_not_capturing("downloading");
  if (view.shape().empty()) return;
  Work(stream.get()).before(view, Use::read);
  std::vector<std::byte> arranged(view.layout().is_packed() ? 0 : span_bytes(view));
  safednn::check(
      cudaMemcpyAsync(arranged.empty() ? row_major : arranged.data(), ViewAccess::address(view),
                      span_bytes(view), cudaMemcpyDeviceToHost, stream.get()),
      "cudaMemcpyAsync");
  stream.wait();
  if (arranged.empty()) return;
  const std::size_t size = size_of(view.type());
  auto* next = static_cast<std::byte*>(row_major);
  for_each_offset(view.layout(), [&](std::size_t offset) {
    std::memcpy(next, &arranged[offset * size], size);
    next += size;
  });
}

/// Ends a download of the caller's, on the stream of `allocator`. Throws `InvalidArgument` for a
/// fault on that stream, or on another that wrote `view`.
inline void after_download(const AnyView& view, const Allocator& allocator) {
  allocator.heap().collect();
  Timeline& timeline = allocator.stream().timeline();
  if (const auto& storage = ViewAccess::storage(view)) storage->note_reader(timeline);
  timeline.throw_faults();
}

/// Enqueues zeros over the whole span of `view`.
inline void fill_with_zeros(const Stream& stream, const AnyView& view) {
  const auto scope = stream.scope();
  stream.require_not_capturing("zeroing");
  if (view.shape().empty()) return;
  const AnyView all = view.as({view.layout().span()});
  const Work work(stream.get());
  work.before(all, Use::write);
  safednn::check(cudaMemsetAsync(ViewAccess::address(all), 0, span_bytes(all), stream.get()),
                 "cudaMemsetAsync");
  work.after(all, Use::write);
}

}  // namespace safednn::detail
