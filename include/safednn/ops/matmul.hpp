#pragma once

#include <vector>

#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/product_routes.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/matmul/spec.hpp"

namespace safednn {
namespace detail {

inline std::vector<CallDefinition> matmul_calls(const MatmulSpec& spec) {
  const auto left = [&](const TensorRef& tensor) {
    return tensor.as(spec.left_matrices(tensor.layout));
  };
  const auto right = [&](const TensorRef& tensor) {
    return tensor.as(spec.right_matrices(tensor.layout));
  };
  const auto output = [&](const TensorRef& tensor) {
    return tensor.as(spec.output_matrices(tensor.layout));
  };
  const auto factors = [&](CallDefinition& call) {
    return std::vector{left(call.input("left", spec.left(), "left")),
                       right(call.input("right", spec.right(), "right"))};
  };
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const std::vector<TensorRef> given = factors(forward);
  add_product_routes(forward,
                     {given[0], given[1], output(forward.result("y", spec.output(), "output"))});
  calls.add_gradient("backward_left", [&](CallDefinition& call) {
    const TensorRef b = factors(call)[1];
    add_product_routes(call, {output(declare_dy(call, spec)),
                              transposed(b),
                              left(declare_d_left(call, spec)),
                              {call.accumulates()}});
  });
  calls.add_gradient("backward_right", [&](CallDefinition& call) {
    const TensorRef a = factors(call)[0];
    add_product_routes(call, {transposed(a),
                              output(declare_dy(call, spec)),
                              right(declare_d_right(call, spec)),
                              {call.accumulates()}});
  });
  return calls.take();
}

}  // namespace detail

/// A planned batched matrix product.
template <class T>
class Matmul : public detail::BinaryOperation<T, MatmulSpec> {
 public:
  using Arguments = detail::MatmulArguments;
  using detail::BinaryOperation<T, MatmulSpec>::BinaryOperation;
  static constexpr auto calls_of = detail::matmul_calls;
};

template <class T>
class MatmulBuilder : public detail::BinaryBuilder<MatmulBuilder<T>, Matmul<T>> {
 public:
  using detail::BinaryBuilder<MatmulBuilder, Matmul<T>>::BinaryBuilder;
};

/// Starts a matrix product. It needs `left()` and `right()`; give a transposed one's
/// `layout.transposed()`.
template <class T = void>
[[nodiscard]] MatmulBuilder<T> matmul(DataType type = data_type_of<T>) {
  return MatmulBuilder<T>(type);
}

}  // namespace safednn
