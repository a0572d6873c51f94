#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/detail/cuda/capture.hpp"
#include "safednn/detail/cuda/storage.hpp"

namespace safednn {

/// Lets a tensor class of your own be passed wherever a view can. Specialise it with a
/// `static View<T> view(const Foreign&)`, or one that returns an `AnyView`. If constness of the
/// class is that of its elements, overload it: `View<T> view(Foreign&)` and `View<const T>
/// view(const Foreign&)`.
template <class Foreign, class = void>
struct ViewTraits {};

namespace detail {

struct ViewAccess;

/// No type unless `Foreign`, which may be const or a reference, has `ViewTraits`.
template <class Foreign>
using AdaptedView = decltype(ViewTraits<std::decay_t<Foreign>>::view(std::declval<Foreign&>()));

template <class Foreign, class = void>
inline constexpr bool is_adapted = false;
template <class Foreign>
inline constexpr bool is_adapted<Foreign, std::void_t<AdaptedView<Foreign>>> = true;

/// What a view of host memory, or of nothing, has for a device.
inline constexpr int no_device = -1;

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

/// Device memory seen as a tensor whose element type is known at run time. Operations check that
/// type at the call. A view of a `Tensor` or a `DeviceBuffer` keeps its memory alive.
class AnyView {
 public:
  /// The caller's memory, which counts as written and must outlive the view. Where it lives is
  /// looked up here, once; a call then refuses memory that is not on its device, by name.
  /// Throws `InvalidArgument` for a null or misaligned pointer, or a layout that reaches past the
  /// end of its allocation.
  AnyView(void* data, DataType type, const Layout& layout) : AnyView(data, type, layout, true) {}
  AnyView(const void* data, DataType type, const Layout& layout)
      : AnyView(const_cast<void*>(data), type, layout, false) {}  // NOLINT: never written.

  /// Of a tensor that has `ViewTraits`.
  template <class Foreign, class = detail::AdaptedView<Foreign>>
  AnyView(Foreign&& tensor)  // NOLINT(bugprone-forwarding-reference-overload): it is constrained.
      : AnyView(static_cast<const AnyView&>(ViewTraits<std::decay_t<Foreign>>::view(tensor))) {}

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const noexcept { return layout_.shape(); }
  [[nodiscard]] int device() const noexcept { return device_; }
  [[nodiscard]] bool is_writable() const noexcept { return writable_; }

  /// Whether something has written every element, so that the view may be read.
  [[nodiscard]] bool is_written() const {
    return !storage_ || shape().empty() || storage_->contents().is_written(place());
  }

  /// For your own kernels and copies to read. A `CudaGraph` that is recording keeps the memory.
  [[nodiscard]] const void* data() const {
    if (!storage_ || shape().empty()) return address();
    if (detail::Capture* const capture = detail::Capture::current()) {
      capture->record(storage_, place(), detail::Use::read_part);
    } else {
      storage_->order().expect_at_home(place().hull(), /*writes=*/false);
    }
    return address();
  }

  /// For your own kernels and copies to write. Calls `mark_written()`.
  [[nodiscard]] void* mutable_data() const {
    mark_written();
    return address();
  }

  /// Says that these elements hold what they should from here on, whatever the library has seen:
  /// your own code has written or restored them, or their values do not matter.
  void mark_written() const {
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

  /// The same memory, for reading only.
  [[nodiscard]] AnyView read_only() const {
    AnyView view = *this;
    view.writable_ = false;
    return view;
  }

  /// Other strides over this memory, starting `offset` elements in. Throws `InvalidArgument` if
  /// they reach past this view's span.
  [[nodiscard]] AnyView as(const Layout& layout, Integer offset = 0) const {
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

  /// The indices from `begin` up to `end` along `axis`.
  [[nodiscard]] AnyView slice(std::size_t axis, Integer begin, Integer end) const {
    const detail::Slice part = detail::slice_of(layout_, axis, begin, end);
    return as(part.layout, part.offset);
  }

  [[nodiscard]] AnyView permuted(const Integers& axes) const { return as(layout_.permuted(axes)); }
  [[nodiscard]] AnyView broadcast_to(const Shape& shape) const {
    return as(layout_.broadcast_to(shape));
  }

 private:
  friend struct detail::ViewAccess;

  AnyView(void* data, DataType type, const Layout& layout, bool writable)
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

  AnyView(std::shared_ptr<detail::Storage> storage, DataType type, const Layout& layout)
      : data_(static_cast<std::byte*>(storage->data())),
        layout_(layout),
        storage_(std::move(storage)),
        device_(storage_->allocator().device()),
        type_(type),
        writable_(true),
        owned_(true) {}

  [[nodiscard]] bool moved_from() const noexcept { return owned_ && !storage_; }

  [[nodiscard]] detail::Place place() const noexcept {
    return {data_ - static_cast<std::byte*>(storage_->data()), layout_, size_of(type_)};
  }

  [[nodiscard]] std::byte* address() const {
    detail::alive(!moved_from(), "tensor");
    return data_;
  }

  std::byte* data_;
  Layout layout_;
  std::shared_ptr<detail::Storage> storage_;  // Null for the caller's memory.
  int device_ = detail::no_device;
  DataType type_;
  bool writable_;
  bool owned_ = false;
};

namespace detail {

inline std::size_t span_bytes(DataType type, const Layout& layout) {
  return static_cast<std::size_t>(layout.span()) * size_of(type);
}
inline std::size_t span_bytes(const AnyView& view) {
  return span_bytes(view.type(), view.layout());
}

/// What the library, and not its user, may do with a view.
struct ViewAccess {
  static AnyView allocate(const Allocator& allocator, DataType type, const Layout& layout) {
    return {std::make_shared<Storage>(allocator, span_bytes(type, layout)), type, layout};
  }
  /// `memory`, kept alive by `lender` until the work of `allocator`'s stream on it is done.
  static AnyView adopt(const Allocator& allocator, const AnyView& memory,
                       std::shared_ptr<void> lender) {
    return {std::make_shared<Storage>(allocator, span_bytes(memory), memory.address(),
                                      std::move(lender)),
            memory.type(), memory.layout()};
  }
  /// Another tensor within the bytes of `view`, from `offset` of them on.
  static AnyView reinterpret(const AnyView& view, std::int64_t offset, DataType type,
                             const Layout& layout) {
    AnyView other = view;
    other.data_ += offset;
    other.type_ = type;
    other.layout_ = layout;
    return other;
  }
  /// Only of a view that has a `storage`.
  static Place place(const AnyView& view) noexcept { return view.place(); }
  static void* address(const AnyView& view) { return view.address(); }
  static bool moved_from(const AnyView& view) noexcept { return view.moved_from(); }
  static const std::shared_ptr<Storage>& storage(const AnyView& view) noexcept {
    return view.storage_;
  }
};

}  // namespace detail
}  // namespace safednn
