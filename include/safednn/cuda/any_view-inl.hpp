#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/cuda/capture.hpp"

namespace safednn {

namespace detail {

/// The device that can read `pointer` as its own.
inline int home_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  safednn::check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes");
  const bool on_device =
      attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  return on_device ? attributes.device : no_device;
}

/// How many of the `wanted` bytes from `pointer`, which is device memory, its allocation holds.
inline std::size_t bytes_allocated_from(const std::byte* pointer, std::size_t wanted) {
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::uint64_t from_malloc = 0;
  std::uint64_t managed = 0;
  CUmemoryPool pool = nullptr;
  std::array names{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
  std::array<void*, 5> values{&start, &size, &from_malloc, &managed, &pool};
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  if (driver().pointer_attributes(static_cast<unsigned>(names.size()), names.data(), values.data(),
                                  address) != CUDA_SUCCESS ||
      size == 0 || start + size - address >= wanted) {
    return wanted;
  }
  // Ranges that the caller maps with cuMemMap may adjoin, and be used as one.
  const bool may_go_on = from_malloc == 0 && managed == 0 && pool == nullptr;
  return may_go_on && home_of(pointer + wanted - 1) != no_device ? wanted : start + size - address;
}

}  // namespace detail

SAFEDNN_INLINE bool AnyView::is_written() const {
  return !storage_ || shape().empty() || storage_->contents().is_written(place());
}

SAFEDNN_INLINE const void* AnyView::data() const {
  if (!storage_ || shape().empty()) return address();
  if (detail::Capture* const capture = detail::Capture::current()) {
    capture->record(storage_, place(), detail::Use::read_part);
  } else {
    storage_->order().expect_at_home(place().hull(), /*writes=*/false);
  }
  return address();
}

SAFEDNN_INLINE void* AnyView::mutable_data() const {
  mark_written();
  return address();
}

SAFEDNN_INLINE void AnyView::mark_written() const {
  detail::require(writable_, [&] {
    return detail::message("this view of ", shape(), " is read-only. Use data(), or make it ",
                           "from a tensor or pointer that is not const.");
  });
  detail::alive(!moved_from(), "tensor");
  if (!storage_ || shape().empty()) return;
  storage_->contents().overwrite(place().hull());
  if (detail::Capture* const capture = detail::Capture::current())
    return capture->record(storage_, place(), detail::Use::write);
  storage_->contents().mark_written(place());
  storage_->order().expect_at_home(place().hull(), /*writes=*/true);
}

SAFEDNN_INLINE AnyView AnyView::read_only() const {
  AnyView view = *this;
  view.writable_ = false;
  return view;
}

SAFEDNN_INLINE AnyView AnyView::as(const Layout& layout, Integer offset) const {
  detail::require(offset >= 0 && layout.span() <= layout_.span() - offset, [&] {
    return detail::message(layout, " needs ", layout.span(), " elements from offset ", +offset,
                           ", but the memory holds ", layout_.span(),
                           ". Allocate more, or view less.");
  });
  AnyView view = *this;
  view.layout_ = layout;
  view.data_ = address() + static_cast<std::size_t>(offset) * size_of(type_);
  return view;
}

SAFEDNN_INLINE AnyView AnyView::slice(std::size_t axis, Integer begin, Integer end) const {
  const detail::Slice part = detail::slice_of(layout_, axis, begin, end);
  return as(part.layout, part.offset);
}

SAFEDNN_INLINE AnyView::AnyView(void* data, DataType type, const Layout& layout, bool writable)
    : data_(static_cast<std::byte*>(data)), layout_(layout), type_(type), writable_(writable) {
  if (layout.shape().empty()) return;
  detail::require(data != nullptr, [&] {
    return detail::message("view: the pointer for ", layout, " is null. Allocate it first.");
  });
  detail::require(detail::is_aligned(data, size_of(type)), [&] {
    return detail::message("view: ", data, " is no address of a ", type, ". Offset the pointer ",
                           "by multiples of ", size_of(type), " bytes.");
  });
  device_ = detail::home_of(data);
  if (device_ == detail::no_device) return;
  const std::size_t needed = static_cast<std::size_t>(layout.span()) * size_of(type);
  const std::size_t held = detail::bytes_allocated_from(data_, needed);
  detail::require(held == needed, [&] {
    return detail::message("view: ", type, ' ', layout, " needs ", needed, " bytes, but the ",
                           "allocation ends ", held, " bytes after ", data,
                           ". Allocate layout.span() elements, or view fewer.");
  });
}

SAFEDNN_INLINE AnyView::AnyView(std::shared_ptr<detail::Storage> storage, DataType type,
                                const Layout& layout)
    : data_(static_cast<std::byte*>(storage->data())),
      layout_(layout),
      storage_(std::move(storage)),
      device_(storage_->allocator().device()),
      type_(type),
      writable_(true),
      owned_(true) {}

SAFEDNN_INLINE detail::Place AnyView::place() const noexcept {
  return {data_ - static_cast<std::byte*>(storage_->data()), layout_, size_of(type_)};
}

namespace detail {

SAFEDNN_INLINE AnyView ViewAccess::allocate(const Allocator& allocator, DataType type,
                                            const Layout& layout) {
  return {std::make_shared<Storage>(allocator, span_bytes(type, layout)), type, layout};
}

SAFEDNN_INLINE AnyView ViewAccess::adopt(const Allocator& allocator, const AnyView& memory,
                                         std::shared_ptr<void> lender) {
  return {
      std::make_shared<Storage>(allocator, span_bytes(memory), memory.address(), std::move(lender)),
      memory.type(), memory.layout()};
}

SAFEDNN_INLINE AnyView ViewAccess::reinterpret(const AnyView& view, std::int64_t offset,
                                               DataType type, const Layout& layout) {
  AnyView other = view;
  other.data_ += offset;
  other.type_ = type;
  other.layout_ = layout;
  return other;
}

SAFEDNN_INLINE Place ViewAccess::place(const AnyView& view) noexcept { return view.place(); }

}  // namespace detail

}  // namespace safednn
