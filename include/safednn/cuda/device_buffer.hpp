#pragma once

#include <cstddef>
#include <gsl/span>
#include <vector>

#include "safednn/cuda/allocator.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {
namespace detail {

// These work on memory that the library owns, on the stream that allocated it.

void upload_to_owned(const void* row_major, const AnyView& owned);

void zero_owned(const AnyView& owned);

void zero_if_fresh(const AnyView& owned);

void download_buffer(const AnyView& owned, void* values);

}  // namespace detail

/// A move-only array in device memory, freed in stream order. As an operand it has the shape
/// `[size]`. A `DeviceBuffer<std::byte>` makes a workspace.
template <class T>
class DeviceBuffer : public detail::Owner<T> {
 public:
  /// `size` unwritten elements. Throws `OutOfMemory`.
  DeviceBuffer(const Allocator& allocator, Integer size)
      : detail::Owner<T>(allocator, data_type_of<T>, {size}) {}

  /// A copy of `values`.
  DeviceBuffer(const Allocator& allocator, gsl::span<const T> values)
      : DeviceBuffer(allocator, values.size()) {
    upload(values);
  }

  /// The address, for raw cuDNN calls. Like `mutable_data()`, it counts as a write. If nothing has
  /// written a floating-point buffer yet, this first zeroes it and waits: weights that you then
  /// forget to fill are refused as all zero, whatever the memory's last owner left there.
  [[nodiscard]] T* get() {
    if (is_floating_point(data_type_of<T>)) detail::zero_if_fresh(this->any());
    return this->mutable_data();
  }
  [[nodiscard]] const T* get() const { return this->data(); }

  [[nodiscard]] std::size_t size() const {
    return static_cast<std::size_t>(this->any().shape()[0]);
  }
  [[nodiscard]] std::size_t size_bytes() const { return size() * sizeof(T); }

  /// Throws `InvalidArgument` unless there are `size()` values.
  void upload(gsl::span<const T> values) {
    detail::require(values.size() == size(), [&] {
      return detail::message("DeviceBuffer::upload: the buffer holds ", size(), " elements, but ",
                             "there are ", values.size(), " values. Give one per element.");
    });
    detail::upload_to_owned(values.data(), this->any());
  }

  /// Waits for the buffer's stream. Throws `InvalidArgument` if nothing has written the buffer.
  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(size());
    detail::download_buffer(this->any(), values.data());
    return values;
  }

  void zero() { detail::zero_owned(this->any()); }
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/device_buffer-inl.hpp"
#endif
