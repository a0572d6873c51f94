#pragma once

#include <vector>

#include "safednn/ops/builder.hpp"
#include "safednn/ops/calls.hpp"
#include "safednn/ops/fold_routes.hpp"
#include "safednn/specs/sgd.hpp"

namespace safednn {
namespace detail {

/// Each element is a row of its own, with up to two results.
inline std::vector<Problem> sgd_calls(const SgdSpec& spec) {
  Calls calls(spec);
  Problem& call = calls.add("step");
  const auto updated = [&](const char* name) {
    return call.operand(
        {name, Access::accumulate, spec.type(), spec.parameter(), spec.alignment(), "parameter"});
  };
  const TensorRef w = updated("the parameter");
  Fold fold(w.shape(), w.shape());
  fold.input("w", w).input("dw", call.input("the gradient", spec.gradient(), "gradient"));
  fold.real("scale", spec.gradient_scale())
      .real("decay", spec.weight_decay())
      .value("g", "scale * dw + decay * w");
  const char* direction = "g";
  if (spec.momentum() > 0) {
    const TensorRef velocity = updated("the velocity");
    fold.input("velocity", velocity)
        .real("momentum", spec.momentum())
        .value("v", "momentum * velocity + g")
        .result(velocity, "v");
    direction = spec.is_nesterov() ? "(g + momentum * v)" : "v";
  }
  spec.learning_rate()
      ? fold.real("rate", *spec.learning_rate())
      : fold.input("rate", call.operand({"learning_rate", Access::read, accumulator_of(spec.type()),
                                         Shape(), 1}));
  add_fold_route(call, fold.result(w, message("w - rate * ", direction)));
  return calls.take();
}

}  // namespace detail

/// A planned step of gradient descent, for one tensor. With the parameters of a whole network as
/// views of one buffer, and their gradients as views of another, one step serves them all.
template <class T>
class Sgd : public detail::TypedOperation<T, SgdSpec> {
 public:
  using Arguments = detail::SgdArguments;
  using detail::TypedOperation<T, SgdSpec>::TypedOperation;
  static constexpr auto calls_of = detail::sgd_calls;

  /// Updates the parameter and the velocity, which starts as zeros, in place.
  void step(Output<T> parameter, Input<T> gradient, Output<T> velocity,
            const Extras<T>& extras = {}) const {
    detail::require(this->spec().momentum() > 0, [] {
      return "sgd.step: there is no momentum, and so no velocity. Leave it out, or build with "
             ".momentum(0.9).";
    });
    this->run(0, {&parameter.get(), &gradient.get(), &velocity.get()}, extras);
  }

  /// Without momentum.
  void step(Output<T> parameter, Input<T> gradient, const Extras<T>& extras = {}) const {
    detail::require(this->spec().momentum() == 0, [] {
      return "sgd.step: momentum needs a velocity. Call step(parameter, gradient, velocity), with "
             "zeros at first.";
    });
    this->run(0, {&parameter.get(), &gradient.get()}, extras);
  }
};

template <class T>
class SgdBuilder : public detail::Builder<SgdBuilder<T>, Sgd<T>> {
  using Arguments = detail::SgdArguments;

 public:
  using detail::Builder<SgdBuilder, Sgd<T>>::Builder;

  [[nodiscard]] SgdBuilder parameter(const Layout& layout) const {
    return this->with(&Arguments::parameter, layout);
  }

  /// Needed only if it is not laid out as the parameter is.
  [[nodiscard]] SgdBuilder gradient(const Layout& layout) const {
    return this->with(&Arguments::gradient, layout);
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
