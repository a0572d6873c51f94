#pragma once

#include <algorithm>
#include <cstddef>

#include "safednn/ops/common/chain_route.hpp"
#include "safednn/ops/common/product_routes.hpp"
#include "safednn/ops/common/weighted_calls.hpp"
#include "safednn/ops/linear.hpp"
#include "safednn/ops/linear/reference.hpp"
#include "safednn/reference/fusion.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const LinearSpec& spec, CallList& calls) {
  const std::size_t rank = std::max<std::size_t>(spec.input().rank(), 2);
  const auto matrices = [&](const TensorRef& tensor) {
    return tensor.as(of_rank(tensor.layout, rank));
  };
  const auto add_routes = [&](CallDefinition& call, const WeightedPass& one) {
    const TensorRef x = matrices(one.x), w = matrices(one.w), y = matrices(one.y);
    Epilogue then = one.epilogue;
    if (then.residual) then.residual = matrices(*then.residual);
    hint_at_padding(call, spec.type(), spec.weight().shape()[0], "outputs");
    hint_at_padding(call, spec.type(), spec.weight().shape()[1], "inputs");
    if (one.pass == Pass::forward) return add_product_routes(call, {x, transposed(w), y, then});
    if (one.pass == Pass::backward_data) return add_product_routes(call, {y, w, x, then});
    add_product_routes(call, {transposed(y), x, w, then});
  };
  const WeightedCalls layer(spec, spec, {"weight", spec.weight()}, spec.input().rank() - 1,
                            add_routes);
  layer.forward(calls.add(Call::forward, spec));
  calls.add_gradient(Call::backward_data, spec,
                     [&](CallDefinition& call) { layer.backward_data(call); });
  calls.add_gradient(Call::backward_weight, spec, [&](CallDefinition& call) {
    layer.backward_weight(call, {"weight_gradient", spec.weight_gradient()});
  });
  calls.add_gradient(Call::backward_bias, spec,
                     [&](CallDefinition& call) { layer.backward_bias(call); });
  layer.add_backward_activation(calls);
}

SAFEDNN_INLINE void bind_operands(LinearArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.weight}, "the input and the weight");
  bind_fusion(arguments, given);
  arguments.channel_axis = Integer(arguments.input->rank()) - 1;
}

SAFEDNN_INLINE HostResults on_host(const LinearSpec& spec, const HostOperands& given) {
  return only_result(
      reference::forward(spec, given[0], given[1], given.named("bias"), given.named("residual")));
}

SAFEDNN_INLINE HostResults training_on_host(const LinearSpec& spec, Call call,
                                            const HostOperands& given) {
  return weighted_gradient_on_host(spec, call, given);
}

SAFEDNN_INLINE void add_chain_route(const LinearSpec& spec, CallDefinition& call,
                                    const ChainSequel& chain) {
  const std::size_t rank = spec.input().rank();
  if (rank < 2) return;
  const TensorRef w = call.tensor_named("w").as(of_rank(spec.weight(), rank));
  const MatrixProduct product{call.tensor_named("x"), transposed(w), call.tensor_named("y"),
                              epilogue_of(call, spec, rank - 1)};
  add_whole_chain_route(call, product.epilogue, [product, rank, chain] {
    return product_graph(product, chain.on_axes(rank - 1, 2));
  });
}

}  // namespace safednn::detail
