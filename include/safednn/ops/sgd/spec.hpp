#pragma once

#include <optional>
#include <ostream>

#include "safednn/core/overlap.hpp"
#include "safednn/ops/dropout/spec.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct SgdArguments : ResultArguments, RandomArguments {
  std::optional<Layout> parameter;
  std::optional<Layout> gradient;
  std::optional<double> learning_rate;
  bool scheduled = false;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
  double gradient_scale = 1;

  [[nodiscard]] static const char* name() noexcept { return "sgd"; }
};

}  // namespace detail

/// A validated step of PyTorch's SGD. With `g = gradient_scale * gradient + weight_decay * w`, the
/// velocity becomes `momentum * velocity + g`, and `w` moves against it by the learning rate; or
/// with Nesterov's rule, against `g + momentum * velocity`. Made by `sgd<T>()...spec()`.
class SgdSpec : public detail::ResultSpec {
 public:
  SgdSpec(DataType type, const detail::SgdArguments& arguments)
      : ResultSpec(type, arguments),
        gradient_(detail::layout_or("gradient", arguments.gradient,
                                    detail::given(arguments.parameter, "parameter"))),
        momentum_(detail::within("momentum", arguments.momentum, 0, 1)),
        weight_decay_(detail::within("weight_decay", arguments.weight_decay, 0)),
        gradient_scale_(detail::within("gradient_scale", arguments.gradient_scale, 0)),
        nesterov_(arguments.nesterov) {
    if (!arguments.scheduled)
      learning_rate_ = detail::within("learning_rate",
                                      detail::given(arguments.learning_rate, "learning_rate"), 0);
    detail::require(!nesterov_ || momentum_ > 0, [] {
      return "nesterov() needs a momentum. Call .momentum(0.9), or leave it out.";
    });
    detail::require_writable("parameter", *arguments.parameter);
    place_output(arguments, *arguments.parameter);
  }

  /// Also the layout of the velocity.
  [[nodiscard]] const Layout& parameter() const noexcept { return output(); }
  [[nodiscard]] const Layout& gradient() const noexcept { return gradient_; }

  /// None if each call brings its own.
  [[nodiscard]] const std::optional<double>& learning_rate() const noexcept {
    return learning_rate_;
  }
  [[nodiscard]] double momentum() const noexcept { return momentum_; }
  [[nodiscard]] double weight_decay() const noexcept { return weight_decay_; }
  [[nodiscard]] double gradient_scale() const noexcept { return gradient_scale_; }
  [[nodiscard]] bool is_nesterov() const noexcept { return nesterov_; }

  friend std::ostream& operator<<(std::ostream& out, const SgdSpec& spec) {
    out << "sgd<" << spec.type() << ">: parameter " << spec.parameter() << ", gradient "
        << spec.gradient_ << spec.describe_type("gradient", spec.parameter_gradient_type())
        << " times " << spec.gradient_scale_;
    if (spec.learning_rate_) out << ", learning rate " << *spec.learning_rate_;
    return out << ", momentum " << spec.momentum_ << (spec.nesterov_ ? " (Nesterov)" : "")
               << ", weight decay " << spec.weight_decay_;
  }

 private:
  Layout gradient_;
  std::optional<double> learning_rate_;
  double momentum_, weight_decay_, gradient_scale_;
  bool nesterov_;
};

}  // namespace safednn
