#pragma once

// The calls of a convolution or a linear layer: their operands, and which pass computes each.

#include <cstdint>
#include <vector>

#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/specs/fusion.hpp"

namespace safednn::detail {

/// Where each call is in `weighted_calls()`. A gradient's is followed by its accumulating twin.
namespace fused_call {
enum Index : std::uint8_t {
  forward,
  backward_data,
  backward_weight = 3,
  backward_bias = 5,
  backward_activation = 7
};
}

/// What the two kinds of layer differ in.
struct WeightedLayerParts {
  const char* backward_name;
  const char* setter;
  const char* gradient_setter;
  const Layout& weight;
  const Layout& gradient;
  std::size_t channel_axis;
  FunctionRef<void(CallDefinition&, Pass, const TensorRef& x, const TensorRef& w,
                   const TensorRef& y, const Epilogue&)>
      add_routes;
  void (*add_more_bias_routes)(CallDefinition&, const TensorRef& dy, const TensorRef& db) = nullptr;
};

inline std::vector<CallDefinition> weighted_calls(const UnarySpec& spec, const Fusion& fusion,
                                                  const WeightedLayerParts& layer) {
  const Shape& shape = spec.output().shape();
  const Shape channels{shape[layer.channel_axis]};
  const Shape per_channel = along_axis(shape, layer.channel_axis);
  const auto x = [&](CallDefinition& call) { return call.input("x", spec.input(), "input"); };
  const auto w = [&](CallDefinition& call) { return call.input("w", layer.weight, layer.setter); };
  // The linear passes take, after an activation, what `backward_activation` wrote.
  const auto sum_gradient = [&](CallDefinition& call) {
    return fusion.activation().is_identity() ? declare_dy(call, spec)
                                             : call.input("dz", spec.output(), "output");
  };

  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const std::vector operands{x(forward), w(forward), forward.result("y", spec.output(), "output")};
  Epilogue epilogue;
  if (fusion.bias()) epilogue.bias = forward.input("bias", channels).as(per_channel);
  if (fusion.residual())
    epilogue.residual = forward.input_or_result("residual", *fusion.residual(), "residual");
  epilogue.activation = fusion.activation();
  layer.add_routes(forward, Pass::forward, operands[0], operands[1], operands[2], epilogue);

  calls.add_gradient("backward_data", [&](CallDefinition& call) {
    const std::vector from{sum_gradient(call), w(call)};
    layer.add_routes(call, Pass::backward_data, declare_dx(call, spec), from[1], from[0],
                     {call.accumulates()});
  });
  calls.add_gradient(layer.backward_name, [&](CallDefinition& call) {
    const std::vector from{x(call), sum_gradient(call)};
    layer.add_routes(call, Pass::backward_filter, from[0],
                     declare_parameter_gradient(call, "dw", spec.parameter_gradient_type(),
                                                layer.gradient, layer.gradient_setter),
                     from[1], {call.accumulates()});
  });
  calls.add_gradient("backward_bias", [&](CallDefinition& call) {
    const TensorRef dy = sum_gradient(call);
    const TensorRef db =
        declare_parameter_gradient(call, "db", spec.parameter_gradient_type(), channels)
            .as(per_channel);
    add_row_reduction_route(call, sum_into(db, dy, call.accumulates()));
    if (layer.add_more_bias_routes != nullptr && !shape.empty())
      layer.add_more_bias_routes(call, dy, db);
  });
  if (spec.trains() && !fusion.activation().is_identity()) {
    CallDefinition& call = calls.add("backward_activation");
    const std::vector from{call.input("y", spec.output(), "output"), declare_dy_or_dx(call, spec)};
    add_map_route(call, call.result("dz", spec.output(), "output"),
                  gradient_from_result(fusion.activation(), spec.type()), from);
  }
  return calls.take();
}

}  // namespace safednn::detail
