#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/narrowing.hpp"
#include "safednn/core/shape.hpp"

namespace safednn {

/// A shape and its values in host memory, in row-major order.
template <class T>
class HostTensor {
 public:
  using value_type = T;
  static constexpr DataType type = data_type_of<T>;

  /// All zeros.
  explicit HostTensor(const Shape& shape) : shape_(shape), values_(size(), T{}) {}

  /// Throws `InvalidArgument` unless there is one value per element.
  HostTensor(const Shape& shape, std::vector<T> values)
      : shape_(shape), values_(std::move(values)) {
    detail::require(values_.size() == size(), [&] {
      return detail::message("shape ", shape_, " has ", size(), " elements, but there are ",
                             values_.size(), " values. Give one per element, in row-major order.");
    });
  }

  [[nodiscard]] const Shape& shape() const& noexcept { return shape_; }
  [[nodiscard]] Shape shape() const&& noexcept { return shape_; }

  [[nodiscard]] gsl::span<const T> values() const& {
    require_alive();
    return {values_.data(), values_.size()};
  }
  [[nodiscard]] gsl::span<T> values() & {
    require_alive();
    return {values_.data(), values_.size()};
  }

  /// A temporary hands over its vector, so that `for (T v : f().values())` does not dangle.
  [[nodiscard]] std::vector<T> values() && {
    require_alive();
    return std::move(values_);
  }
  [[nodiscard]] std::vector<T> values() const&& {
    require_alive();
    return values_;
  }

  /// The element at `index`. Throws `InvalidArgument` outside the shape.
  [[nodiscard]] T at(const Integers& index) const {
    bool inside = index.size() == shape_.rank();
    std::int64_t position = 0;
    for (std::size_t axis = 0; inside && axis < index.size(); ++axis) {
      inside = index[axis] >= 0 && index[axis] < shape_[axis];
      if (inside) position = position * shape_[axis] + index[axis];
    }
    detail::require(inside, [&] {
      return detail::message("index ", index, " is outside shape ", shape_,
                             ". Give one index per axis, counted from 0.");
    });
    return values()[static_cast<std::size_t>(position)];
  }

  /// A copy in another element type, rounded to nearest. Throws `InvalidArgument` for a finite
  /// value that would become infinite, and for one that an integer type cannot hold exactly.
  template <class U>
  [[nodiscard]] HostTensor<U> as() const {
    if constexpr (std::is_same_v<U, T> || std::is_same_v<U, double>) {
      return cast<U>();
    } else {
      require_alive();
      std::vector<U> converted(values_.size());
      for (std::size_t i = 0; i < converted.size(); ++i) {
        const std::optional<U> value = detail::fitted<U>(values_[i]);
        if (!value) refuse_element(i, data_type_of<U>);
        converted[i] = *value;
      }
      return {shape_, std::move(converted)};
    }
  }

  /// A copy that refuses no value, made as `conversion()` makes it on the GPU: floats overflow to
  /// infinity, and integers truncate towards zero, saturate, and take NaN as 0.
  template <class U>
  [[nodiscard]] HostTensor<U> cast() const {
    require_alive();
    std::vector<U> converted(values_.size());
    std::transform(values_.begin(), values_.end(), converted.begin(),
                   detail::saturating_cast<U, T>);
    return {shape_, std::move(converted)};
  }

 private:
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(shape_.element_count());
  }
  void require_alive() const { detail::alive(values_.size() == size(), "HostTensor"); }

  [[noreturn, SAFEDNN_COLD]] void refuse_element(std::size_t position, DataType target) const {
    throw InvalidArgument(
        detail::explain_unfit_value(detail::unravel(static_cast<std::int64_t>(position), shape_),
                                    name_of(type), detail::facts_of(type).digits,
                                    element_cast<detail::ExactValue>(values_[position]), target));
  }

  Shape shape_;
  std::vector<T> values_;
};

}  // namespace safednn
