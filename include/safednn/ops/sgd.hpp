#pragma once

#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/sgd/kernels.hpp"
#include "safednn/ops/sgd/spec.hpp"

namespace safednn {
namespace detail {

/// Rounding to the nearest 16-bit value would drop every step under half its spacing.
inline bool rounds_stochastically(const SgdSpec& spec) noexcept {
  return size_of(spec.type()) == 2;
}

/// Each element is a row of its own, with up to two results.
inline std::vector<CallDefinition> sgd_calls(const SgdSpec& spec) {
  CallList calls(spec);
  CallDefinition& call = calls.add("step");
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
  return calls.take();
}

}  // namespace detail

/// A planned step of gradient descent, for one tensor. With the parameters of a whole network as
/// views of one buffer, and their gradients as views of another, one step serves them all.
///
/// A 16-bit parameter and its velocity are rounded stochastically, so that small steps add up.
template <class T>
class Sgd : public detail::RandomOperation<T, SgdSpec> {
  using GradientInput = Input<detail::ParameterGradientElement<T>>;

 public:
  using Arguments = detail::WithGenerator<detail::SgdArguments>;
  static constexpr auto calls_of = detail::sgd_calls;

  Sgd(const Context& gpu, const SgdSpec& spec, const detail::Request& request,
      const Arguments& arguments = {})
      : detail::RandomOperation<T, SgdSpec>(
            gpu, spec, request, arguments.generator_on(gpu, detail::rounds_stochastically(spec))) {}

  /// Updates the parameter and the velocity, which starts as zeros, in place.
  void step(Output<T> parameter, GradientInput gradient, Output<T> velocity,
            const Extras<T>& extras = {}) const {
    detail::require(this->spec().momentum() > 0, [] {
      return "sgd.step: there is no momentum, and so no velocity. Leave it out, or build with "
             ".momentum(0.9).";
    });
    run_step(gradient, {&parameter.get(), &gradient.get(), &velocity.get()}, extras);
  }

  /// Without momentum.
  void step(Output<T> parameter, GradientInput gradient, const Extras<T>& extras = {}) const {
    detail::require(this->spec().momentum() == 0, [] {
      return "sgd.step: momentum needs a velocity. Call step(parameter, gradient, velocity), with "
             "zeros at first.";
    });
    run_step(gradient, {&parameter.get(), &gradient.get()}, extras);
  }

 private:
  void run_step(GradientInput gradient, const detail::Positional& operands,
                const Extras<T>& extras) const {
    const SgdSpec& spec = this->spec();
    detail::require_gradient_type("sgd", "step", "the gradient", gradient.get(),
                                  spec.parameter_gradient_type(), spec.type());
    this->run(0, this->with_generator(operands), extras);
  }
};

template <class T>
class SgdBuilder : public detail::RandomBuilder<SgdBuilder<T>, Sgd<T>> {
  using Arguments = detail::SgdArguments;

 public:
  using detail::RandomBuilder<SgdBuilder, Sgd<T>>::RandomBuilder;

  [[nodiscard]] SgdBuilder parameter(const Layout& layout) const {
    return this->with(&Arguments::parameter, layout);
  }

  /// Needed only if it is not laid out as the parameter is.
  [[nodiscard]] SgdBuilder gradient(const Layout& layout) const {
    return this->with(&Arguments::gradient, layout);
  }

  /// The gradient of a 16-bit parameter is a float tensor, as from a layer with this setter.
  [[nodiscard]] SgdBuilder float_parameter_gradients(bool on = true) const {
    return this->with(&Arguments::float_parameter_gradients, on);
  }

  [[nodiscard]] SgdBuilder learning_rate(double rate) const {
    return this->with(&Arguments::learning_rate, rate).with(&Arguments::scheduled, false);
  }

  /// Each call takes `sd::learning_rate(scalar)` from the device, so that a graph's replays can
  /// follow a schedule. It is a float unless the parameter is double.
  [[nodiscard]] SgdBuilder learning_rate() const { return this->with(&Arguments::scheduled, true); }

  [[nodiscard]] SgdBuilder momentum(double value) const {
    return this->with(&Arguments::momentum, value);
  }
  [[nodiscard]] SgdBuilder nesterov(bool on = true) const {
    return this->with(&Arguments::nesterov, on);
  }
  [[nodiscard]] SgdBuilder weight_decay(double value) const {
    return this->with(&Arguments::weight_decay, value);
  }

  /// Multiplies the gradient first, as to undo a loss's scale or to average a sum over processes.
  [[nodiscard]] SgdBuilder gradient_scale(double factor) const {
    return this->with(&Arguments::gradient_scale, factor);
  }
};

/// Starts a step of gradient descent. It needs `parameter()` and `learning_rate()`.
template <class T = void>
[[nodiscard]] SgdBuilder<T> sgd(DataType type = data_type_of<T>) {
  return SgdBuilder<T>(type);
}

}  // namespace safednn
