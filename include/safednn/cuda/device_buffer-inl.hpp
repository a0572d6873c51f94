#pragma once

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/detail/cuda/transfer.hpp"

namespace safednn::detail {

inline const Allocator& allocator_of(const AnyView& owned) {
  return ViewAccess::storage(owned)->allocator();
}

SAFEDNN_INLINE void upload_to_owned(const void* row_major, const AnyView& owned) {
  copy_from_host(allocator_of(owned).stream(), row_major, owned);
}

SAFEDNN_INLINE void zero_owned(const AnyView& owned) {
  fill_with_zeros(allocator_of(owned).stream(), owned);
}

SAFEDNN_INLINE void zero_if_fresh(const AnyView& owned) {
  const Stream& stream = allocator_of(owned).stream();
  if (owned.shape().empty() || Capture::current() != nullptr ||
      ViewAccess::storage(owned)->contents().is_written(ViewAccess::place(owned), Use::read_part) ||
      stream.is_capturing())
    return;
  fill_with_zeros(stream, owned);
  stream.wait();  // The caller's own write may come on any stream.
}

SAFEDNN_INLINE void download_buffer(const AnyView& owned, void* values) {
  with_error_prefix("DeviceBuffer::download",
                    [&] { check_alone("the buffer", owned, Access::read, owned.device()); });
  copy_to_host(allocator_of(owned).stream(), owned, values);
  after_download(owned, allocator_of(owned));
}

}  // namespace safednn::detail
