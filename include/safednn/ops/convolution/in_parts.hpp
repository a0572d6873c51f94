#pragma once

// cuDNN on a part of a convolution at a time: some of the images, or a slab of one. Its fast
// engines count elements in 32 bits, its sums must not be too long, and copies of the whole may not
// fit the workspace.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/ops/common/cudnn_convolution.hpp"

namespace safednn::detail {

/// Whether `problem` is too large for cuDNN to take at once.
inline bool needs_parts(const ConvolutionPass& problem) {
  const std::int64_t pixels = problem.y.shape().with(1, 1).element_count();
  return std::max(problem.x.layout.element_count(), problem.y.layout.element_count()) > int_limit ||
         (problem.pass == Pass::backward_filter && pixels > longest_sum_of(problem.x.type));
}

/// The pass on `count` images from `first`, moving on by as many with each trip of a loop.
inline ConvolutionPass on_images(ConvolutionPass problem, std::int64_t first, std::int64_t count) {
  const auto narrow = [&](TensorRef& tensor) {
    tensor = tensor.narrowed(0, first, count).stepping(0);
  };
  narrow(problem.x);
  narrow(problem.y);
  if (problem.epilogue.residual) narrow(*problem.epilogue.residual);
  return problem;
}

/// The pass on `count` positions of the window from `first`, along one spatial axis. Slabs that
/// cover the positions write each element of `x` or of `y` once, or hold each term of `w` once.
inline ConvolutionPass on_slab(ConvolutionPass problem, std::size_t spatial_axis,
                               std::int64_t first, std::int64_t count) {
  struct Span {
    std::int64_t begin, end;
  };
  const WindowAxis whole = problem.geometry.window[spatial_axis];
  const auto inside = [&](std::int64_t at) { return std::clamp<std::int64_t>(at, 0, whole.input); };
  Span y{first, first + count};
  Span x{inside(whole.source(y.begin, 0)), inside(whole.source(y.end - 1, 0) + whole.reach())};
  if (problem.pass == Pass::backward_data) {
    // The inputs up to where the next slab's windows start, and every window that reaches them.
    x.end = y.end == whole.output ? whole.input : inside(whole.source(y.end, 0));
    y.begin = std::max<std::int64_t>(0, y.begin - (whole.reach() - 1) / whole.stride);
  }
  require<Unsupported>(x.begin < x.end, [] { return "a slab would be nothing but padding"; });

  WindowAxis& axis = problem.geometry.window[spatial_axis];
  axis.input = x.end - x.begin;
  axis.output = y.end - y.begin;
  axis.before = x.begin - whole.source(y.begin, 0);
  axis.after = std::max<std::int64_t>(0, axis.overhang());
  const auto narrow = [&](TensorRef& tensor, const Span& span) {
    tensor = tensor.narrowed(spatial_axis + 2, span.begin, span.end - span.begin);
  };
  narrow(problem.x, x);
  narrow(problem.y, y);
  if (problem.epilogue.residual)
    narrow(*problem.epilogue.residual, problem.pass == Pass::forward ? y : x);
  return problem;
}

class ConvolutionInParts {
 public:
  ConvolutionInParts(ImageFormat format, Route& route, const ConvolutionPass& whole)
      : format_(format),
        route_(route),
        whole_(whole),
        room_(std::min<std::size_t>(route.room() / 2, 1 << 30)) {  // The rest is the engine's.
    const Window& window = whole.geometry.window;
    for (std::size_t i = 0; i < window.size(); ++i) {
      if (window[i].output > window[axis_].output) axis_ = i;
    }
    images_ = fitting_images();
    positions_ = images_ == 1 ? fitting_positions() : extent();
    require<Unsupported>(images_ < batch() || positions_ < extent(),
                         [] { return "no part of the batch would fit better"; });
  }

  void write() const {
    if (whole_.pass != Pass::backward_filter)
      return for_each_part([&](const ConvolutionPass& part) { add(route_, part); });
    const TensorRef total =
        route_.scratch(accumulator_of(whole_.w.type), format_.layout(whole_.w.shape()));
    route_.add(kernel_step("clear", zero_kernel(total)));
    for_each_part([&](const ConvolutionPass& part) {
      const TensorRef partial = add(route_, part);
      route_.add(kernel_step("add up", map_kernel(total, "x0 + x1", {total, partial})));
    });
    route_.add(kernel_step("store", epilogue_kernel(whole_.epilogue, total, whole_.w)));
  }

 private:
  [[nodiscard]] std::int64_t batch() const { return whole_.x.shape()[0]; }
  [[nodiscard]] std::int64_t extent() const { return whole_.geometry.window[axis_].output; }

  /// Returns where the result is: for a filter's gradient, in a temporary.
  TensorRef add(Route& route, const ConvolutionPass& part) const {
    if (part.pass != Pass::backward_filter) {
      convolve_unfused(format_, route, part);
      return part.result();
    }
    const DataType type =
        route.policy().allows_reduced_precision_sums() ? part.w.type : accumulator_of(part.w.type);
    const TensorRef partial = route.scratch(type, format_.layout(part.w.shape()));
    const ConvolutionPass pass = part.on(part.x, part.y, partial).alone();
    type == part.x.type ? convolve_unfused(format_, route, pass)
                        : convolve_on_float_copies(route, pass);
    return partial;
  }

  [[nodiscard]] std::size_t scratch_for(const ConvolutionPass& part) const {
    Route trial(route_.policy(), route_.platform());
    add(trial, part);
    return trial.scratch_bytes();
  }

  [[nodiscard]] std::int64_t fitting_images() const {
    const std::int64_t image =
        std::max(whole_.x.layout.element_count(), whole_.y.layout.element_count()) / batch();
    std::int64_t images = std::clamp<std::int64_t>(int_limit / image, 1, batch());
    while (images > 1 && (needs_parts(on_images(whole_, 0, images)) ||
                          scratch_for(on_images(whole_, 0, images)) > room_))
      images = divide_up<std::int64_t>(images, 2);
    return images;
  }

  /// Each slab is planned on its own, so there are not many unless there have to be.
  [[nodiscard]] std::int64_t fitting_positions() const {
    constexpr std::int64_t few_slabs = 16, most_slabs = 2048;
    const ConvolutionPass image = on_images(whole_, 0, 1);
    if (!needs_parts(image) && scratch_for(image) <= (batch() > 1 ? route_.room() : room_))
      return extent();
    for (std::int64_t slabs = 2; slabs <= most_slabs; slabs *= 2) {
      const std::int64_t positions = divide_up(extent(), slabs);
      const ConvolutionPass middle = on_slab(image, axis_, (extent() - positions) / 2, positions);
      if (!needs_parts(middle) && (slabs >= few_slabs || scratch_for(middle) <= room_))
        return positions;
    }
    throw Unsupported("even a slab of one image is too large");
  }

  void for_each_part(FunctionRef<void(const ConvolutionPass&)> write_part) const {
    route_.in_parts(batch(), images_, [&](std::int64_t first, std::int64_t count) {
      const ConvolutionPass images = on_images(whole_, first, count);
      if (positions_ == extent()) return write_part(images);
      for (std::int64_t at = 0; at < extent(); at += positions_) {
        route_.with_own_temporaries(
            [&] { write_part(on_slab(images, axis_, at, std::min(positions_, extent() - at))); });
      }
    });
  }

  ImageFormat format_;
  Route& route_;
  const ConvolutionPass& whole_;
  std::size_t room_;
  std::size_t axis_ = 0;  // The longest, along which an image is cut.
  std::int64_t images_ = 0, positions_ = 0;
};

inline void convolve_in_parts(ImageFormat format, Route& route, const ConvolutionPass& problem) {
  ConvolutionInParts(format, route, problem).write();
}

}  // namespace safednn::detail
