#pragma once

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

const char* reducer_name(Reducer kind, bool locates);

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
  ReductionSpec(DataType type, const detail::ReductionArguments& arguments);

  [[nodiscard]] Reducer kind() const noexcept { return kind_; }

  /// If so, the output holds where the first extreme is, in row-major order over the reduced axes.
  [[nodiscard]] bool locates() const noexcept { return locates_; }
  [[nodiscard]] DataType output_type() const noexcept {
    return locates_ ? DataType::int64 : type();
  }

  /// The input's shape, with 1 on the reduced axes.
  [[nodiscard]] const Shape& rows() const noexcept { return rows_; }

  /// The layout of the output or its gradient, with the shape `rows()`.
  [[nodiscard]] Layout with_axes(Layout layout) const;

  friend std::ostream& operator<<(std::ostream& out, const ReductionSpec& spec);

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

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/reduction/spec-inl.hpp"
#endif
