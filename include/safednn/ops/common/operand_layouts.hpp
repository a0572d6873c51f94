#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "safednn/core/layout.hpp"
#include "safednn/cuda/any_view.hpp"

namespace safednn::detail {

template <class T, class = void>
inline constexpr bool has_layout = false;
template <class T>
inline constexpr bool has_layout<T, std::void_t<decltype(std::declval<const T&>().layout())>> =
    true;

/// The layouts by which a `Dynamic` tells its shapes apart. Held without allocation.
class OperandLayouts {
 public:
  OperandLayouts(std::initializer_list<Layout> layouts) {
    for (const Layout& layout : layouts) add(layout);
  }
  explicit OperandLayouts(const Layout& only) { add(only); }

  template <class... Each>
  explicit OperandLayouts(const std::tuple<Each...>& layouts) {
    std::apply([&](const Each&... layout) { (add(layout), ...); }, layouts);
  }

  /// Those of the first `count` operands, as far as these are tensors.
  template <class... Operands>
  [[nodiscard]] static OperandLayouts leading(std::size_t count, const Operands&... operands) {
    OperandLayouts result{};
    const auto take = [&](const auto& operand) {
      if constexpr (is_adapted<std::decay_t<decltype(operand)>>) {
        if (result.size_ < count) result.add(AnyView(operand).layout());
      } else if constexpr (has_layout<std::decay_t<decltype(operand)>>) {
        if (result.size_ < count) result.add(operand.layout());
      }
    };
    (take(operands), ...);
    return result;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  const Layout& operator[](std::size_t i) const { return layouts_.at(i); }

  [[nodiscard]] std::string text() const { return message(layouts_[0]); }

  /// The ratios between the extents, multiplied up, of the operand that differs most. Infinite if
  /// they differ in rank or in the order of their axes.
  [[nodiscard]] double factor_from(const OperandLayouts& other) const;

  [[nodiscard]] bool is_between(const OperandLayouts& low, const OperandLayouts& high) const;

  /// Any order in which layouts that are equal are equivalent.
  friend bool operator<(const OperandLayouts& a, const OperandLayouts& b);

 private:
  OperandLayouts() = default;

  static std::int64_t compare(const Layout& a, const Layout& b);

  void add(const Layout& layout);

  std::array<Layout, 3> layouts_{Shape(), Shape(), Shape()};
  std::size_t size_ = 0;
};

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/common/operand_layouts-inl.hpp"
#endif
