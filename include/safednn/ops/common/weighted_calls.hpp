#pragma once

// The calls of a convolution or a linear layer: their operands, and which pass computes each.

#include <cstddef>
#include <utility>

#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/reference/fusion.hpp"
#include "safednn/specs/fusion.hpp"

namespace safednn::detail {

/// One pass of `y = x * w`, which computes one of the three from the other two.
struct WeightedPass {
  Pass pass;
  TensorRef x, w, y;
  Epilogue epilogue;
};

/// The calls of one layer. A convolution and a linear layer each say how to do a pass.
class WeightedCalls {
 public:
  /// The layer's filter or weight.
  struct Weight {
    const char* setter;
    Layout layout;
  };

  WeightedCalls(const UnarySpec& spec, const Fusion& fusion, const Weight& weight,
                std::size_t channel_axis,
                FunctionRef<void(CallDefinition&, const WeightedPass&)> add_routes)
      : spec_(spec),
        fusion_(fusion),
        weight_(weight),
        channels_{spec.output().shape()[channel_axis]},
        per_channel_(along_axis(spec.output().shape(), channel_axis)),
        add_routes_(add_routes) {}

  void forward(CallDefinition& call) const {
    const TensorRef x = declare_x(call);
    const TensorRef w = declare_w(call);
    const TensorRef y = call.result("y", spec_.output(), "output");
    Epilogue then;
    if (fusion_.bias()) then.bias = call.input("bias", channels_).as(per_channel_);
    if (fusion_.residual())
      then.residual = call.input_or_result("residual", *fusion_.residual(), "residual");
    then.activation = fusion_.activation();
    add_routes_(call, {Pass::forward, x, w, y, then});
  }

  void backward_data(CallDefinition& call) const {
    const TensorRef dy = declare_sum_gradient(call);
    const TensorRef w = declare_w(call);
    const TensorRef dx = declare_dx(call, spec_);
    add_routes_(call, {Pass::backward_data, dx, w, dy, {call.accumulates()}});
  }

  void backward_weight(CallDefinition& call, const Weight& gradient) const {
    const TensorRef x = declare_x(call);
    const TensorRef dy = declare_sum_gradient(call);
    const TensorRef dw = declare_gradient(call, "dw", "w", spec_.parameter_gradient_type(),
                                          gradient.layout, gradient.setter);
    add_routes_(call, {Pass::backward_filter, x, dw, dy, {call.accumulates()}});
  }

  /// Returns the tensors of its one route, `dy` and `db`, for any further one.
  std::pair<TensorRef, TensorRef> backward_bias(CallDefinition& call) const {
    const TensorRef dy = declare_sum_gradient(call);
    const TensorRef db =
        declare_gradient(call, "db", "bias", spec_.parameter_gradient_type(), channels_)
            .as(per_channel_);
    call.mark_as_minor();
    call.totals = sum_into(db, dy, call.accumulates());
    add_row_reduction_route(call, *call.totals);
    return {dy, db};
  }

  /// Adds that call, if the layer has it.
  void add_backward_activation(CallList& calls) const {
    if (fusion_.activation().is_identity()) return;
    calls.add_gradient(Call::backward_activation, spec_, [&](CallDefinition& call) {
      const TensorRef y = call.input("y", spec_.output(), "output");
      const TensorRef dy = declare_dy(call, spec_, /*may_be_dx=*/true);
      const TensorRef dz =
          declare_gradient(call, "dz", sums, spec_.type(), spec_.output(), "output");
      call.mark_as_minor();
      call.is_later_addition = call.accumulates();
      add_map_route(call, dz, gradient_from_result(fusion_.activation(), spec_.type()), {y, dy});
    });
  }

 private:
  /// What the activation is applied to. The residual has the same gradient.
  static constexpr const char* sums = "residual";

  TensorRef declare_x(CallDefinition& call) const {
    return call.input("x", spec_.input(), "input");
  }
  TensorRef declare_w(CallDefinition& call) const {
    return call.input("w", weight_.layout, weight_.setter);
  }

  /// The linear passes take, after an activation, what `backward_activation` wrote.
  TensorRef declare_sum_gradient(CallDefinition& call) const {
    if (fusion_.activation().is_identity()) return declare_dy(call, spec_);
    return call.result_gradient(sums, call.parameter("dz", Access::read, spec_.output(), "output"));
  }

  const UnarySpec& spec_;
  const Fusion& fusion_;
  Weight weight_;
  Shape channels_, per_channel_;
  FunctionRef<void(CallDefinition&, const WeightedPass&)> add_routes_;
};

template <class Spec>
HostResults weighted_gradient_on_host(const Spec& spec, Call call, const HostOperands& given) {
  if (call == Call::backward_bias) return only_result(reference::backward_bias(spec, given[0]));
  if (call == Call::backward_activation)
    return only_result(reference::backward_activation(spec, given[0], given[1]));
  return only_result(call == Call::backward_data
                         ? reference::backward_data(spec, given[0], given[1])
                         : weight_gradient(spec, given[0], given[1]));
}

inline void bind_fusion(FusionArguments& arguments, const GivenOperands& given) {
  arguments.bias = arguments.bias || given.named("bias") != nullptr;
  if (const GivenOperands::One* const residual = given.named("residual")) {
    arguments.residual = true;
    arguments.residual_layout = residual->layout;
  }
}

}  // namespace safednn::detail
