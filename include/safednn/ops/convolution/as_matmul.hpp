#pragma once

#include <algorithm>
#include <cstdint>

#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/ops/common/blas_product.hpp"
#include "safednn/ops/common/image_format.hpp"
#include "safednn/ops/common/product_routes.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// A pointwise pass without its epilogue, on tensors that are in `format`. In channels first, this
/// spares the transposes that cuDNN's tensor-core engines make.
inline void multiply_pointwise(ImageFormat format, Route& route, const ConvolutionPass& problem) {
  const std::int64_t images = problem.x.shape()[0];
  const std::int64_t channels = problem.x.shape()[1];
  const std::int64_t filters = problem.y.shape()[1];
  const std::int64_t pixels = problem.x.layout.element_count() / (images * channels);
  const char* const name = pass_name(problem.pass);
  const TensorRef w = problem.w.as({filters, channels});

  if (format.is_channels_last() || pixels == 1) {
    const TensorRef x = problem.x.as({images * pixels, channels});
    const TensorRef y = problem.y.as({images * pixels, filters});
    if (problem.pass == Pass::forward) return multiply(route, name, {x, transposed(w), y});
    if (problem.pass == Pass::backward_data) return multiply(route, name, {y, w, x});
    return multiply(route, name, {transposed(y), x, w});
  }

  const TensorRef x = problem.x.as({images, channels, pixels});
  const TensorRef y = problem.y.as({images, filters, pixels});
  const TensorRef each = w.broadcast_to({images, filters, channels});
  if (problem.pass == Pass::forward) return multiply(route, name, {each, x, y});
  if (problem.pass == Pass::backward_data) return multiply(route, name, {transposed(each), y, x});
  const TensorRef total = w.as({1, filters, channels});
  if (images == 1) return multiply(route, name, {y, transposed(x), total});
  const TensorRef parts = route.scratch(accumulator_of(w.type), each.shape());
  multiply(route, name, {y, transposed(x), parts});
  write_row_reduction(route, sum_into(total, parts));
}

/// Whether a pointwise pass is a linear layer on the pixels, with the same epilogue.
inline bool is_linear_layer(const ConvolutionPass& problem) {
  const TensorRef& y = problem.y;
  return problem.pass == Pass::forward && problem.epilogue.bias &&
         ImageFormat(/*channels_last=*/true)
             .holds_all({problem.x, problem.w, y, problem.epilogue.residual.value_or(y)});
}

inline MatrixProduct as_linear_layer(const ConvolutionPass& problem) {
  const auto rows = [](const TensorRef& tensor) {
    return tensor.as({tensor.layout.element_count() / tensor.shape()[1], tensor.shape()[1]});
  };
  Epilogue then = problem.epilogue;
  then.bias = then.bias->as({1, problem.y.shape()[1]});
  if (then.residual) then.residual = rows(*then.residual);
  return {rows(problem.x), transposed(rows(problem.w)), rows(problem.y), then};
}

}  // namespace safednn::detail
