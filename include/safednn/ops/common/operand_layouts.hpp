#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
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

  /// The ratios between the extents, multiplied up, of the operand that differs most. Infinite if
  /// they differ in rank or in the order of their axes.
  [[nodiscard]] double factor_from(const OperandLayouts& other) const {
    double most = 1;
    for (std::size_t i = 0; i < size_; ++i) {
      const Layout& a = layouts_[i];
      const Layout& b = other.layouts_[i];
      if (a.rank() != b.rank() || a.shape().empty() || b.shape().empty() ||
          (a.dense(b.shape()) != b.dense() && b.dense(a.shape()) != a.dense()))
        return std::numeric_limits<double>::infinity();
      double factor = 1;
      for (std::size_t axis = 0; axis < a.rank(); ++axis) {
        const double ratio =
            static_cast<double>(a.shape()[axis]) / static_cast<double>(b.shape()[axis]);
        factor *= std::max(ratio, 1 / ratio);
      }
      most = std::max(most, factor);
    }
    return most;
  }

  [[nodiscard]] bool is_between(const OperandLayouts& low, const OperandLayouts& high) const {
    for (std::size_t i = 0; i < size_; ++i) {
      const Shape& shape = layouts_[i].shape();
      if (shape.rank() != low[i].rank() || shape.rank() != high[i].rank()) return false;
      for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
        const std::int64_t a = low[i].shape()[axis];
        const std::int64_t b = high[i].shape()[axis];
        if (shape[axis] < std::min(a, b) || shape[axis] > std::max(a, b)) return false;
      }
    }
    return true;
  }

  /// Any order in which layouts that are equal are equivalent.
  friend bool operator<(const OperandLayouts& a, const OperandLayouts& b) {
    if (a.size_ != b.size_) return a.size_ < b.size_;
    for (std::size_t i = 0; i < a.size_; ++i) {
      if (const std::int64_t sign = compare(a.layouts_[i], b.layouts_[i]); sign != 0)
        return sign < 0;
    }
    return false;
  }

 private:
  OperandLayouts() = default;

  static std::int64_t compare(const Layout& a, const Layout& b) {
    if (a.rank() != b.rank()) return a.rank() < b.rank() ? -1 : 1;
    for (std::size_t axis = 0; axis < a.rank(); ++axis) {
      const std::int64_t extent = a.shape()[axis];
      if (extent != b.shape()[axis]) return extent - b.shape()[axis];
      if (extent > 1 && a.strides()[axis] != b.strides()[axis])
        return a.strides()[axis] - b.strides()[axis];
    }
    return 0;
  }

  void add(const Layout& layout) {
    require(size_ < layouts_.size(), [] {
      return "dynamic: there are more than three layouts. Give as many as its function takes.";
    });
    layouts_[size_++] = layout;
  }

  std::array<Layout, 3> layouts_{Shape(), Shape(), Shape()};
  std::size_t size_ = 0;
};

}  // namespace safednn::detail
