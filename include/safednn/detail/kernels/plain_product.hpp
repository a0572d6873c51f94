#pragma once

// A product of matrices by its definition.

#include <cstddef>

#include "safednn/detail/kernels/blas.hpp"
#include "safednn/detail/kernels/row_reduction.hpp"

namespace safednn::detail {

/// `result = a b`, then the epilogue. All have one rank, and their batch axes broadcast; one that
/// only the result lacks is summed over.
struct MatrixProduct {
  TensorRef a, b, result;
  Epilogue epilogue{};
};

/// Slow, but it takes any strides and needs no workspace.
inline RowReduction product_rows(const MatrixProduct& product) {
  const std::size_t depth = product.result.shape().rank() - 1;
  require<Unsupported>(depth + 1 < max_rank, [] { return "it takes up to five batch axes"; });
  const auto widened = [](const TensorRef& tensor, std::size_t axis) {
    return tensor.as(tensor.layout.unsqueezed(axis));
  };
  const TensorRef a = widened(product.a, depth + 1), b = widened(product.b, depth - 1),
                  result = widened(product.result, depth);
  Shape all = a.shape();
  for (std::size_t axis = 0; axis < all.rank(); ++axis)
    all = all[axis] == 1 ? all.with(axis, b.shape()[axis]) : all;
  RowReduction reduction(all, result.shape());
  reduction.input("left", a).input("right", b).total("all", totals::sum, "left * right");
  return reduction.finish(result, "all.value", product.epilogue, product.result, depth);
}

inline Epilogue epilogue_of(const BlasProduct& product) {
  Epilogue then;
  then.residual = product.addend;
  if (product.bias) then.bias = product.bias->as({product.bias->layout.element_count()});
  if (product.relu) then.activation = Activation::relu();
  return then;
}

inline RowReduction product_rows(const BlasProduct& product) {
  return product_rows(MatrixProduct{product.a, product.b, product.result, epilogue_of(product)});
}

}  // namespace safednn::detail
