#pragma once

#include <cstdint>
#include <optional>

#include "safednn/ops/adamw.hpp"
#include "safednn/ops/adamw/reference.hpp"
#include "safednn/ops/common/optimizer_calls.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const AdamWSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::step, spec);
  OptimizerStep step(call, spec);
  const TensorRef mean = step.declare_state(call, "the mean");
  const TensorRef square = step.declare_state(call, "the mean square");
  const TensorRef steps =
      call.operand({"the steps", Access::accumulate, DataType::int64, Shape(), 1}).as(step.one());

  // The averages start at zero, and so are too small by a factor that tends to 1.
  step.survey.input("steps", steps)
      .real("beta1", spec.first_beta())
      .real("beta2", spec.second_beta());
  step.survey.result(steps, "steps + (skips == 0)");
  step.hand_on("mean_factor", "1 / (1 - pow(a.beta1, double(steps + 1)))");
  step.hand_on("root_factor", "rsqrt(1 - pow(a.beta2, double(steps + 1)))");

  step.update.input("mean", mean)
      .input("square", square)
      .real("share1", 1 - spec.first_beta())
      .real("beta2", spec.second_beta())
      .real("share2", 1 - spec.second_beta())
      .real("epsilon", spec.epsilon())
      .value("m", "mean + share1 * (g - mean)")
      .value("v", "beta2 * square + share2 * g * g");
  step.store(mean, "mean", "m");
  step.store(square, "square", "v");
  step.finish(call, "w - rate * (decay * w + m * mean_factor / (sqrt(v) * root_factor + epsilon))");
  call.route(spec.parameter().shape().empty() ? empty_route : "reduction",
             [=](Route& route) { step.write(route); });
}

SAFEDNN_INLINE void bind_operands(AdamWArguments& arguments, const GivenOperands& given) {
  std::optional<Layout> mean, square, steps;
  given.take({&arguments.parameter, &arguments.gradient, &mean, &square, &steps},
             "the parameter, its gradient, its two averages and the steps");
  bind_optimizer(arguments, given);
}

SAFEDNN_INLINE HostResults on_host(const AdamWSpec& spec, const HostOperands& given) {
  const HostScalars scalars(given);
  const auto steps = static_cast<std::int64_t>(given[4].values()[0]);
  const auto after = reference::step<double>(spec, {given[0], given[2], given[3], steps}, given[1],
                                             scalars.rate, scalars.loss_scale);
  return scalars.with_named({after.parameter,
                             after.mean,
                             after.mean_square,
                             {Shape(), {static_cast<double>(after.steps)}}},
                            spec, given[1]);
}

}  // namespace safednn::detail
