#pragma once

#include "safednn/ops/affine_grid/spec.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"

namespace safednn {
namespace detail {

void describe_calls(const AffineGridSpec& spec, CallList& calls);

HostResults on_host(const AffineGridSpec& spec, const HostOperands& given);
HostResults training_on_host(const AffineGridSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned first half of a spatial transformer: from matrices to a grid for `GridSample`.
template <class T>
class AffineGrid : public detail::UnaryOperation<T, AffineGridSpec> {
 public:
  using Arguments = detail::AffineGridArguments;
  using detail::UnaryOperation<T, AffineGridSpec>::UnaryOperation;

  /// Needs `training()`. Overwrites `d_theta`, or adds to `sd::accumulate(d_theta)`.
  void backward(Input<T> d_grid, Gradient<T> d_theta, const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward, {d_grid, d_theta}, extras);
  }
};

template <class T>
class AffineGridBuilder : public detail::UnaryBuilder<AffineGridBuilder<T>, AffineGrid<T>> {
  using Arguments = detail::AffineGridArguments;

 public:
  using detail::UnaryBuilder<AffineGridBuilder, AffineGrid<T>>::UnaryBuilder;

  /// Of the image that the grid will make: `{H, W}` or `{D, H, W}`.
  [[nodiscard]] AffineGridBuilder size(const Integers& extents) const {
    return this->with(&Arguments::size, extents);
  }

  /// -1 and 1 are the centres of the corner pixels, as in cuDNN. By default they are the image's
  /// edges, as in PyTorch. Give the sampler the same.
  [[nodiscard]] AffineGridBuilder align_corners(bool on = true) const {
    return this->with(&Arguments::align_corners, on);
  }
};

/// Starts an affine grid. It needs `input()`, which is (N, 2, 3) or (N, 3, 4), and `size()`.
template <class T = void>
[[nodiscard]] AffineGridBuilder<T> affine_grid(DataType type = data_type_of<T>) {
  return AffineGridBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/affine_grid/calls-inl.hpp"
#endif
