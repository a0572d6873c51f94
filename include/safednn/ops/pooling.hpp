#pragma once

#include "safednn/descriptors/pooling_descriptor.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/window_builder.hpp"
#include "safednn/ops/pooling/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const PoolingSpec& spec, CallList& calls);

HostResults on_host(const PoolingSpec& spec, const HostOperands& given);
HostResults training_on_host(const PoolingSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned pooling. Its calls check their operands, throwing `InvalidArgument` before any
/// launch, and then enqueue on the context's stream.
template <class T>
class Pooling : public detail::UnaryOperation<T, PoolingSpec> {
 public:
  using Arguments = detail::PoolingArguments;
  using detail::UnaryOperation<T, PoolingSpec>::UnaryOperation;

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`. A maximum's gradient
  /// goes to the first largest element of its window. An average does not look at `x`.
  void backward(Input<T> x, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    if (this->spec().mode() != PoolingMode::max) return backward(dy, dx, extras);
    this->run(detail::Call::backward, {x, dy, dx}, extras);
  }

  /// For an average, whose input need not be kept.
  void backward(Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    detail::require(this->spec().mode() != PoolingMode::max, [] {
      return "max_pooling.backward: a maximum's gradient depends on the input. Call backward(x, "
             "dy, dx).";
    });
    this->run(detail::Call::backward, {dy, dx}, extras);
  }
};

/// `average` tells the two kinds apart, so that only an average has `count_padding()`.
template <class T, bool average>
class PoolingBuilder : public detail::WindowBuilder<PoolingBuilder<T, average>, Pooling<T>> {
  using Arguments = detail::PoolingArguments;

 public:
  PoolingBuilder() : PoolingBuilder(data_type_of<T>) {}
  explicit PoolingBuilder(DataType type)
      : detail::WindowBuilder<PoolingBuilder, Pooling<T>>(
            type, detail::changed(Arguments(), &Arguments::mode,
                                  average ? PoolingMode::average : PoolingMode::max)) {}

  /// One size per spatial axis, which fixes the rank. The stride defaults to it.
  [[nodiscard]] PoolingBuilder window(const Integers& size) const {
    return this->with(&Arguments::window, size);
  }

  /// Instead of `window()`: one window over the whole image. The output keeps the rank.
  [[nodiscard]] PoolingBuilder global(bool on = true) const {
    return this->with(&Arguments::global, on);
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

/// Starts a max pooling in one to three dimensions. It needs `input()` and `window()` or
/// `global()`.
template <class T = void>
[[nodiscard]] PoolingBuilder<T, false> max_pooling(DataType type = data_type_of<T>) {
  return PoolingBuilder<T, false>(type);
}

/// Starts an average pooling likewise.
template <class T = void>
[[nodiscard]] PoolingBuilder<T, true> average_pooling(DataType type = data_type_of<T>) {
  return PoolingBuilder<T, true>(type);
}

/// With the element type chosen at run time, and checked at each call.
using AnyPooling = Pooling<void>;

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/pooling/calls-inl.hpp"
#endif
