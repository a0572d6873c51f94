#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/grid_sample/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const GridSampleSpec& spec, CallList& calls);

void bind_operands(GridSampleArguments& arguments, const GivenOperands& given);

HostResults on_host(const GridSampleSpec& spec, const HostOperands& given);
HostResults training_on_host(const GridSampleSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned bilinear sampling of images at the points of a grid. The gradients need `training()`.
/// Each is overwritten, or added to as `sd::accumulate(...)`.
template <class T>
class GridSample : public detail::TypedOperation<T, GridSampleSpec> {
 public:
  using Arguments = detail::GridSampleArguments;
  using detail::TypedOperation<T, GridSampleSpec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, Input<T> grid,
                                     const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, grid, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Input<T> grid, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {x, grid, y}, extras);
  }

  void backward_data(Input<T> dy, Input<T> grid, Gradient<T> dx,
                     const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward_data, {dy, grid, dx}, extras);
  }

  void backward_grid(Input<T> x, Input<T> grid, Input<T> dy, Gradient<T> d_grid,
                     const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward_grid, {x, grid, dy, d_grid}, extras);
  }
};

template <class T>
class GridSampleBuilder : public detail::UnaryBuilder<GridSampleBuilder<T>, GridSample<T>> {
  using Arguments = detail::GridSampleArguments;

 public:
  using detail::UnaryBuilder<GridSampleBuilder, GridSample<T>>::UnaryBuilder;

  /// (N, H, W, 2) or (N, D, H, W, 3), with the output's extents. Each point is (x, y) or (x, y, z).
  [[nodiscard]] GridSampleBuilder grid(const Layout& layout) const {
    return this->with(&Arguments::grid, layout);
  }

  /// Needed only if it is not laid out as the grid is.
  [[nodiscard]] GridSampleBuilder grid_gradient(const Layout& layout) const {
    return this->with(&Arguments::grid_gradient, layout);
  }

  /// Zeros by default.
  [[nodiscard]] GridSampleBuilder padding(GridPadding outside) const {
    return this->with(&Arguments::padding, outside);
  }

  /// -1 and 1 are the centres of the corner pixels, as in cuDNN. By default they are the image's
  /// edges, as in PyTorch.
  [[nodiscard]] GridSampleBuilder align_corners(bool on = true) const {
    return this->with(&Arguments::align_corners, on);
  }
};

/// Starts a grid sampling. It needs `input()` and `grid()`.
template <class T = void>
[[nodiscard]] GridSampleBuilder<T> grid_sample(DataType type = data_type_of<T>) {
  return GridSampleBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/grid_sample/calls-inl.hpp"
#endif
