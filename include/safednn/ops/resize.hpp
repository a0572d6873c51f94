#pragma once

#include <vector>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/resampling_operation.hpp"
#include "safednn/ops/resize/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ResizeSpec& spec, CallList& calls);

HostResults on_host(const ResizeSpec& spec, const HostOperands& given);
HostResults training_on_host(const ResizeSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned resizing.
template <class T>
class Resize : public detail::ResamplingOperation<T, ResizeSpec> {
 public:
  using Arguments = detail::ResizeArguments;
  using detail::ResamplingOperation<T, ResizeSpec>::ResamplingOperation;
};

template <class T>
class ResizeBuilder : public detail::UnaryBuilder<ResizeBuilder<T>, Resize<T>> {
  using Arguments = detail::ResizeArguments;

 public:
  using detail::UnaryBuilder<ResizeBuilder, Resize<T>>::UnaryBuilder;

  /// The new extents of the last axes.
  [[nodiscard]] ResizeBuilder size(const Integers& extents) const {
    return this->with(&Arguments::size, extents);
  }

  /// For each of the last axes, the outputs to an input. Coordinates use this factor itself.
  /// Without `size()`, an extent becomes `floor(extent * factor)`.
  [[nodiscard]] ResizeBuilder scale(const std::vector<double>& factors) const {
    return this->with(&Arguments::scale, factors);
  }

  /// `Interpolation::nearest` by default.
  [[nodiscard]] ResizeBuilder interpolation(Interpolation which) const {
    return this->with(&Arguments::interpolation, which);
  }

  /// By default as in PyTorch: `asymmetric` for the nearest pixel, and otherwise `half_pixel`.
  [[nodiscard]] ResizeBuilder coordinates(Coordinates which) const {
    return this->with(&Arguments::coordinates, which);
  }

  /// Which pixel is the nearest: `Rounding::floor` by default. The other interpolations ignore it.
  [[nodiscard]] ResizeBuilder rounding(Rounding which) const {
    return this->with(&Arguments::rounding, which);
  }

  /// The slope of the cubic filter at a distance of 1: -0.75 by default.
  [[nodiscard]] ResizeBuilder cubic_coefficient(double value) const {
    return this->with(&Arguments::cubic_coefficient, value);
  }

  /// Leaves out the taps beyond the edge, and scales the other weights to a sum of 1. By default
  /// those taps repeat the edge.
  [[nodiscard]] ResizeBuilder exclude_outside(bool on = true) const {
    return this->with(&Arguments::exclude_outside, on);
  }

  /// Widens a linear or cubic filter by the factor by which an axis shrinks.
  [[nodiscard]] ResizeBuilder antialias(bool on = true) const {
    return this->with(&Arguments::antialias, on);
  }
};

/// Starts a resizing. It needs `input()`, and `size()` or `scale()`. The nearest pixel can have any
/// element type.
template <class T = void>
[[nodiscard]] ResizeBuilder<T> resize(DataType type = data_type_of<T>) {
  return ResizeBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/resize/calls-inl.hpp"
#endif
