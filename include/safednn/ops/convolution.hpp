#pragma once

#include <optional>
#include <type_traits>

#include "safednn/cuda/marked.hpp"
#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/ops/convolution_calls.hpp"
#include "safednn/ops/window_builder.hpp"
#include "safednn/specs/convolution.hpp"

namespace safednn {

/// A planned convolution, ordinary or transposed. Its calls check their operands, throwing
/// `InvalidArgument` before any launch, and then enqueue on the context's stream. The backward
/// calls need `training()`; each overwrites its result, or adds to `sd::accumulate(result)`.
template <class T>
class Convolution : public detail::TypedOperation<T, ConvolutionSpec> {
  using Calls = detail::ConvolutionCalls;

 public:
  using Arguments = detail::ConvolutionArguments;
  using detail::TypedOperation<T, ConvolutionSpec>::TypedOperation;
  static constexpr auto calls_of = Calls::all;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Input<T> w, const Extras<T>& extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(x, w, y, extras);
    return y;
  }

  /// Allocates nothing. `extras` has `sd::bias(b)` and `sd::residual(z)` if the builder had them.
  /// The residual may be `y` itself.
  void forward(Input<T> x, Input<T> w, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(Calls::forward, {&x.get(), &w.get(), &y.get()}, extras);
  }

  /// With a fused activation, the first step back: from `forward`'s result and its gradient to
  /// the gradient before the activation, which is also the residual's. `dz` may be `dy`. The other
  /// backward calls then take `sd::before_activation(dz)`.
  void backward_activation(Input<T> y, Input<T> dy, Output<T> dz,
                           const Extras<T>& extras = {}) const {
    this->require_training("backward_activation");
    detail::require(!this->spec().activation().is_identity(), [&] {
      return detail::message(this->name(),
                             ".backward_activation: there is no activation. Pass dy to ",
                             "the other backward calls as it is.");
    });
    this->run(Calls::backward_activation, {&y.get(), &dy.get(), &dz.get()}, extras);
  }

  void backward_data(OutputGradient<T> dy, Input<T> w, Gradient<T> dx,
                     const Extras<T>& extras = {}) const {
    check_gradient("backward_data", dy);
    this->run(dx.variant_of(Calls::backward_data), {&dy.get(), &w.get(), &dx.get()}, extras);
  }

  void backward_filter(Input<T> x, OutputGradient<T> dy, Gradient<T> dw,
                       const Extras<T>& extras = {}) const {
    check_gradient("backward_filter", dy);
    this->run(dw.variant_of(Calls::backward_filter), {&x.get(), &dy.get(), &dw.get()}, extras);
  }

  /// `db` is (K).
  void backward_bias(OutputGradient<T> dy, Gradient<T> db, const Extras<T>& extras = {}) const {
    check_gradient("backward_bias", dy);
    this->run(db.variant_of(Calls::backward_bias), {&dy.get(), &db.get()}, extras);
  }

 private:
  /// The gradient of an activated output has the right shape, and would give wrong values.
  void check_gradient(const char* call, const OutputGradient<T>& dy) const {
    this->require_training(call);
    const Activation& activation = this->spec().activation();
    detail::require(activation.is_identity() || dy.is_marked(), [&] {
      return detail::message(this->name(), '.', call, ": dy has to go back through the fused ",
                             activation, " first. Call backward_activation(y, dy, dz), then pass ",
                             "sd::before_activation(dz).");
    });
  }
};

/// `transposed` tells the two kinds apart, so that only one has `output_padding()`.
template <class T, bool transposed = false>
class ConvolutionBuilder
    : public detail::WindowBuilder<ConvolutionBuilder<T, transposed>, Convolution<T>> {
  using Arguments = detail::ConvolutionArguments;

 public:
  ConvolutionBuilder() : ConvolutionBuilder(data_type_of<T>) {}
  explicit ConvolutionBuilder(DataType type)
      : detail::WindowBuilder<ConvolutionBuilder, Convolution<T>>(
            type, detail::changed(Arguments(), &Arguments::transposed, transposed)) {}

  /// (K, C / groups, spatial...), or (C, K / groups, spatial...) if transposed.
  [[nodiscard]] ConvolutionBuilder filter(const Layout& layout) const {
    return this->with(&Arguments::filter, layout);
  }
  template <class U>
  [[nodiscard]] ConvolutionBuilder filter(const FilterDescriptor<U>& descriptor) const {
    return filter(this->layout_of(descriptor));
  }

  /// Needed only if it is not laid out as the filter is.
  [[nodiscard]] ConvolutionBuilder filter_gradient(const Layout& layout) const {
    return this->with(&Arguments::filter_gradient, layout);
  }

  [[nodiscard]] ConvolutionBuilder groups(Integer count) const {
    return this->with(&Arguments::groups, count);
  }

  /// True convolution. The default is cross-correlation, as in every framework.
  [[nodiscard]] ConvolutionBuilder flip_filter(bool on = true) const {
    return this->with(&Arguments::flip_filter, on);
  }

  /// Lengthens the output at its end, to choose among the sizes that a stride maps to the input's.
  [[nodiscard]] ConvolutionBuilder output_padding(const PerAxis& elements) const {
    static_assert(transposed, "safednn: only transposed_convolution has output_padding().");
    return this->with(&Arguments::output_padding, elements);
  }

  /// Each forward call adds an `sd::bias(b)` of shape (K).
  [[nodiscard]] ConvolutionBuilder bias(bool on = true) const {
    return this->with(&Arguments::bias, on);
  }

  /// Each forward call adds an `sd::residual(z)`, laid out as the output.
  [[nodiscard]] ConvolutionBuilder residual(bool on = true) const {
    return this->with(&Arguments::residual, on).with(&Arguments::residual_layout, std::nullopt);
  }
  /// The same, in a layout of its own.
  [[nodiscard]] ConvolutionBuilder residual(const Layout& layout) const {
    return residual().with(&Arguments::residual_layout, layout);
  }

  /// Applied last.
  [[nodiscard]] ConvolutionBuilder activation(const Activation& function) const {
    return this->with(&Arguments::activation, function);
  }

  /// For raw cuDNN calls. Needs no GPU. Throws `Unsupported` for what a descriptor cannot express.
  [[nodiscard]] ConvolutionDescriptor<T> descriptor(
      SourceLocation where = SourceLocation::current()) const {
    static_assert(!std::is_void_v<T>,
                  "safednn: a ConvolutionDescriptor is typed. Use sd::convolution<T>(), inside "
                  "sd::with_float_type().");
    return this->template describe<ConvolutionDescriptor<T>>(where);
  }
};

/// Starts a convolution in one to three dimensions. It needs `input()` and `filter()`.
template <class T>
[[nodiscard]] ConvolutionBuilder<T> convolution() {
  return {};
}

/// Starts the transpose of a convolution, which a stride makes larger. Its padding crops.
template <class T>
[[nodiscard]] ConvolutionBuilder<T, true> transposed_convolution() {
  return {};
}

/// With the element type chosen at run time, and checked at each call.
using AnyConvolution = Convolution<void>;

[[nodiscard]] inline auto convolution(DataType type) { return ConvolutionBuilder<void>(type); }
[[nodiscard]] inline auto transposed_convolution(DataType type) {
  return ConvolutionBuilder<void, true>(type);
}

}  // namespace safednn
