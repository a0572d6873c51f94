#pragma once

// Convolution by its definition: slow, but it takes any strides and any size, needs no workspace,
// and is deterministic.

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/kernels/window.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn::detail {

/// One pass of a convolution, on tensors that a route has placed.
struct ConvolutionPass {
  Pass pass;
  ConvolutionGeometry geometry;
  TensorRef x;
  TensorRef w;
  TensorRef y;
  Epilogue epilogue{};

  /// The two tensors that are read, in the order x, w, y.
  [[nodiscard]] std::array<const TensorRef*, 2> sources() const noexcept {
    return {pass == Pass::backward_data ? &w : &x, pass == Pass::forward ? &w : &y};
  }

  [[nodiscard]] const TensorRef& result() const noexcept {
    if (pass == Pass::forward) return y;
    return pass == Pass::backward_data ? x : w;
  }

  /// That of the sources. The result's may be wider.
  [[nodiscard]] DataType type() const noexcept { return sources()[0]->type; }

  /// The products in each sum of the forward pass.
  [[nodiscard]] std::int64_t terms() const { return w.layout.element_count() / w.shape()[0]; }

  /// That it reads and writes, each once.
  [[nodiscard]] double bytes() const {
    double total = distinct_bytes(x) + distinct_bytes(w) + distinct_bytes(y);
    for (const TensorRef& input : epilogue.inputs(result())) total += distinct_bytes(input);
    return total;
  }

  /// Without the epilogue.
  [[nodiscard]] ConvolutionPass alone() const { return {pass, geometry, x, w, y}; }

  [[nodiscard]] ConvolutionPass followed_by(const Sequel& sequel) const {
    return {pass, geometry, x, w, y, epilogue.followed_by(sequel)};
  }

  /// The same pass on other tensors.
  [[nodiscard]] ConvolutionPass on(const TensorRef& first, const TensorRef& second,
                                   const TensorRef& result) const {
    if (pass == Pass::forward) return {pass, geometry, first, second, result, epilogue};
    if (pass == Pass::backward_data) return {pass, geometry, result, first, second, epilogue};
    return {pass, geometry, first, result, second, epilogue};
  }
};

/// Whether each output pixel is a product of the filter with the input pixel in the same place.
inline bool is_pointwise(const ConvolutionGeometry& geometry) {
  for (const WindowAxis& axis : geometry.window) {
    if (axis.size != 1 || axis.before != 0 || axis.input != axis.output ||
        (axis.stride != 1 && axis.output > 1))
      return false;
  }
  return geometry.groups == 1;
}

inline constexpr const char* direct_convolution_source = R"cuda(
  Real weight(const Arguments& a, index filter, index channel, index tap) {
    if (FLIPPED) tap = TAPS - 1 - tap;
    Place place;
    place.at[0] = filter;
    place.at[1] = channel;
    place.at[2] = tap / (SIZE[1] * SIZE[2]);
    place.at[3] = tap / SIZE[2] % SIZE[1];
    place.at[4] = tap % SIZE[2];
    return widen(a.w[place.offset(a.w_stride)]);
  }

  // The passes are templates, since only the one that runs need store a T.
  template <class A>
  void forward(const A& a, Place output) {
    const index filter = output.at[C];
    const index channels = a.group_channels;
    const index first = filter / index(a.group_filters) * channels;
    Sum<true> sum;
    for (index channel = 0; channel < channels; ++channel) {
      for_each_tap(a, output, [&](index tap, Place input) {
        input.at[C] = first + channel;
        sum += widen(a.x[input.offset(a.x_stride)]) * weight(a, filter, channel, tap);
      });
    }
    a.y[output.offset(a.y_stride)] = finished(a, output, sum.value);
  }

  template <class A>
  void backward_data(const A& a, Place input) {
    const index channel = input.at[C] % index(a.group_channels);
    const index first = input.at[C] / index(a.group_channels) * index(a.group_filters);
    Sum<true> sum;
    for (index filter = first; filter < first + index(a.group_filters); ++filter) {
      for_each_window(a, input, [&](index tap, Place output) {
        output.at[C] = filter;
        sum += widen(a.y[output.offset(a.y_stride)]) * weight(a, filter, channel, tap);
      });
    }
    a.x[input.offset(a.x_stride)] = finished(a, input, sum.value);
  }

  // A whole block sums the batch and the positions for one weight, or else one part of them.
  template <class A>
  void backward_filter(const A& a, Place weight) {
    Sum<true> sum;
    for (index i = blockIdx.y * THREADS + threadIdx.x; i < index(a.terms); i += gridDim.y * THREADS) {
      Place output(i, a.term_extent);
      output.at[C] = weight.at[0];
      Place input = output;
      input.at[C] = weight.at[0] / index(a.group_filters) * index(a.group_channels) + weight.at[1];
      bool inside = true;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        const index stored = weight.at[SPATIAL + axis];
        const index tap = FLIPPED ? SIZE[axis] - 1 - stored : stored;
        index& at = input.at[SPATIAL + axis];
        at = at * STRIDE[axis] - index(a.before[axis]) + tap * DILATION[axis];
        inside = inside && at >= 0 && at < index(a.inputs[axis]);
      }
      if (inside) sum += widen(a.x[input.offset(a.x_stride)]) * widen(a.y[output.offset(a.y_stride)]);
    }
    __shared__ Real sums[THREADS];
    sums[threadIdx.x] = sum.value;
    for (int rest = THREADS / 2; rest > 0; rest /= 2) {
      __syncthreads();
      if (threadIdx.x < rest) sums[threadIdx.x] += sums[threadIdx.x + rest];
    }
    if (threadIdx.x == 0) a.w[weight.offset(a.w_stride) + blockIdx.y] = finished(a, weight, sums[0]);
  }
)cuda";

inline constexpr const char* every_place_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = BLOCK_PER_PLACE ? blockIdx.x : index(blockIdx.x) * THREADS + threadIdx.x;
    if (i < index(a.count)) PASS(a, place_of(a, i));
  }
)cuda";

inline constexpr const char* nan_pixels_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
#ifdef ALARM
    if (*a.alarm != ALARM) return;
#endif
    Place place = place_of(a, i);
    const Real first = widen(a.result[place.offset(a.result_stride)]);
    if (first == first) return;
#pragma unroll 1
    for (; place.at[C] < index(a.channels); ++place.at[C]) PASS(a, place);
  }
)cuda";

/// A kernel over `places`, whose `body` has the function `PASS` for one element of the result.
inline KernelCall convolution_kernel(const char* name, const char* body,
                                     const ConvolutionPass& problem, const Layout& places) {
  const TensorRef& result = problem.result();
  KernelCall call = window_kernel(name, std::string(direct_convolution_source) + body,
                                  problem.geometry.window, result.type, places, 1);
  add_image(call, "x", problem.x);
  add_image(call, "w", problem.w);
  add_image(call, "y", problem.y);
  call.define(message("#define PASS ", pass_name(problem.pass)));
  call.constant("FLIPPED", problem.geometry.flips_filter ? 1 : 0);
  define_finish(call, problem.epilogue, result);
  call.index_argument("group_channels", problem.w.shape()[1]);
  call.index_argument("group_filters", problem.w.shape()[0] / problem.geometry.groups);
  const Shape terms = lifted(problem.y.layout, max_spatial_rank).shape().with(1, 1);
  call.index_argument("terms", terms.element_count());
  call.divisors("term_extent", terms.extents());
  return call;
}

/// A filter gradient in several `parts` stores the sums of each one element further on.
inline KernelCall direct_convolution_kernel(const ConvolutionPass& problem,
                                            std::int64_t parts = 1) {
  const Layout& places = problem.result().layout;
  KernelCall call = convolution_kernel("direct_convolution", every_place_source, problem, places);
  const bool block_per_place = problem.pass == Pass::backward_filter;
  call.constant("BLOCK_PER_PLACE", block_per_place ? 1 : 0);
  if (block_per_place) call.set_blocks(places.element_count(), parts);
  constexpr double instructions_per_term = 30, terms_per_wait = 4;
  const double terms = counted(problem.y.layout.element_count()) * counted(problem.terms()) /
                       (call.effort().blocks * block_threads);
  call.set_work(instructions_per_term * terms, 1 + terms / terms_per_wait);
  return call;
}

/// Computes again, by the definition, each pixel of the result whose first channel is NaN. Not for
/// a filter gradient, or an epilogue that reads the result. With an `alarm`, only if that was
/// raised.
inline KernelCall redo_nan_pixels_kernel(const ConvolutionPass& problem,
                                         const std::optional<TensorRef>& alarm) {
  const TensorRef& result = problem.result();
  KernelCall call =
      convolution_kernel("redo_nan_pixels", nan_pixels_source, problem, result.shape().with(1, 1));
  add_image(call, "result", result);
  add_alarm(call, alarm);
  call.index_argument("channels", result.shape()[1]);
  call.set_effort(
      {alarm ? 0 : distinct_bytes(result) / counted(result.shape()[1]), call.effort().blocks, 40});
  return call;
}

}  // namespace safednn::detail
