#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <utility>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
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

  /// A copy with every value converted by `element_cast`.
  template <class U>
  [[nodiscard]] HostTensor<U> as() const {
    require_alive();
    std::vector<U> converted(values_.size());
    std::transform(values_.begin(), values_.end(), converted.begin(), element_cast<U, T>);
    return {shape_, std::move(converted)};
  }

 private:
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(shape_.element_count());
  }
  void require_alive() const { detail::alive(values_.size() == size(), "HostTensor"); }

  Shape shape_;
  std::vector<T> values_;
};

}  // namespace safednn
