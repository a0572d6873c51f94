#pragma once

#include <type_traits>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {
namespace detail {

/// A function parameter that borrows a tensor, a buffer or a view for the length of a call. Like a
/// `std::string_view`, it is not for storing.
template <class T, bool written>
class Operand {
  template <class U>
  using if_wrong = std::enable_if_t<!std::is_same_v<std::remove_const_t<U>, T>, int>;
  using Owning = std::conditional_t<written, Owner<T>, const Owner<T>>;

 public:
  Operand(const AnyView& view) noexcept : view_(&view) {}
  Operand(const View<T>& view) noexcept : view_(&view.any()) {}
  Operand(Owning& owner) noexcept : view_(&owner.view_) {}

  template <bool read = !written, std::enable_if_t<read, int> = 0>
  Operand(const View<const T>& view) noexcept : view_(&view.any()) {}

  // The compiler shows the line of a deleted function, and with it the advice.
  // clang-format off
  template <class U, if_wrong<U> = 0>
  Operand(const View<U>&) = delete;  // Wrong element type: build for this type, or convert.
  template <class U, if_wrong<U> = 0>
  Operand(const Owner<U>&) = delete;  // Wrong element type: build for this type, or convert.
  template <bool output = written, std::enable_if_t<output, long> = 0>
  Operand(const Owner<T>&) = delete;  // An output cannot be const or temporary: name a tensor.
  template <bool output = written, std::enable_if_t<output, long> = 0>
  Operand(const View<const T>&) = delete;  // An output cannot be a read-only view.
  // clang-format on

  [[nodiscard]] const AnyView& get() const noexcept { return *view_; }

 private:
  const AnyView* view_;
};

}  // namespace detail

/// A parameter that is read: a `Tensor<T>`, a `DeviceBuffer<T>`, a `View` of `T` or an `AnyView`.
template <class T>
using Input = detail::Operand<T, false>;

/// A parameter that is written: the same, but not const.
template <class T>
using Output = detail::Operand<T, true>;

}  // namespace safednn
