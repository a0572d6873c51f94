#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/optimizer_builder.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/sgd/spec.hpp"

namespace safednn {
namespace detail {

/// Rounding to the nearest 16-bit value would drop every step under half its spacing.
inline bool rounds_stochastically(const SgdSpec& spec) noexcept {
  return is_16_bit_float(spec.type());
}

void describe_calls(const SgdSpec& spec, CallList& calls);

void bind_operands(SgdArguments& arguments, const GivenOperands& given);

HostResults on_host(const SgdSpec& spec, const HostOperands& given);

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

  Sgd(const Context& gpu, const SgdSpec& spec, const detail::BuildRequest& request,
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
    run_step(parameter, gradient, &velocity.get(), extras);
  }

  /// Without momentum.
  void step(Output<T> parameter, GradientInput gradient, const Extras<T>& extras = {}) const {
    detail::require(this->spec().momentum() == 0, [] {
      return "sgd.step: momentum needs a velocity. Call step(parameter, gradient, velocity), with "
             "zeros at first.";
    });
    run_step(parameter, gradient, nullptr, extras);
  }

 private:
  void run_step(Output<T> parameter, GradientInput gradient, const AnyView* velocity,
                const Extras<T>& extras) const {
    const SgdSpec& spec = this->spec();
    detail::require_gradient_type("sgd", "step", "the gradient", gradient.get(),
                                  spec.parameter_gradient_type(), spec.type());
    this->run(detail::Call::step,
              {parameter, gradient, detail::Operands::if_any(velocity), this->held_generator()},
              extras);
  }
};

template <class T>
class SgdBuilder : public detail::RandomBuilder<SgdBuilder<T>, Sgd<T>,
                                                detail::OptimizerBuilder<SgdBuilder<T>, Sgd<T>>> {
  using Arguments = detail::SgdArguments;

 public:
  using detail::RandomBuilder<SgdBuilder, Sgd<T>,
                              detail::OptimizerBuilder<SgdBuilder, Sgd<T>>>::RandomBuilder;

  /// The gradient of a 16-bit parameter is a float tensor, as from a layer with this setter.
  [[nodiscard]] SgdBuilder float_parameter_gradients(bool on = true) const {
    return this->with(&Arguments::float_parameter_gradients, on);
  }

  [[nodiscard]] SgdBuilder momentum(double value) const {
    return this->with(&Arguments::momentum, value);
  }
  [[nodiscard]] SgdBuilder nesterov(bool on = true) const {
    return this->with(&Arguments::nesterov, on);
  }
};

/// Starts a step of gradient descent. It needs `parameter()` and `learning_rate()`.
template <class T = void>
[[nodiscard]] SgdBuilder<T> sgd(DataType type = data_type_of<T>) {
  return SgdBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/sgd/calls-inl.hpp"
#endif
