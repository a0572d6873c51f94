#pragma once

#include <cstddef>
#include <gsl/span>
#include <vector>

#include "safednn/cuda/allocator.hpp"
#include "safednn/cuda/view.hpp"
#include "safednn/detail/cuda/transfer.hpp"

namespace safednn {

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
    if (is_floating_point(data_type_of<T>) && is_fresh() && !stream().is_capturing()) {
      zero();
      stream().wait();  // The caller's own write may come on any stream.
    }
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
    detail::copy_from_host(stream(), values.data(), this->any());
  }

  /// Waits for the buffer's stream. Throws `InvalidArgument` if nothing has written the buffer.
  [[nodiscard]] std::vector<T> download() const {
    detail::with_error_prefix("DeviceBuffer::download", [&] {
      detail::check_alone("the buffer", this->any(), detail::Access::read, this->device());
    });
    std::vector<T> values(size());
    detail::copy_to_host(stream(), this->any(), values.data());
    detail::after_download(this->any(), allocator());
    return values;
  }

  void zero() { detail::fill_with_zeros(stream(), this->any()); }

 private:
  [[nodiscard]] bool is_fresh() const {
    using Access = detail::ViewAccess;
    const AnyView& all = this->any();
    return size() > 0 && detail::Capture::current() == nullptr &&
           !Access::storage(all)->contents().is_written(Access::place(all), detail::Use::read_part);
  }

  [[nodiscard]] const Allocator& allocator() const {
    return detail::ViewAccess::storage(this->any())->allocator();
  }
  [[nodiscard]] const Stream& stream() const { return allocator().stream(); }
};

}  // namespace safednn
