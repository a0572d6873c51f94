#pragma once

#include <optional>
#include <string>

#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/sgd.hpp"
#include "safednn/ops/sgd/kernels.hpp"
#include "safednn/ops/sgd/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const SgdSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::step, spec);
  const auto updated = [&](const char* name) {
    return call.operand(
        {name, Access::accumulate, spec.type(), spec.parameter(), spec.alignment(), "parameter"});
  };
  const TensorRef w = updated("the parameter");
  RowReduction reduction(w.shape(), w.shape());
  reduction.input("w", w).input(
      "dw", call.operand({"the gradient", Access::read, spec.parameter_gradient_type(),
                          spec.gradient(), spec.alignment(), "gradient"}));
  reduction.real("scale", spec.gradient_scale())
      .real("decay", spec.weight_decay())
      .value("g", "scale * dw + decay * w");
  const auto stored = [&](const std::string& formula, int draw) {
    if (!rounds_stochastically(spec)) return formula;
    return message("rounded<", spec.type(), ">(", formula, ", dither(seed, offset, row_number, ",
                   draw, "))");
  };
  const char* direction = "g";
  if (spec.momentum() > 0) {
    const TensorRef velocity = updated("the velocity");
    reduction.input("velocity", velocity)
        .real("momentum", spec.momentum())
        .value("v", "momentum * velocity + g")
        .result(velocity, stored("v", 1));
    direction = spec.is_nesterov() ? "(g + momentum * v)" : "v";
  }
  std::optional<TensorRef> generator;
  if (rounds_stochastically(spec)) {
    generator = declare_generator(call);
    reduction.define(stochastic_rounding_source)
        .input("seed", generator->as(Shape()))
        .input("offset", generator->narrowed(0, 1, 1).as(Shape()));
  }
  spec.learning_rate()
      ? reduction.real("rate", *spec.learning_rate())
      : reduction.input("rate", call.operand({"learning_rate", Access::read,
                                              accumulator_of(spec.type()), Shape(), 1}));
  reduction.result(w, stored(message("w - rate * ", direction), 0));
  call.route(w.shape().empty() ? empty_route : "reduction", [=](Route& route) {
    write_row_reduction(route, reduction);
    if (generator)
      route.add(kernel_step("move the generator on",
                            advance_kernel(*generator, std::nullopt, draws_for(1))));
  });
}

SAFEDNN_INLINE void bind_operands(SgdArguments& arguments, const GivenOperands& given) {
  std::optional<Layout> velocity;
  if (arguments.momentum > 0) {
    given.take({&arguments.parameter, &arguments.gradient, &velocity},
               "the parameter, its gradient and its velocity");
  } else {
    given.take({&arguments.parameter, &arguments.gradient}, "the parameter and its gradient");
  }
  if (given.named("learning_rate") != nullptr && !arguments.learning_rate)
    arguments.scheduled = true;
}

SAFEDNN_INLINE HostResults on_host(const SgdSpec& spec, const HostOperands& given) {
  const bool has_velocity = spec.momentum() > 0;
  const auto rate = given.named("learning_rate");
  const auto after =
      reference::step<double>(spec, {given[0], given[has_velocity ? 2 : 0]}, given[1],
                              rate ? std::optional(rate->at({})) : std::nullopt);
  return has_velocity ? HostResults{after.parameter, after.velocity} : only_result(after.parameter);
}

}  // namespace safednn::detail
