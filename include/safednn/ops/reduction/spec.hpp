#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// A NaN wins a minimum and a maximum. Elements that tie share the gradient.
enum class Reducer : std::uint8_t {
  sum,
  mean,
  minimum,
  maximum,
  product,
  norm1,    ///< The sum of the magnitudes.
  norm2,    ///< The root of the sum of the squares.
  norm_max  ///< The largest magnitude.
};

namespace detail {

inline const char* reducer_name(Reducer kind, bool locates) {
  constexpr std::array names{"sum",     "mean",  "minimum", "maximum",
                             "product", "norm1", "norm2",   "norm_max"};
  if (locates) return kind == Reducer::minimum ? "argmin" : "argmax";
  return names.at(static_cast<std::size_t>(kind));
}

struct ReductionArguments : UnaryArguments {
  Reducer kind = Reducer::sum;
  bool locates = false;
  std::optional<Integers> axes;
  bool keep_axes = false;

  [[nodiscard]] const char* name() const { return reducer_name(kind, locates); }
};

}  // namespace detail

/// A validated reduction over any axes. Made by `reduction<T>(reducer)...spec()`, or by
/// `argmax<T>()` or `argmin<T>()`.
class ReductionSpec : public detail::UnarySpec {
 public:
  ReductionSpec(DataType type, const detail::ReductionArguments& arguments)
      : UnarySpec(type, arguments),
        kind_(arguments.kind),
        locates_(arguments.locates),
        rows_(input().shape()) {
    const Shape& x = input().shape();
    reduced_ = Integers::filled(x.rank(), arguments.axes ? 0 : 1);
    for (const std::int64_t given : arguments.axes.value_or(Integers())) {
      std::int64_t& flag = reduced_[detail::axis_of(x, given)];
      detail::require(flag++ == 0, [&] {
        return detail::message("axes ", *arguments.axes, " name one axis of input ", x,
                               " twice. Give each once.");
      });
    }
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      if (reduced_[axis] == 0) continue;
      rows_ = rows_.with(axis, 1);
      detail::require(x[axis] > 0 || has_identity(), [&] {
        return detail::message("input ", x, " has no elements along axis ", axis, ", and so no ",
                               arguments.name(), ". Skip the call for an empty batch.");
      });
    }
    detail::require(!locates_ || !trains(),
                    [] { return "an index has no gradient. Leave out training()."; });

    const Layout kept = input().dense(rows_);
    Integers extents;
    Integers strides;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      if (reduced_[axis] != 0 && !arguments.keep_axes) continue;
      extents.push_back(rows_[axis]);
      strides.push_back(kept.strides()[axis]);
    }
    place_output(arguments, Layout::strided(Shape(extents), strides));
  }

  [[nodiscard]] Reducer kind() const noexcept { return kind_; }

  /// If so, the output holds where the first extreme is, in row-major order over the reduced axes.
  [[nodiscard]] bool locates() const noexcept { return locates_; }
  [[nodiscard]] DataType output_type() const noexcept {
    return locates_ ? DataType::int64 : type();
  }

  /// The input's shape, with 1 on the reduced axes.
  [[nodiscard]] const Shape& rows() const noexcept { return rows_; }

  /// The layout of the output or its gradient, with the shape `rows()`.
  [[nodiscard]] Layout with_axes(Layout layout) const {
    if (layout.rank() == rows_.rank()) return layout;
    for (std::size_t axis = 0; axis < rows_.rank(); ++axis) {
      if (reduced_[axis] != 0) layout = layout.unsqueezed(axis);
    }
    return layout;
  }

  friend std::ostream& operator<<(std::ostream& out, const ReductionSpec& spec) {
    return out << spec.describe(detail::reducer_name(spec.kind_, spec.locates_),
                                detail::message(", reduced to ", spec.rows_));
  }

 private:
  [[nodiscard]] bool has_identity() const noexcept {
    return kind_ == Reducer::sum || kind_ >= Reducer::product;
  }

  Reducer kind_;
  bool locates_;
  Shape rows_;
  Integers reduced_;  // 1 or 0 for each axis.
};

}  // namespace safednn
