#pragma once

#include <optional>
#include <type_traits>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {
namespace detail {

/// As a default argument, room for a view that lasts to the end of the caller's statement.
struct ViewHolder {
  std::optional<AnyView> view;
};

/// A function parameter that borrows a tensor, a buffer or a view for the length of a call. Like a
/// `std::string_view`, it is not for storing.
template <class T, bool written>
class Operand {
  /// Whether the compiler can see nothing wrong with elements of type `U`, which may be const.
  template <class U>
  static constexpr bool suits = types_may_agree<T, U> && !(written && std::is_const_v<U>);
  template <class U>
  using if_suits = std::enable_if_t<suits<U>, int>;
  template <class U>
  using if_wrong = std::enable_if_t<!types_may_agree<T, U>, long>;
  template <class U>
  using if_read_only = std::enable_if_t<types_may_agree<T, U> && !suits<U>, char>;
  template <class Foreign, bool outcome>
  using if_view_suits =
      std::enable_if_t<std::is_convertible_v<AdaptedView<Foreign>, Operand> == outcome, int>;

 public:
  Operand(const AnyView& view) noexcept : view_(&view) {}

  template <class U, if_suits<U> = 0>
  Operand(const View<U>& view) noexcept : view_(&view.any()) {}
  template <class U, if_suits<U> = 0>
  Operand(Owner<U>& owner) noexcept : view_(&owner.view_) {}
  template <class U, if_suits<const U> = 0>
  Operand(const Owner<U>& owner) noexcept : view_(&owner.view_) {}
  template <class Foreign, if_view_suits<Foreign, true> = 0>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it is constrained.
  Operand(Foreign&& tensor, ViewHolder&& holder = {}) : view_(&holder.view.emplace(tensor)) {}

  // The compiler shows the line of a deleted function, and with it the advice.
  // clang-format off
  template <class U, if_wrong<U> = 0>
  Operand(const View<U>&) = delete;  // Wrong element type: build for this type, or convert.
  template <class U, if_wrong<U> = 0>
  Operand(const Owner<U>&) = delete;  // Wrong element type: build for this type, or convert.
  template <class U, if_read_only<const U> = 0>
  Operand(const Owner<U>&) = delete;  // An output cannot be const or temporary: name a tensor.
  template <class U, if_read_only<U> = 0>
  Operand(const View<U>&) = delete;  // An output cannot be a read-only view.
  template <class Foreign, if_view_suits<Foreign, false> = 0>
  Operand(Foreign&&) = delete;  // Wrong element type, or const elements in an output.
  template <class U>
  Operand(U*) = delete;  // A pointer has no shape: pass sd::view(pointer, layout).
  // clang-format on

  [[nodiscard]] const AnyView& get() const noexcept { return *view_; }

 private:
  const AnyView* view_;
};

}  // namespace detail

/// A parameter that is read: a tensor, a buffer or a view of `T`, one whose type is known at run
/// time, or anything with `ViewTraits`.
template <class T>
using Input = detail::Operand<T, false>;

/// A parameter that is written: the same, but not const.
template <class T>
using Output = detail::Operand<T, true>;

}  // namespace safednn
