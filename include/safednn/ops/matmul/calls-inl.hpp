#pragma once

#include <vector>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/product_routes.hpp"
#include "safednn/ops/matmul.hpp"
#include "safednn/ops/matmul/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const MatmulSpec& spec, CallList& calls) {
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
  CallDefinition& forward = calls.add(Call::forward, spec);
  const std::vector<TensorRef> given = factors(forward);
  const std::size_t last = given[0].shape().rank() - 1;
  hint_at_padding(forward, spec.type(), given[0].shape()[last], "terms of each sum");
  hint_at_padding(forward, spec.type(), given[1].shape()[last], "columns");
  add_product_routes(forward,
                     {given[0], given[1], output(forward.result("y", spec.output(), "output"))});
  calls.add_gradient(Call::backward_left, spec, [&](CallDefinition& call) {
    const TensorRef b = factors(call)[1];
    add_product_routes(call, {output(declare_dy(call, spec)),
                              transposed(b),
                              left(declare_d_left(call, spec)),
                              {call.accumulates()}});
  });
  calls.add_gradient(Call::backward_right, spec, [&](CallDefinition& call) {
    const TensorRef a = factors(call)[0];
    add_product_routes(call, {transposed(a),
                              output(declare_dy(call, spec)),
                              right(declare_d_right(call, spec)),
                              {call.accumulates()}});
  });
}

SAFEDNN_INLINE HostResults on_host(const MatmulSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1]));
}

SAFEDNN_INLINE HostResults training_on_host(const MatmulSpec& spec, Call call,
                                            const HostOperands& given) {
  auto both = reference::backward(spec, given[0], given[1], given[2]);
  return only_result(std::move(call == Call::backward_left ? both.left : both.right));
}

}  // namespace safednn::detail
