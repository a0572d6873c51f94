#pragma once

// The ways to compute a product of matrices with any batch axes and any strides.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/kernels/few_rows.hpp"
#include "safednn/detail/planner/graph_step.hpp"
#include "safednn/ops/common/blas_product.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/common/tile_routes.hpp"

namespace safednn::detail {

/// Sees a product as one batch of matrices. A batch axis that only two of its tensors have can
/// instead lengthen the side that those two share, which makes fewer and larger matrices.
class ProductAxes {
 public:
  ProductAxes(const MatrixProduct& product, bool lengthens)
      : result_shape_(product.result.shape()) {
    const std::int64_t last = Integer(result_shape_.rank() - 1);
    for (std::int64_t axis = 0; axis + 1 < last; ++axis) {
      const auto has = [&](const TensorRef& tensor) {
        return tensor.shape()[static_cast<std::size_t>(axis)] > 1;
      };
      const bool in_both = has(product.a) && has(product.b);
      if (!has(product.result)) {
        a.second.push_back(axis);
        b.first.push_back(axis);
      } else if (in_both || !lengthens) {
        batch_.push_back(axis);
      } else if (has(product.a)) {
        a.first.push_back(axis);
        result.first.push_back(axis);
      } else {
        b.second.push_back(axis);
        result.second.push_back(axis);
      }
    }
    for (Sides* sides : {&a, &b, &result}) {
      sides->first.push_back(last - 1);
      sides->second.push_back(last);
    }
  }

  /// The axes that make up a tensor's rows and its columns.
  struct Sides {
    Integers first, second;
  };
  Sides a, b, result;

  /// (batch, rows, columns), if the strides allow cuBLASLt that view.
  [[nodiscard]] std::optional<TensorRef> matrices(const TensorRef& tensor,
                                                  const Sides& sides) const {
    const TensorRef all = spread(tensor);
    Integers extents;
    Integers strides;
    for (const Integers* axes : {&batch_, &sides.first, &sides.second}) {
      const Iteration merged(all.shape(), *axes, {all});
      if (merged.extents.size() > 1) return std::nullopt;
      extents.push_back(merged.extents[0]);
      strides.push_back(merged.strides[0][0]);
    }
    const bool along_rows = extents[2] == 1 || strides[2] == 1;
    const bool suits = along_rows ? extents[1] == 1 || strides[1] >= extents[2]
                                  : &sides != &result && (extents[1] == 1 || strides[1] == 1) &&
                                        strides[2] >= extents[1];
    return suits ? std::optional(all.as(Layout::strided(Shape(extents), strides))) : std::nullopt;
  }

  /// `tensor`, with every matrix of the batch.
  [[nodiscard]] TensorRef spread(const TensorRef& tensor) const {
    Shape shape = tensor.shape();
    for (const std::int64_t axis : batch_)
      shape =
          shape.with(static_cast<std::size_t>(axis), result_shape_[static_cast<std::size_t>(axis)]);
    return tensor.broadcast_to(shape);
  }

  /// Where a tensor is if it has that view; or else a layout in which it would.
  [[nodiscard]] Placement placement(const TensorRef& tensor, const Sides& sides) const {
    const TensorRef all = spread(tensor);
    if (matrices(tensor, sides)) return {all.layout};
    Integers strides = Integers::filled(all.shape().rank(), 0);
    std::int64_t next = 1;
    for (const Integers* axes : {&sides.second, &sides.first, &batch_}) {
      for (std::size_t i = axes->size(); i-- > 0;) {
        const auto axis = static_cast<std::size_t>((*axes)[i]);
        strides[axis] = std::exchange(next, next * all.shape()[axis]);
      }
    }
    return {Layout::strided(all.shape(), strides)};
  }

  /// The choice that copies fewer elements.
  [[nodiscard]] static ProductAxes best_for(const MatrixProduct& product) {
    const auto copied = [&](const ProductAxes& axes) {
      const auto of = [&](const TensorRef& tensor, const Sides& sides) {
        return axes.matrices(tensor, sides) ? 0 : axes.spread(tensor).layout.element_count();
      };
      return of(product.a, axes.a) + of(product.b, axes.b) + of(product.result, axes.result);
    };
    const ProductAxes longer(product, true), batched(product, false);
    return copied(longer) <= copied(batched) ? longer : batched;
  }

 private:
  Shape result_shape_;
  Integers batch_;
};

/// cuBLASLt, with what it can add itself; then one kernel for the rest of the epilogue.
inline void write_product(Route& route, const std::string& name, MatrixProduct product) {
  Epilogue& then = product.epilogue;
  const std::size_t last = product.result.shape().rank() - 1;
  if (product.result.layout.axis_order()[last] == Integer(last - 1) && !then.bias && !then.residual)
    product = {transposed(product.b), transposed(product.a), transposed(product.result), then};
  const ProductAxes axes = ProductAxes::best_for(product);
  const auto source = [&](const TensorRef& tensor, const ProductAxes::Sides& sides) {
    return *axes.matrices(route.gathered(axes.spread(tensor), axes.placement(tensor, sides)),
                          sides);
  };
  const TensorRef& result = product.result;
  const std::optional<TensorRef> addend = then.accumulates ? result : then.residual;
  Placement place = axes.placement(result, axes.result);
  const bool adds = addend && place.holds(result) && addend->layout == result.layout;
  // The residual may be the result, which must then last until the epilogue has read it.
  const bool in_place = place.holds(result) && (adds || !addend);
  const TensorRef sums = in_place ? result : route.scratch(result.type, place.layout);
  BlasProduct blas{source(product.a, axes.a), source(product.b, axes.b),
                   *axes.matrices(sums, axes.result)};
  if (adds) {
    blas.addend = axes.matrices(*addend, axes.result);
    then.accumulates = false;
    then.residual.reset();
  }
  // cuBLASLt adds a bias itself in its fast kernels, which want whole 16-byte words.
  const auto is_sound = [&](bool relu) {
    ProductJob job = job_of(blas);
    job.bias = true;
    job.relu = relu;
    return find_erratum(route.platform(), job) == nullptr;
  };
  if (then.bias && result.type != DataType::float64 &&
      blas.result.shape()[2] == then.bias->layout.element_count() && blas.result.shape()[0] == 1 &&
      then.bias->alignment >= default_alignment && job_of(blas).in_words &&
      (!adds || has_rows_in_words(*blas.addend)) && is_sound(/*relu=*/false))
    blas.bias = std::exchange(then.bias, std::nullopt);
  blas.relu = blas.bias && !then.residual && !then.accumulates &&
              then.activation.kind() == Activation::Kind::relu && is_sound(/*relu=*/true);
  if (blas.relu) then.activation = Activation::identity();
  multiply(route, name, blas);
  if (!in_place || !then.empty())
    route.add(epilogue_step(then.empty() ? "unpack" : "epilogue", then, sums, result));
}

/// One cuDNN graph for the product and its epilogue.
inline CudnnGraph product_graph(const MatrixProduct& product,
                                const CudnnGraph::Sequel& sequel = nullptr) {
  const Epilogue& then = product.epilogue;
  const ProductAxes axes = ProductAxes::best_for(product);
  const auto matrices = [&](const TensorRef& tensor, const ProductAxes::Sides& sides) {
    const std::optional<TensorRef> view = axes.matrices(tensor, sides);
    require<Unsupported>(
        view && view->layout.is_dense() && view->layout.span() <= int_limit &&
            view->alignment >= default_alignment && view->shape()[1] % 8 == 0 &&
            view->shape()[2] % 8 == 0,
        [] { return "it is given only aligned matrices without gaps, in multiples of 8"; });
    return view->as(with_tidy_strides(view->layout, false));
  };
  const TensorRef result = matrices(product.result, axes.result);
  CudnnGraph g;
  const TensorRef a = matrices(product.a, axes.a), b = matrices(product.b, axes.b);
  ProductJob job = product_job(a, b, result);
  job.through_cudnn = true;
  g.set_job(job);
  const auto left = g.input(a);
  auto value = g.matmul(left, g.input(b));
  if (then.residual) value = g.add(value, g.input(matrices(*then.residual, axes.result)));
  if (then.bias) value = g.add(value, g.input(then.bias->as({1, 1, result.shape()[2]})));
  g.finish(g.activate(then.activation, value), sequel, result);
  return g;
}

/// A product as a pass of a convolution of images of one pixel, if it is one product of two
/// matrices. The pass is the one that reads them as they lie.
inline std::optional<ConvolutionPass> as_convolution(const MatrixProduct& product) {
  const ProductAxes axes(product, /*lengthens=*/true);
  bool is_one = true;
  const auto images = [&](const TensorRef& tensor, const ProductAxes::Sides& sides) {
    const std::optional<TensorRef> view = axes.matrices(tensor, sides);
    is_one = is_one && view && view->shape()[0] == 1;
    return is_one ? view->as(view->layout.permuted({1, 2, 0})) : tensor;
  };
  const TensorRef a = images(product.a, axes.a), b = images(product.b, axes.b);
  const TensorRef result = images(product.result, axes.result);
  Epilogue then = product.epilogue;
  if (then.residual) then.residual = images(*then.residual, axes.result);
  if (!is_one) return std::nullopt;
  if (then.bias) then.bias = then.bias->as({1, result.shape()[1], 1});

  const auto swapped = [](const TensorRef& matrix) {
    return matrix.as(matrix.layout.permuted({1, 0, 2}));
  };
  const auto in_rows = [](const TensorRef& matrix) { return matrix.layout.strides()[1] == 1; };
  const ConvolutionGeometry pointwise{lifted(Window(), 1), 1, false};
  if (!in_rows(a) && is_16_bit_float(a.type) && !then.bias)
    return ConvolutionPass{Pass::backward_filter, pointwise, b, result, swapped(a), then};
  if (in_rows(b) && b.shape()[0] > 1)
    return ConvolutionPass{Pass::backward_data, pointwise, result, b, a, then};
  return ConvolutionPass{Pass::forward, pointwise, a, swapped(b), result, then};
}

inline void add_few_rows_route(CallDefinition& call, const ConvolutionPass& product) {
  const auto matrix = [](const TensorRef& images) {
    return images.as(Layout::strided({images.shape()[0], images.shape()[1]},
                                     {images.layout.strides()[0], images.layout.strides()[1]}));
  };
  const TensorRef x = matrix(product.x);
  if (product.pass != Pass::forward || product.y.type != x.type || !FewRows::takes(x) ||
      !FewRows::can_read(matrix(product.w)))
    return;
  call.route("few rows", [=](Route& route) {
    route.add(kernel_step("multiply", product.y, [=, on = route.platform()](const Sequel& sequel) {
      return few_rows_kernel({x, on.capacity, on.shared_bytes()}, product.w, product.y,
                             product.epilogue.followed_by(sequel));
    }));
  });
}

inline void add_product_routes(CallDefinition& call, const MatrixProduct& product) {
  call.mark_as_product();
  if (product.a.shape().empty() || product.b.shape().empty())
    return add_empty_route(call, product.result);
  const Epilogue& then = product.epilogue;
  call.route("matrix product", [=](Route& route) { write_product(route, "multiply", product); });
  if (is_16_bit_float(product.result.type) && !then.activation.is_identity() &&
      CudnnGraph::has(then.activation))
    call.route("cuDNN, fused", [=](Route& route) {
      route.add(graph_step("multiply, fused", product_graph(product)));
    });
  if (const auto convolution = as_convolution(product)) {
    add_tile_routes(call, *convolution);
    add_few_rows_route(call, *convolution);
  }
  // Its one launch can beat cuBLASLt on a small product, and so can its use of the GPU on a thin
  // one.
  const Shape& result = product.result.shape();
  const std::int64_t terms = product.a.shape()[result.rank() - 1];
  const bool small = result.element_count() <= (1 << 22) / terms ||
                     std::min({result[result.rank() - 2], result[result.rank() - 1], terms}) <= 8;
  (call.*(small ? &CallDefinition::route : &CallDefinition::last_resort))(
      "direct", [=](Route& route) { write_row_reduction(route, product_rows(product)); });
}

}  // namespace safednn::detail
