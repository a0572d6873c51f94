#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/normalization/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const NormSpec& spec, CallList& calls);

void bind_operands(NormArguments& arguments, const GivenOperands& given);

HostResults on_host(const NormSpec& spec, const HostOperands& given);
HostResults training_on_host(const NormSpec& spec, Call call, const HostOperands& given);

/// The means and the inverse deviations of a `Saved`. An RMS norm saves no means, and gets zeros.
std::pair<AnyView, AnyView> statistics_in(const SavedParts& saved, const NormSpec& spec,
                                          const Allocator& allocator);

}  // namespace detail

/// A planned norm of `T`, whose parameters are `P`. `extras` has `sd::scale`, `sd::bias`,
/// `sd::running_mean` and `sd::running_variance`, as far as the norm has them; for backward, only
/// the scale. A batch norm that measures its input updates the running statistics in place,
/// and takes an `sd::momentum` for that.
template <class T, class P = T>
class Norm : public detail::TypedOperation<T, NormSpec> {
 public:
  using Arguments = detail::NormArguments;
  using detail::TypedOperation<T, NormSpec>::TypedOperation;

  /// Needs `training()`, as `Saved` and `backward` do.
  [[nodiscard]] std::size_t saved_bytes() const {
    this->require_training("saved_bytes");
    return this->bytes_to_save();
  }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<P>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing. `y` may be `x`.
  void forward(Input<T> x, Output<T> y, const Extras<P>& extras = {}) const {
    this->run(detail::Call::forward, {x, y}, extras);
  }

  void forward(Input<T> x, Output<T> y, Saved<Norm>& saved, const Extras<P>& extras = {}) const {
    this->run(detail::Call::forward_saving, {x, y, saved}, extras);
  }

  /// What the forward call that filled `saved` normalised by, in float unless `T` is double: the
  /// means, and `1 / sqrt(variance + epsilon)`. They have the shape `grouped_statistics()`, and
  /// share the memory of `saved`, which they keep alive. An RMS norm's means are new zeros.
  [[nodiscard]] std::pair<AnyView, AnyView> statistics(const Saved<Norm>& saved) const {
    return detail::statistics_in(this->filled_parts(saved), this->spec(), this->allocator());
  }

  /// Each gradient is overwritten, or added to as `sd::accumulate(...)`: the two of the parameters
  /// alike.
  void backward(Input<T> x, const Saved<Norm>& saved, Input<T> dy, Gradient<T> dx,
                ParameterGradient<P> d_scale, ParameterGradient<P> d_bias,
                const Extras<P>& extras = {}) const {
    detail::require(d_scale.is_marked() == d_bias.is_marked(), [&] {
      return detail::message(this->name(),
                             ".backward: only one of the parameters' gradients is accumulated. "
                             "Mark both with sd::accumulate, or neither.");
    });
    run_backward(x, saved, dy, dx, {d_scale, d_bias}, extras);
  }

  /// For a norm with only a scale, or only a bias.
  void backward(Input<T> x, const Saved<Norm>& saved, Input<T> dy, Gradient<T> dx,
                ParameterGradient<P> d_parameter, const Extras<P>& extras = {}) const {
    run_backward(x, saved, dy, dx, {d_parameter}, extras);
  }

  /// For one with neither.
  void backward(Input<T> x, const Saved<Norm>& saved, Input<T> dy, Gradient<T> dx,
                const Extras<P>& extras = {}) const {
    run_backward(x, saved, dy, dx, {}, extras);
  }

 private:
  void run_backward(Input<T> x, const Saved<Norm>& saved, Input<T> dy, Gradient<T> dx,
                    const detail::OperandList<ParameterGradient<P>>& parameters,
                    const Extras<P>& extras) const {
    const std::size_t expected =
        (this->spec().has_scale() ? 1U : 0U) + (this->spec().has_bias() ? 1U : 0U);
    detail::require(parameters.size() == expected, [&] {
      return detail::message(this->name(), ".backward: the norm has ", expected,
                             " parameter(s), but the call has gradients for ", parameters.size(),
                             ". After dx, give the scale's and then the bias's.");
    });
    for (std::size_t i = 0; i < expected; ++i) {
      detail::require_gradient_type(this->name(), "backward", "a parameter's gradient",
                                    parameters[i], this->spec().parameter_gradient_type(),
                                    this->spec().parameter_type());
    }
    this->run(detail::Call::backward, {x, saved, dy, dx, parameters}, extras);
  }
};

/// A 16-bit one has float parameters.
template <class T>
using BatchNorm = Norm<T, Accumulator<T>>;

template <class T, NormKind kind, bool in_float = kind == NormKind::batch>
class NormBuilder
    : public detail::UnaryBuilder<NormBuilder<T, kind, in_float>,
                                  Norm<T, std::conditional_t<in_float, Accumulator<T>, T>>> {
  using Arguments = detail::NormArguments;

 public:
  explicit NormBuilder(DataType type = data_type_of<T>, const Arguments& arguments = {})
      : NormBuilder::UnaryBuilder(type, detail::changed(arguments, &Arguments::kind, kind)) {}

  /// 1e-5 by default.
  [[nodiscard]] NormBuilder epsilon(double value) const {
    return this->with(&Arguments::epsilon, value);
  }

  /// Every norm has a scale, and all but the RMS norm a bias, by default.
  [[nodiscard]] NormBuilder scale(bool on = true) const {
    return this->with(&Arguments::scale, on);
  }
  [[nodiscard]] NormBuilder bias(bool on = true) const { return this->with(&Arguments::bias, on); }

  /// In 16 bits, the scale, the bias and their gradients are float tensors. A batch norm's always
  /// are.
  [[nodiscard]] auto float_parameters() const {
    return NormBuilder<T, kind, true>(
               this->type(), detail::changed(this->arguments(), &Arguments::float_parameters, true))
        .policy(this->chosen_policy());
  }

  /// In 16 bits, the gradients of the scale and the bias are float tensors, which keep what
  /// `sd::accumulate` adds to them. A batch norm's always are.
  [[nodiscard]] NormBuilder float_parameter_gradients(bool on = true) const {
    return this->with(&Arguments::float_parameter_gradients, on);
  }

  /// How many axes are normalised together, and so are those of the parameters: 1 by default.
  [[nodiscard]] NormBuilder last_axes(Integer count) const {
    static_assert(kind >= NormKind::layer,
                  "safednn: only layer_norm and rms_norm have last_axes().");
    return this->with(&Arguments::last_axes, count);
  }

  [[nodiscard]] NormBuilder groups(Integer count) const {
    static_assert(kind == NormKind::group, "safednn: only group_norm has groups().");
    return this->with(&Arguments::groups, count);
  }

  /// The batch's share in the running statistics: 0.1 by default.
  [[nodiscard]] NormBuilder momentum(double value) const {
    return of_batch(&Arguments::momentum, value);
  }

  /// Without them, every call measures its own batch.
  [[nodiscard]] NormBuilder running_statistics(bool on) const {
    return of_batch(&Arguments::running_statistics, on);
  }

  /// For fine-tuning: `training()` then plans gradients, but normalises as inference does.
  [[nodiscard]] NormBuilder frozen(bool on = true) const {
    return of_batch(&Arguments::frozen, on);
  }

 private:
  template <class Value>
  [[nodiscard]] NormBuilder of_batch(Value Arguments::*member, Value value) const {
    static_assert(kind == NormKind::batch, "safednn: only batch_norm has running statistics.");
    return this->with(member, value);
  }
};

/// Starts a batch norm of (N, C, spatial...). It needs `input()`. It normalises by the running
/// statistics, or with `training()` by the batch's, and then updates the running ones.
template <class T = void>
[[nodiscard]] auto batch_norm(DataType type = data_type_of<T>) {
  return NormBuilder<T, NormKind::batch>(type);
}

/// Starts a norm of each channel of each image.
template <class T = void>
[[nodiscard]] auto instance_norm(DataType type = data_type_of<T>) {
  return NormBuilder<T, NormKind::instance>(type);
}

/// Starts a norm of each image's groups of channels. It also needs `groups()`.
template <class T = void>
[[nodiscard]] auto group_norm(DataType type = data_type_of<T>) {
  return NormBuilder<T, NormKind::group>(type);
}

/// Starts a norm along the last axes.
template <class T = void>
[[nodiscard]] auto layer_norm(DataType type = data_type_of<T>) {
  return NormBuilder<T, NormKind::layer>(type);
}

/// The same without subtracting the mean.
template <class T = void>
[[nodiscard]] auto rms_norm(DataType type = data_type_of<T>) {
  return NormBuilder<T, NormKind::rms>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/normalization/calls-inl.hpp"
#endif
