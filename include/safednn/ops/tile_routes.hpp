#pragma once

// The routes on the library's own tensor-core kernels, for convolutions and linear layers.

#include "safednn/kernels/large_convolution.hpp"
#include "safednn/kernels/small_convolution.hpp"
#include "safednn/ops/image_format.hpp"
#include "safednn/planning/problem.hpp"

namespace safednn::detail {

/// Whether the tensors lie as those kernels need them to.
inline bool lies_in_tiles(const ConvolutionPass& pass) {
  const Epilogue& then = pass.epilogue;
  return !(then.bias && then.bias->alignment < default_alignment) &&
         ImageFormat(/*channels_last=*/true)
             .holds_all({pass.x, pass.w, pass.y, then.residual.value_or(pass.y)});
}

inline void convolve_in_large_tiles(Route& route, const ConvolutionPass& pass) {
  require<Unsupported>(is_large_convolution(pass) && lies_in_tiles(pass),
                       [] { return "its kernel does not take these sizes or layouts"; });
  route.add(kernel_step("forward", large_convolution_kernel(pass)));
}

/// For one group, and a filter that is not flipped.
inline void add_tile_routes(Problem& problem, const ConvolutionPass& pass) {
  if (!lies_in_tiles(pass)) return;
  if (is_large_convolution(pass))
    problem.route("large tiles", [=](Route& route) { convolve_in_large_tiles(route, pass); });
  if (is_small_convolution(pass)) {
    problem.route("small tiles", [=](Route& route) {
      route.add(kernel_step("forward", small_convolution_kernel(pass)));
    });
  }
}

}  // namespace safednn::detail
