#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "safednn/core/data_type.hpp"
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

class Storage;
struct Place;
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
  [[nodiscard]] bool is_written() const;

  /// For your own kernels and copies to read. A `CudaGraph` that is recording keeps the memory.
  [[nodiscard]] const void* data() const;

  /// For your own kernels and copies to write. Calls `mark_written()`.
  [[nodiscard]] void* mutable_data() const;

  /// Says that these elements hold what they should from here on, whatever the library has seen:
  /// your own code has written or restored them, or their values do not matter.
  void mark_written() const;

  /// The same memory, for reading only.
  [[nodiscard]] AnyView read_only() const;

  /// Other strides over this memory, starting `offset` elements in. Throws `InvalidArgument` if
  /// they reach past this view's span.
  [[nodiscard]] AnyView as(const Layout& layout, Integer offset = 0) const;

  /// The indices from `begin` up to `end` along `axis`.
  [[nodiscard]] AnyView slice(std::size_t axis, Integer begin, Integer end) const;

  [[nodiscard]] AnyView permuted(const Integers& axes) const { return as(layout_.permuted(axes)); }
  [[nodiscard]] AnyView broadcast_to(const Shape& shape) const {
    return as(layout_.broadcast_to(shape));
  }

 private:
  friend struct detail::ViewAccess;

  AnyView(void* data, DataType type, const Layout& layout, bool writable);

  AnyView(std::shared_ptr<detail::Storage> storage, DataType type, const Layout& layout);

  [[nodiscard]] bool moved_from() const noexcept { return owned_ && !storage_; }

  [[nodiscard]] detail::Place place() const noexcept;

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
  static AnyView allocate(const Allocator& allocator, DataType type, const Layout& layout);
  /// `memory`, kept alive by `lender` until the work of `allocator`'s stream on it is done.
  static AnyView adopt(const Allocator& allocator, const AnyView& memory,
                       std::shared_ptr<void> lender);
  /// Another tensor within the bytes of `view`, from `offset` of them on.
  static AnyView reinterpret(const AnyView& view, std::int64_t offset, DataType type,
                             const Layout& layout);
  /// Only of a view that has a `storage`.
  static Place place(const AnyView& view) noexcept;
  static void* address(const AnyView& view) { return view.address(); }
  static bool moved_from(const AnyView& view) noexcept { return view.moved_from(); }
  static const std::shared_ptr<Storage>& storage(const AnyView& view) noexcept {
    return view.storage_;
  }
};

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/any_view-inl.hpp"
#endif
