#pragma once

// Operands that are named at the call: `conv.forward(x, w, y, {sd::bias(b)})`.

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {

namespace detail {

/// An `Extra` of any element type.
class NamedView {
 public:
  /// `values` owns the memory of a view on the host.
  NamedView(const char* name, AnyView view, std::shared_ptr<const void> values = nullptr) noexcept
      : name_(name), view_(std::move(view)), values_(std::move(values)) {}

  [[nodiscard]] const char* name() const noexcept { return name_; }
  [[nodiscard]] const AnyView& view() const noexcept { return view_; }

 private:
  const char* name_;
  AnyView view_;
  std::shared_ptr<const void> values_;
};

/// `Extras` of any element type.
class NamedViews {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): `{}` would then zero all the storage.
  NamedViews() noexcept {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] const NamedView& operator[](std::size_t i) const { return *slots_[i].view; }

 protected:
  void add(const NamedView& view) {
    require(size_ < slots_.size(), [&] {
      return message("a call has more than ", slots_.size(), " named operands. Give each once.");
    });
    slots_[size_++].view = view;
  }

 private:
  struct Slot {
    Slot() noexcept {}  // NOLINT(modernize-use-equals-default): as above, in every call.
    std::optional<NamedView> view;
  };

  std::array<Slot, 8> slots_;
  std::size_t size_ = 0;
};

}  // namespace detail

/// A named operand of an operation on `T`. `Extra<void>` suits any, and is checked at the call.
template <class T>
class Extra : public detail::NamedView {
 public:
  Extra(const char* name, AnyView view, std::shared_ptr<const void> values = nullptr) noexcept
      : NamedView(name, std::move(view), std::move(values)) {}

  template <class U, std::enable_if_t<detail::types_may_agree<T, U>, int> = 0>
  Extra(const Extra<U>& extra) noexcept : NamedView(extra) {}
};

/// The named operands of one call: a braced list, a single one, or collected with `add()`.
template <class T>
class Extras : public detail::NamedViews {
 public:
  Extras() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` would zero all the storage.
  Extras(std::initializer_list<Extra<T>> extras) {
    for (const Extra<T>& extra : extras) add(extra);
  }
  template <class U, std::enable_if_t<std::is_convertible_v<Extra<U>, Extra<T>>, int> = 0>
  Extras(const Extra<U>& extra) {
    NamedViews::add(extra);
  }
  // clang-format off
  template <class U, std::enable_if_t<!std::is_convertible_v<Extra<U>, Extra<T>>, long> = 0>
  Extras(const Extra<U>&) = delete;  // Wrong element type: build for this type, or convert.
  // clang-format on

  void add(const Extra<T>& extra) { NamedViews::add(extra); }
};

class Symbol;
struct NamedSymbol;

namespace detail {

/// What giving `Tensor` a name makes of it: an operand for a call, or for `Graph::apply`.
template <class Tensor, class Element = ElementOf<Tensor>>
using Named =
    std::conditional_t<std::is_same_v<std::decay_t<Tensor>, Symbol>, NamedSymbol, Extra<Element>>;

}  // namespace detail

/// The caller's scratch memory for one call, used instead of the context's. It needs
/// `workspace_bytes()` bytes, aligned to 256.
[[nodiscard]] inline Extra<void> workspace(AnyView memory) {
  return {"workspace", std::move(memory)};
}

[[nodiscard]] inline Extra<void> workspace(void* memory, Integer bytes) {
  return workspace(AnyView(memory, DataType::uint8, {bytes}));
}

}  // namespace safednn
