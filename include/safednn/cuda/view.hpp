#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "safednn/cuda/any_view.hpp"

namespace safednn {

/// Device memory seen as a tensor of `T`. `View<const T>` is read-only. Copies are cheap, and
/// share the memory.
template <class T>
class View {
 public:
  using value_type = std::remove_const_t<T>;

  /// Throws `InvalidArgument` if `view` has another type, or is read-only while `T` is not const.
  explicit View(AnyView view) : view_(std::move(view)) {
    detail::require(view_.type() == data_type_of<T>, [&] {
      return detail::message("a view of ", view_.type(), " is no View<", data_type_of<T>,
                             ">. Convert the values, or use the type that they have.");
    });
    if constexpr (std::is_const_v<T>) {
      view_ = view_.read_only();
    } else {
      detail::require(view_.is_writable(), [&] {
        return detail::message("this view is read-only. Use View<const ", view_.type(), ">.");
      });
    }
  }

  template <class U, std::enable_if_t<std::is_same_v<const U, T> && !std::is_const_v<U>, int> = 0>
  View(const View<U>& view) : View(view.any()) {}

  [[nodiscard]] const AnyView& any() const noexcept { return view_; }
  operator const AnyView&() const noexcept { return view_; }

  [[nodiscard]] const Layout& layout() const noexcept { return view_.layout(); }
  [[nodiscard]] const Shape& shape() const noexcept { return view_.shape(); }
  [[nodiscard]] int device() const noexcept { return view_.device(); }
  [[nodiscard]] bool is_written() const { return view_.is_written(); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(view_.data()); }

  /// See `AnyView` for these two.
  template <class U = T, std::enable_if_t<!std::is_const_v<U>, int> = 0>
  void mark_written() const {
    view_.mark_written();
  }
  template <class U = T, std::enable_if_t<!std::is_const_v<U>, int> = 0>
  [[nodiscard]] T* mutable_data() const {
    return static_cast<T*>(view_.mutable_data());
  }

  /// Other strides over this memory, starting `offset` elements in.
  [[nodiscard]] View as(const Layout& layout, Integer offset = 0) const {
    return View(view_.as(layout, offset));
  }
  /// The indices from `begin` up to `end` along `axis`.
  [[nodiscard]] View slice(std::size_t axis, Integer begin, Integer end) const {
    return View(view_.slice(axis, begin, end));
  }
  [[nodiscard]] View permuted(const Integers& axes) const { return as(layout().permuted(axes)); }
  [[nodiscard]] View broadcast_to(const Shape& shape) const {
    return as(layout().broadcast_to(shape));
  }

 private:
  AnyView view_;
};

/// The caller's device memory as a tensor; see `AnyView`'s constructor.
template <class T>
[[nodiscard]] View<T> view(T* data, const Layout& layout) {
  static_assert(!std::is_void_v<T>,
                "safednn: a void* has no element type. Use sd::AnyView(pointer, type, layout).");
  return View<T>(AnyView(data, data_type_of<T>, layout));
}

namespace detail {

template <class Tensor, bool = is_adapted<Tensor>>
struct ElementType {
  using type = typename Tensor::value_type;
};
template <>
struct ElementType<AnyView, false> {
  using type = void;
};
template <class Foreign>
struct ElementType<Foreign, true> : ElementType<AdaptedView<Foreign>> {};

/// The element type of a tensor, a buffer or a view; void if only known at run time.
template <class Tensor>
using ElementOf = typename ElementType<std::decay_t<Tensor>>::type;

template <class T>
using ViewOf = std::conditional_t<std::is_void_v<T>, AnyView, View<T>>;

/// New memory that has no owner yet.
struct Allocation {
  AnyView view;
};

/// What `Tensor` and `DeviceBuffer` share: the only owner of an allocation, usable as a view.
template <class T>
class Owner {
 public:
  using value_type = T;

  Owner(Owner&&) noexcept = default;
  Owner& operator=(Owner&&) noexcept = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;

  [[nodiscard]] ViewOf<T> view() { return ViewOf<T>(any()); }
  [[nodiscard]] ViewOf<const T> view() const { return ViewOf<const T>(any().read_only()); }
  operator View<T>() { return View<T>(view()); }
  operator View<const T>() const { return View<const T>(view()); }
  operator AnyView() { return any(); }
  operator AnyView() const { return any().read_only(); }

  [[nodiscard]] DataType type() const { return any().type(); }
  [[nodiscard]] int device() const { return any().device(); }
  [[nodiscard]] bool is_written() const { return any().is_written(); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(any().data()); }

  /// See `AnyView` for these two.
  void mark_written() { any().mark_written(); }
  [[nodiscard]] T* mutable_data() { return static_cast<T*>(any().mutable_data()); }

 protected:
  Owner(const Allocator& allocator, DataType type, const Layout& layout)
      : view_(ViewAccess::allocate(allocator, agreed_type<T>("the tensor", type), layout)) {}
  explicit Owner(Allocation allocation) noexcept : view_(std::move(allocation.view)) {}
  ~Owner() = default;

  [[nodiscard]] const AnyView& any() const {
    alive(!ViewAccess::moved_from(view_), "tensor");
    return view_;
  }

 private:
  template <class, bool>
  friend class Operand;

  AnyView view_;
};

}  // namespace detail
}  // namespace safednn
