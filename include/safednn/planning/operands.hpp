#pragma once

// What a built operation hands to `run`: its call's operands, by position.

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/core/changed.hpp"
#include "safednn/cuda/marked.hpp"
#include "safednn/cuda/operand.hpp"

namespace safednn::detail {

/// The memory of a `Saved`, as the one or two operands that it stands for.
struct SavedParts {
  std::array<AnyView, 2> views;
  std::size_t count;
};

enum class SavedState : std::uint8_t {
  empty,
  filled,
  adopted  ///< Filled, by the caller's word.
};

/// That memory, and whether a forward call has filled it.
class SavedMemory {
 public:
  SavedMemory(SavedMemory&&) noexcept = default;
  SavedMemory& operator=(SavedMemory&&) noexcept = default;

 protected:
  SavedMemory(SavedParts parts, std::weak_ptr<const void> owner, SavedState state) noexcept
      : parts_(std::move(parts)), owner_(std::move(owner)), state_(state) {}
  ~SavedMemory() = default;

 private:
  friend class OperationState;
  friend class Operands;

  SavedParts parts_;
  std::weak_ptr<const void> owner_;
  mutable SavedState state_;  // The calls keep it up to date, by how they access the memory.
};

/// Any number of neighbouring operands, most often one. It borrows them for the length of a call.
class Operands {
 public:
  /// Whether they are gradients, and how they are marked.
  enum class Marks : std::uint8_t { none, overwritten, accumulated, mixed };

  Operands(const AnyView& view) noexcept : items_(&view) {}

  template <class T, bool written>
  Operands(const Operand<T, written>& operand) noexcept : items_(&operand.get()) {}

  template <class T>
  Operands(const Gradient<T>& gradient) noexcept
      : items_(&gradient.get()), marks_(marks_of(gradient)) {}

  Operands(const SavedMemory& saved) noexcept
      : items_(saved.parts_.views.data()), size_(saved.parts_.count), saved_(&saved) {}

  Operands(const std::vector<AnyView>& views) noexcept
      : items_(views.data()), size_(views.size()) {}

  /// None, if `view` is null.
  [[nodiscard]] static Operands if_any(const AnyView* view) noexcept {
    return {view, view != nullptr ? 1U : 0U, nullptr};
  }

  /// `size` items, each of which converts to `One`: an `Input`, an `Output` or a `Gradient`.
  template <class One, class Item>
  [[nodiscard]] static Operands of(Item* items, std::size_t size) {
    Operands all(items, size, [](const void* first, std::size_t i) -> const AnyView& {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it restores the type of `items`.
      return One(static_cast<Item*>(const_cast<void*>(first))[i]).get();
    });
    for (std::size_t i = 0; i < size; ++i) {
      const Marks marks = marks_of(One(items[i]));
      all.marks_ = i == 0 || marks == all.marks_ ? marks : Marks::mixed;
    }
    return all;
  }

  /// The same as gradients, which are all added to or all overwritten.
  [[nodiscard]] Operands as_gradients(bool adds) const noexcept {
    return changed(*this, &Operands::marks_, adds ? Marks::accumulated : Marks::overwritten);
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] Marks marks() const noexcept { return marks_; }

  /// Null unless they are the parts of a `Saved`.
  [[nodiscard]] const SavedMemory* saved() const noexcept { return saved_; }

  [[nodiscard]] const AnyView& operator[](std::size_t i) const {
    return at_ != nullptr ? at_(items_, i) : static_cast<const AnyView*>(items_)[i];
  }

 private:
  using At = const AnyView& (*)(const void*, std::size_t);

  Operands(const void* items, std::size_t size, At at) noexcept
      : items_(items), size_(size), at_(at) {}

  template <class T, bool written>
  static Marks marks_of(const Operand<T, written>& /*operand*/) noexcept {
    return Marks::none;
  }
  template <class T>
  static Marks marks_of(const Gradient<T>& gradient) noexcept {
    return gradient.is_marked() ? Marks::accumulated : Marks::overwritten;
  }

  const void* items_;
  std::size_t size_ = 1;
  At at_ = nullptr;  // Null if the items are views.
  Marks marks_ = Marks::none;
  const SavedMemory* saved_ = nullptr;
};

/// A parameter for any number of `One`s: a braced list, or a container of tensors or views.
template <class One>
class OperandList : public Operands {
  template <class Container>
  using ItemOf = std::remove_pointer_t<decltype(std::data(std::declval<Container&>()))>;

 public:
  OperandList(std::initializer_list<One> list) : Operands(of<One>(std::data(list), list.size())) {}

  // The view of a foreign tensor would not outlive its conversion, so those go in a braced list.
  template <class Container, class Item = ItemOf<Container>,
            std::enable_if_t<std::is_convertible_v<Item&, One> && !is_adapted<Item>, int> = 0>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it is constrained.
  OperandList(Container&& items) : Operands(of<One>(std::data(items), std::size(items))) {}
};

}  // namespace safednn::detail

namespace safednn {

/// Parameters for any number of operands: `{a, b}`, or a `std::vector` of tensors or views.
template <class T>
using InputList = detail::OperandList<Input<T>>;
template <class T>
using OutputList = detail::OperandList<Output<T>>;

/// Either all are marked with `sd::accumulate`, or none.
template <class T>
using GradientList = detail::OperandList<Gradient<T>>;

}  // namespace safednn
