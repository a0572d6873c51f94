#pragma once

// One pass of a convolution on cuDNN, with what follows it.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/detail/planner/graph_step.hpp"
#include "safednn/ops/common/image_format.hpp"

namespace safednn::detail {

/// Several engines accept asymmetric padding for a filter gradient, and get it wrong (engines 0
/// and 9 of cuDNN 9.19), so cuDNN is never given one.
inline bool needs_explicit_padding(const ConvolutionPass& problem) {
  const Window& window = problem.geometry.window;
  return problem.pass == Pass::backward_filter &&
         !std::all_of(window.begin(), window.end(), pads_symmetrically);
}

/// `problem` with no padding, on a copy of `x` that holds it.
inline ConvolutionPass padded_explicitly(ImageFormat format, Route& route,
                                         ConvolutionPass problem) {
  Window& window = problem.geometry.window;
  Shape shape = problem.x.shape();
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    shape = shape.with(i + 2, axis.before + axis.input + axis.overhang());
  }
  require<Unsupported>(shape.element_count() / 8 <= problem.x.layout.element_count() + (1 << 20),
                       [] { return "a padded copy would be mostly padding"; });
  const TensorRef padded = route.scratch(problem.x.type, format.layout(shape));
  TensorRef inside = padded;
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const std::int64_t used = std::clamp<std::int64_t>(shape[i + 2] - axis.before, 0, axis.input);
    inside = inside.narrowed(i + 2, axis.before, used);
    problem.x = problem.x.narrowed(i + 2, 0, used);
    axis.input = shape[i + 2];
    axis.before = axis.after = 0;
  }
  route.add(kernel_step("clear the padding", zero_kernel(padded)));
  if (!inside.shape().empty()) route.copy("pad", problem.x, inside);
  problem.x = padded;
  return problem;
}

/// `problem` reading tensors in `format`, copied if need be, and writing to `result`.
inline ConvolutionPass staged_in(ImageFormat format, Route& route, ConvolutionPass problem,
                                 const TensorRef& result) {
  if (needs_explicit_padding(problem)) problem = padded_explicitly(format, route, problem);
  std::vector<KernelCall> copies;
  const auto staged = [&](const TensorRef& source) {
    const TensorRef stand_in = route.stand_in(source, format.of(source));
    if (!format.holds(source)) copies.push_back(copy_kernel(source, stand_in));
    return stand_in;
  };
  const TensorRef first = staged(*problem.sources()[0]);
  const TensorRef second = staged(*problem.sources()[1]);
  if (!copies.empty()) route.add(kernel_step("repack", side_by_side(copies)));
  return problem.on(first, second, result);
}

/// cuDNN's graph for `problem`, with its tensors as they lie.
inline CudnnGraph convolution_graph(const ConvolutionPass& problem, ImageFormat format,
                                    const CudnnGraph::Sequel& sequel = nullptr) {
  ConvolutionGeometry geometry = problem.geometry;
  geometry.window = lifted(geometry.window, 2);
  const Epilogue& then = problem.epilogue;
  const TensorRef result = format.for_cudnn(problem.result());
  CudnnGraph g;
  const auto input = [&](const TensorRef& tensor) { return g.input(format.for_cudnn(tensor)); };

  const auto first = input(*problem.sources()[0]);
  const auto second = input(*problem.sources()[1]);
  auto value = g.convolution(problem.pass, geometry, first, second, result.layout,
                             {1, then.accumulates ? 1.0 : 0.0});
  // In this order, cuDNN has precompiled kernels for the chain.
  if (then.residual) value = g.add(value, input(*then.residual));
  if (then.bias) value = g.add(value, input(*then.bias));
  ConvolutionJob job = *convolution_of(g);
  job.ends_in_relu = then.activation.kind() == Activation::Kind::relu && !sequel;
  job.may_have_tanh = then.activation.kind() == Activation::Kind::tanh || sequel;
  job.channels_last = format.is_channels_last();
  g.set_job(job);
  g.finish(g.activate(then.activation, value), sequel, result);
  return g;
}

inline SharedStep convolution_step(const std::string& name, const ConvolutionPass& problem,
                                   ImageFormat format, Engines engines = Engines::any) {
  const auto isolate = [=](std::vector<CallDefinition>& calls) {
    ConvolutionPass pass = problem;
    Epilogue& then = pass.epilogue;
    CallDefinition& call = calls.emplace_back(CallVariant{Call::forward}, pass.type(), 1);
    for (TensorRef* const tensor : {&pass.x, &pass.w, &pass.y})
      call.take_over(*tensor,
                     tensor == &pass.result() ? gradient_access(then.accumulates) : Access::read);
    if (then.residual) call.take_over(*then.residual, Access::read);
    if (then.bias) call.take_over(*then.bias, Access::read);
    call.isolate(graph_step(name, convolution_graph(pass, format), engines),
                 direct_convolution_kernel(pass));
  };
  return graph_step(name, convolution_graph(problem, format), engines, isolate);
}

/// Has `convolve` do the pass and its epilogue, on copies of the tensors that are not in `format`.
inline void convolve_staged(ImageFormat format, Route& route, const ConvolutionPass& problem,
                            FunctionRef<void(const ConvolutionPass&)> convolve) {
  route.write_through(problem.result(), format.of(problem.result()), [&](const TensorRef& result) {
    ConvolutionPass staged = staged_in(format, route, problem, result);
    // The bias too: cuDNN's fused engines ignore the alignment that they are told of it.
    for (std::optional<TensorRef>* addend : {&staged.epilogue.residual, &staged.epilogue.bias}) {
      if (*addend) *addend = route.gathered(**addend, format.of(**addend));
    }
    convolve(staged);
  });
}

/// One cuDNN graph for the pass and its epilogue.
inline void convolve_fused(ImageFormat format, Route& route, const ConvolutionPass& problem,
                           Engines engines) {
  convolve_staged(format, route, problem, [&](const ConvolutionPass& staged) {
    route.add(
        convolution_step(message(pass_name(problem.pass), ", fused"), staged, format, engines));
  });
}

/// Adds the steps for a pass without an epilogue, on tensors that are in the format.
using Convolver = void (*)(ImageFormat, Route&, const ConvolutionPass&);

inline void convolve_on_cudnn(ImageFormat format, Route& route, const ConvolutionPass& problem) {
  route.add(convolution_step(pass_name(problem.pass), problem, format));
}

/// The pass alone; then one kernel for the epilogue and the way out of `format`.
inline void convolve_unfused(ImageFormat format, Route& route, const ConvolutionPass& problem,
                             Convolver convolve = convolve_on_cudnn) {
  const Epilogue& then = problem.epilogue;
  const TensorRef& result = problem.result();
  // The residual may be the result, which must then last until the epilogue has read it.
  const bool in_place = format.holds(result) && !then.residual && !then.accumulates;
  const TensorRef sum =
      in_place ? result : route.scratch(result.type, format.layout(result.shape()));
  convolve(format, route, staged_in(format, route, problem.alone(), sum));
  if (!in_place || !then.empty()) {
    route.add(epilogue_step(then.empty() ? "unpack" : "epilogue", then, sum, result));
  }
}

/// A float gradient of a 16-bit filter, which cuDNN computes only from float copies of the sources.
/// TF32 holds those exactly, so tensor cores may multiply them.
inline void convolve_on_float_copies(Route& route, const ConvolutionPass& problem) {
  const ImageFormat last(/*channels_last=*/true);
  const TensorRef x = route.scratch(problem.w.type, last.layout(problem.x.shape()));
  const TensorRef y = route.scratch(problem.w.type, last.layout(problem.y.shape()));
  route.add(kernel_step(
      "widen", side_by_side(std::vector{copy_kernel(problem.x, x), copy_kernel(problem.y, y)})));
  convolve_unfused(
      last, route, problem.on(x, y, problem.w),
      [](ImageFormat format, Route& on, const ConvolutionPass& wide) {
        on.add(convolution_step(pass_name(wide.pass), wide, format, Engines::with_tf32));
      });
}

/// Whether it is worth asking cuDNN for the pass and its epilogue in one graph.
inline bool may_fuse(const ConvolutionPass& problem, ImageFormat format) {
  const Epilogue& then = problem.epilogue;
  if (then.accumulates) return format.holds(problem.result());
  return !then.empty() && CudnnGraph::has(then.activation);
}

}  // namespace safednn::detail
