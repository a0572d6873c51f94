#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/cuda/allocator.hpp"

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

}  // namespace detail

/// Device memory seen as a tensor whose element type is known at run time. Operations check that
/// type at the call. A view of a `Tensor` or a `DeviceBuffer` keeps its memory alive.
class AnyView {
 public:
  /// The caller's memory, which counts as written and must outlive the view. Where it lives is
  /// looked up here, once; a call then refuses memory that is not on its device, by name.
  /// Throws `InvalidArgument` for a null or misaligned pointer.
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

  /// Whether the tensor behind this view may be read.
  [[nodiscard]] bool is_written() const noexcept { return !storage_ || storage_->written(); }

  [[nodiscard]] const void* data() const { return address(); }

  /// For your own kernels and copies. The whole tensor counts as written from here on.
  [[nodiscard]] void* mutable_data() const {
    detail::require(writable_, [&] {
      return detail::message("this view of ", shape(), " is read-only. Use data(), or make it ",
                             "from a tensor or pointer that is not const.");
    });
    if (storage_) storage_->mark_written();
    return address();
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
  static void* address(const AnyView& view) { return view.address(); }
  static bool moved_from(const AnyView& view) noexcept { return view.moved_from(); }
  static const std::shared_ptr<Storage>& storage(const AnyView& view) noexcept {
    return view.storage_;
  }
};

}  // namespace detail
}  // namespace safednn
