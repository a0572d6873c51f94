#pragma once

#include "safednn/detail/kernels/row_reduction.hpp"

namespace safednn::detail {

/// With the total `e` over each row of `x`, and its values `most` and `inverse`.
inline RowReduction softmax_rows(const TensorRef& x, const Shape& rows) {
  return RowReduction(x.shape(), rows)
      .input("x", x)
      .total("e", totals::exponentials, "x")
      .value("most", "e.most")
      .value("inverse", "1 / e.sum");
}

inline constexpr const char* softmax_formula = "quick_exp(x - most) * inverse";

}  // namespace safednn::detail
