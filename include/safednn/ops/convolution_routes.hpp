#pragma once

// The ways to compute one pass of a convolution.

#include <cstdint>
#include <string>

#include "safednn/kernels/convolution.hpp"
#include "safednn/ops/image_format.hpp"
#include "safednn/planning/graph_step.hpp"
#include "safednn/planning/route.hpp"

namespace safednn::detail {

/// cuDNN's graph for `problem`, with its tensors as they lie.
inline OperationGraph convolution_graph(const ConvolutionPass& problem, ImageFormat format) {
  ConvolutionGeometry geometry = problem.geometry;
  geometry.window = lifted(geometry.window, 2);
  OperationGraph g;
  const auto [first, second] = problem.sources();
  const TensorRef result = format.for_cudnn(problem.result());
  const auto a = g.input(format.for_cudnn(*first));
  const auto b = g.input(format.for_cudnn(*second));
  g.output(g.convolution(problem.pass, geometry, a, b, result.layout), result);
  return g;
}

/// cuDNN on tensors in `format`, with copies of those that are not.
inline void convolve_in(ImageFormat format, Route& route, const ConvolutionPass& problem) {
  const TensorRef first = format.gathered(route, *problem.sources()[0]);
  const TensorRef second = format.gathered(route, *problem.sources()[1]);
  const ConvolutionPass staged =
      problem.on(first, second, format.stand_in(route, problem.result()));
  route.add(graph_step(pass_name(problem.pass), convolution_graph(staged, format)));
  if (!format.holds(problem.result())) route.copy("unpack", staged.result(), problem.result());
}

inline void add_convolution_routes(Problem& problem, const ConvolutionPass& pass) {
  if (pass.result().shape().empty()) return problem.route("empty", [](Route&) {});

  const ImageFormat nearest = ImageFormat::nearest({pass.x, pass.w, pass.y});
  const auto add_format = [&](ImageFormat format) {
    problem.route(format.route_name({pass.x, pass.w, pass.y}),
                  [=](Route& route) { convolve_in(format, route, pass); });
  };
  add_format(nearest);
  // cuDNN's engines for other strides are slow, but spare the copies. It cannot stride a filter.
  if (!nearest.holds_all({pass.x, pass.w, pass.y}) && nearest.matches(pass.w) &&
      !overlaps_itself(pass.x.layout) && !overlaps_itself(pass.y.layout)) {
    problem.route("cuDNN on the given strides", [=](Route& route) {
      route.add(graph_step(pass_name(pass.pass), convolution_graph(pass, nearest)));
    });
  }
  add_format(nearest.other());
  problem.last_resort("direct", [=](Route& route) {
    route.add(kernel_step(pass_name(pass.pass), direct_convolution_kernel(pass)));
  });
}

}  // namespace safednn::detail
