#pragma once

// The routes on the library's own tensor-core kernels, for convolutions and linear layers.

#include <cstdint>
#include <utility>

#include "safednn/detail/kernels/sm90_convolution.hpp"
#include "safednn/detail/kernels/small_convolution.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/common/cudnn_convolution.hpp"

namespace safednn::detail {

/// The `RouteOption::kernel` of the routes that end in `sm90_convolution_kernel`.
inline constexpr const char* sm90_tiles = "large tiles";

/// Whether the tensors lie as those kernels need them to.
inline bool lies_in_tiles(const ConvolutionPass& pass) {
  const Epilogue& then = pass.epilogue;
  return !(then.bias && then.bias->alignment < default_alignment) &&
         ImageFormat(/*channels_last=*/true)
             .holds_all({pass.x, pass.w, pass.y, then.residual.value_or(pass.y)});
}

/// Those kernels accumulate by taking the result as their residual.
inline ConvolutionPass without_accumulation(ConvolutionPass pass) {
  if (std::exchange(pass.epilogue.accumulates, false)) pass.epilogue.residual = pass.y;
  return pass;
}

/// Repacks the tensors that lie otherwise.
inline void convolve_in_large_tiles(Route& route, const ConvolutionPass& pass) {
  require<Unsupported>(is_sm90_convolution(pass),
                       [] { return "its kernel does not suit this window or these sizes"; });
  convolve_staged(ImageFormat(/*channels_last=*/true), route, without_accumulation(pass),
                  [&](const ConvolutionPass& staged) {
                    route.add(kernel_step("forward", sm90_convolution_kernel(staged)));
                  });
}

/// For one group, and a filter that is not flipped.
inline void add_tile_routes(CallDefinition& call, const ConvolutionPass& pass) {
  const bool as_given = lies_in_tiles(pass);
  const auto add_small_tiles = [&] {
    if (!as_given || !is_small_convolution(pass)) return;
    call.route("small tiles", [=](Route& route) {
      route.add(kernel_step("forward", small_convolution_kernel(without_accumulation(pass))));
    });
  };
  if (!is_sm90_convolution(pass)) return add_small_tiles();

  constexpr std::int64_t long_sum = 32;  // Small tiles share one out among their warps.
  const bool small_first = LargeProduct(pass).leaves_sms_idle_for(long_sum);
  if (small_first) add_small_tiles();
  call.route(as_given ? "large tiles, no copy" : "large tiles, repacked",
             [=](Route& route) { convolve_in_large_tiles(route, pass); })
      .kernel = sm90_tiles;
  if (!small_first) add_small_tiles();
}

}  // namespace safednn::detail
