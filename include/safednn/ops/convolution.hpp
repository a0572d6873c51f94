#pragma once

#include <vector>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/ops/builder.hpp"
#include "safednn/ops/convolution_routes.hpp"
#include "safednn/specs/convolution.hpp"

namespace safednn {
namespace detail {

inline std::vector<Problem> convolution_calls(const ConvolutionSpec& spec) {
  Problem forward("forward");
  const auto operand = [&](const char* name, Access access, const Layout& layout,
                           const char* setter) {
    return forward.operand({name, access, spec.type(), layout, spec.alignment(), setter});
  };
  const TensorRef x = operand("x", Access::read, spec.input(), "input");
  const TensorRef w = operand("w", Access::read, spec.filter(), "filter");
  const TensorRef y = operand("y", Access::write, spec.output(), "output");
  add_convolution_routes(
      forward, {Pass::forward, {spec.window(), spec.groups(), spec.flips_filter()}, x, w, y});
  return {forward};
}

}  // namespace detail

/// A planned convolution. Its calls check their operands, throwing `InvalidArgument` before any
/// launch, and then enqueue on the context's stream.
template <class T>
class Convolution : public detail::TypedOperation<T, ConvolutionSpec> {
 public:
  using Arguments = detail::ConvolutionArguments;
  using detail::TypedOperation<T, ConvolutionSpec>::TypedOperation;
  static constexpr auto calls_of = detail::convolution_calls;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Input<T> w, Extras<T> extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(x, w, y, extras);
    return y;
  }

  /// Allocates nothing.
  void forward(Input<T> x, Input<T> w, Output<T> y, Extras<T> extras = {}) const {
    this->run(0, {&x.get(), &w.get(), &y.get()}, extras);
  }
};

template <class T>
class ConvolutionBuilder : public detail::WindowBuilder<ConvolutionBuilder<T>, Convolution<T>> {
  using Arguments = detail::ConvolutionArguments;

 public:
  /// (K, C / groups, spatial...).
  [[nodiscard]] ConvolutionBuilder filter(const Layout& layout) const {
    return this->with(&Arguments::filter, layout);
  }
  template <class U>
  [[nodiscard]] ConvolutionBuilder filter(const FilterDescriptor<U>& descriptor) const {
    return filter(this->layout_of(descriptor));
  }

  [[nodiscard]] ConvolutionBuilder groups(Integer count) const {
    return this->with(&Arguments::groups, count);
  }

  /// True convolution. The default is cross-correlation, as in every framework.
  [[nodiscard]] ConvolutionBuilder flip_filter(bool on = true) const {
    return this->with(&Arguments::flip_filter, on);
  }

  /// For raw cuDNN calls. Needs no GPU. Throws `Unsupported` for what a descriptor cannot express.
  [[nodiscard]] ConvolutionDescriptor<T> descriptor(
      SourceLocation where = SourceLocation::current()) const {
    return this->template describe<ConvolutionDescriptor<T>>(where);
  }
};

/// Starts a convolution in one to three dimensions. It needs `input()` and `filter()`.
template <class T>
[[nodiscard]] ConvolutionBuilder<T> convolution() {
  return ConvolutionBuilder<T>();
}

}  // namespace safednn
