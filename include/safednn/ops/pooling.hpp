#pragma once

#include <vector>

#include "safednn/descriptors/pooling_descriptor.hpp"
#include "safednn/ops/builder.hpp"
#include "safednn/ops/pooling_routes.hpp"
#include "safednn/specs/pooling.hpp"

namespace safednn {
namespace detail {

inline std::vector<Problem> pooling_calls(const PoolingSpec& spec) {
  Problem forward("forward");
  const auto operand = [&](const char* name, Access access, const Layout& layout,
                           const char* setter) {
    return forward.operand({name, access, spec.type(), layout, spec.alignment(), setter});
  };
  const TensorRef x = operand("x", Access::read, spec.input(), "input");
  const TensorRef y = operand("y", Access::write, spec.output(), "output");
  add_pooling_routes(forward, spec, x, y);
  return {forward};
}

}  // namespace detail

/// A planned pooling. Its calls check their operands, throwing `InvalidArgument` before any
/// launch, and then enqueue on the context's stream.
template <class T>
class Pooling : public detail::TypedOperation<T, PoolingSpec> {
 public:
  using Arguments = detail::PoolingArguments;
  using detail::TypedOperation<T, PoolingSpec>::TypedOperation;
  static constexpr auto calls_of = detail::pooling_calls;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Extras<T> extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(x, y, extras);
    return y;
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<T> y, Extras<T> extras = {}) const {
    this->run(0, {&x.get(), &y.get()}, extras);
  }
};

/// `average` tells the two kinds apart, so that only an average has `count_padding()`.
template <class T, bool average>
class PoolingBuilder : public detail::WindowBuilder<PoolingBuilder<T, average>, Pooling<T>> {
  using Arguments = detail::PoolingArguments;

 public:
  PoolingBuilder()
      : detail::WindowBuilder<PoolingBuilder, Pooling<T>>(detail::changed(
            Arguments(), &Arguments::mode, average ? PoolingMode::average : PoolingMode::max)) {}

  /// One size per spatial axis, which fixes the rank. The stride defaults to it.
  [[nodiscard]] PoolingBuilder window(const Integers& size) const {
    return this->with(&Arguments::window, size);
  }

  /// Keeps a last window that overhangs the padded input, if it starts before the input ends.
  [[nodiscard]] PoolingBuilder ceil_mode(bool on = true) const {
    return this->with(&Arguments::ceil_mode, on);
  }

  /// Divides by the taps in the padded input, not only by those in the input.
  [[nodiscard]] PoolingBuilder count_padding(bool on = true) const {
    static_assert(average, "safednn: only average_pooling has count_padding().");
    return this->with(&Arguments::mode,
                      on ? PoolingMode::average_counting_padding : PoolingMode::average);
  }

  /// For raw cuDNN calls. Needs no GPU. Throws `Unsupported` for what a descriptor cannot express.
  [[nodiscard]] PoolingDescriptor descriptor(
      SourceLocation where = SourceLocation::current()) const {
    return this->template describe<PoolingDescriptor>(where);
  }
};

/// Starts a max pooling in one to three dimensions. It needs `input()` and `window()`.
template <class T>
[[nodiscard]] PoolingBuilder<T, false> max_pooling() {
  return {};
}

/// Starts an average pooling likewise.
template <class T>
[[nodiscard]] PoolingBuilder<T, true> average_pooling() {
  return {};
}

}  // namespace safednn
