#pragma once

#include <optional>
#include <string>

#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/common/optimizer_calls.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/sgd.hpp"
#include "safednn/ops/sgd/kernels.hpp"
#include "safednn/ops/sgd/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const SgdSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::step, spec);
  OptimizerStep step(call, spec);
  step.update.value("pull", "g + decay * w");
  const auto stored = [&](const std::string& formula, int draw) {
    if (!rounds_stochastically(spec)) return formula;
    return message("rounded<", spec.type(), ">(", formula, ", dither(seed, offset, row_number, ",
                   draw, "))");
  };
  const char* direction = "pull";
  if (spec.momentum() > 0) {
    const TensorRef velocity = step.declare_state(call, "the velocity");
    step.update.input("velocity", velocity)
        .real("momentum", spec.momentum())
        .value("v", "momentum * velocity + pull");
    step.store(velocity, "velocity", stored("v", 1));
    direction = spec.is_nesterov() ? "(pull + momentum * v)" : "v";
  }
  std::optional<TensorRef> generator;
  if (rounds_stochastically(spec)) {
    generator = declare_generator(call);
    step.update.define(stochastic_rounding_source)
        .input("seed", generator->as(Shape()))
        .input("offset", generator->narrowed(0, 1, 1).as(Shape()));
  }
  step.finish(call, stored(message("w - rate * ", direction), 0));
  call.route(spec.parameter().shape().empty() ? empty_route : "reduction", [=](Route& route) {
    step.write(route);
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
  bind_optimizer(arguments, given);
}

SAFEDNN_INLINE HostResults on_host(const SgdSpec& spec, const HostOperands& given) {
  const bool has_velocity = spec.momentum() > 0;
  const HostScalars scalars(given);
  const auto after = reference::step<double>(spec, {given[0], given[has_velocity ? 2 : 0]},
                                             given[1], scalars.rate, scalars.loss_scale);
  return scalars.with_named(
      has_velocity ? HostResults{after.parameter, after.velocity} : only_result(after.parameter),
      spec, given[1]);
}

}  // namespace safednn::detail
