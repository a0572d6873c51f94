#pragma once

#include <utility>

#include "safednn/ops/common/chain_route.hpp"
#include "safednn/ops/common/weighted_calls.hpp"
#include "safednn/ops/convolution.hpp"
#include "safednn/ops/convolution/cudnn.hpp"
#include "safednn/ops/convolution/reference.hpp"
#include "safednn/ops/convolution/routes.hpp"
#include "safednn/reference/fusion.hpp"

namespace safednn::detail {

/// Slow, and it has no bfloat16, but it works without NVRTC.
inline void add_cudnn_bias_route(CallDefinition& call, const TensorRef& dy, const TensorRef& db) {
  if (dy.type == DataType::bfloat16 || db.type != dy.type ||
      !ImageFormat::nearest({dy}).holds_all({dy, db}))
    return;
  call.last_resort("cuDNN's descriptor API", [=, adds = call.accumulates()](Route& route) {
    require_sound(route.platform(), reduction_job(dy, db.shape()));
    route.add(descriptor_step(cudnn_bias_gradient(dy, db, adds)));
  });
}

inline ConvolutionGeometry geometry_of(const ConvolutionSpec& spec) {
  return {spec.window(), spec.groups(), spec.flips_filter()};
}

inline void add_hints(CallDefinition& call, const ConvolutionSpec& spec) {
  if (spec.groups() > 1) return;
  const std::int64_t channels = spec.input().shape()[1];
  hint_at_padding(call, spec.type(), channels, "input channels");
  hint_at_padding(call, spec.type(), spec.output().shape()[1], "output channels");
  if (is_16_bit_float(spec.type()) && channels >= 8 &&
      !has_channels_innermost(spec.input()).value_or(true))
    call.add_hint(
        "give the input its channels last, as tensor cores read it: Layout::channels_last()");
}

SAFEDNN_INLINE void describe_calls(const ConvolutionSpec& spec, CallList& calls) {
  // A transposed convolution is an ordinary one with the input and the output exchanged.
  const auto add_routes = [&](CallDefinition& call, WeightedPass one) {
    if (spec.is_transposed()) {
      std::swap(one.x, one.y);
      if (one.pass != Pass::backward_filter)
        one.pass = one.pass == Pass::forward ? Pass::backward_data : Pass::forward;
    }
    add_convolution_routes(call, {one.pass, geometry_of(spec), one.x, one.w, one.y, one.epilogue});
  };
  const WeightedCalls layer(spec, spec, {"filter", spec.filter()}, /*channel_axis=*/1, add_routes);
  CallDefinition& forward = calls.add(Call::forward, spec);
  layer.forward(forward);
  add_hints(forward, spec);
  calls.add_gradient(Call::backward_data, spec,
                     [&](CallDefinition& call) { layer.backward_data(call); });
  calls.add_gradient(Call::backward_filter, spec, [&](CallDefinition& call) {
    layer.backward_weight(call, {"filter_gradient", spec.filter_gradient()});
  });
  calls.add_gradient(Call::backward_bias, spec, [&](CallDefinition& call) {
    const auto [dy, db] = layer.backward_bias(call);
    if (!dy.shape().empty()) add_cudnn_bias_route(call, dy, db);
  });
  layer.add_backward_activation(calls);
}

SAFEDNN_INLINE void bind_operands(ConvolutionArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.filter}, "the input and the filter");
  bind_fusion(arguments, given);
}

SAFEDNN_INLINE HostResults on_host(const ConvolutionSpec& spec, const HostOperands& given) {
  return only_result(
      reference::forward(spec, given[0], given[1], given.named("bias"), given.named("residual")));
}

SAFEDNN_INLINE HostResults training_on_host(const ConvolutionSpec& spec, Call call,
                                            const HostOperands& given) {
  return weighted_gradient_on_host(spec, call, given);
}

SAFEDNN_INLINE void add_chain_route(const ConvolutionSpec& spec, CallDefinition& call,
                                    const ChainSequel& chain) {
  if (spec.is_transposed()) return;
  const ConvolutionPass pass{Pass::forward,          geometry_of(spec),
                             call.tensor_named("x"), call.tensor_named("w"),
                             call.tensor_named("y"), epilogue_of(call, spec, 1)};
  add_whole_chain_route(call, pass.epilogue, [pass, chain] {
    const ImageFormat last(/*channels_last=*/true);
    require<Unsupported>(
        last.holds_all({pass.x, pass.w, pass.y, pass.epilogue.residual.value_or(pass.y)}),
        [] { return "it is given only aligned tensors with their channels last"; });
    return convolution_graph(pass, last, chain.on_axes(1, 1));
  });
}

}  // namespace safednn::detail
