#pragma once

// A data gradient with a stride, as several without one. The pixels that lie whole strides apart
// meet the same taps, so each such phase multiplies no zeros.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/common/tile_routes.hpp"

namespace safednn::detail {

/// Every `step`th index along `axis`, from `first` on.
inline TensorRef every(const TensorRef& tensor, std::size_t axis, std::int64_t first,
                       std::int64_t step) {
  const TensorRef part =
      tensor.narrowed(axis, first, divide_up(tensor.shape()[axis] - first, step));
  Integers strides = part.layout.strides();
  strides[axis] *= step;
  return part.as(Layout::strided(part.shape(), strides));
}

/// The part of `pass` that gives the pixels from `first` on, a stride apart along the window's axis
/// `i`. Nothing if no tap meets them.
inline std::optional<ConvolutionPass> phase_of(ConvolutionPass pass, std::size_t i,
                                               std::int64_t first) {
  const WindowAxis axis = pass.geometry.window[i];
  const std::int64_t step = axis.stride / std::gcd(axis.stride, axis.dilation);
  const auto shift = [&](std::int64_t tap) { return first + axis.before - tap * axis.dilation; };
  std::int64_t tap = 0;
  while (tap < std::min(step, axis.size) && shift(tap) % axis.stride != 0) ++tap;
  if (tap == std::min(step, axis.size)) return std::nullopt;

  pass.w =
      every(pass.w, i + 2, pass.geometry.flips_filter ? (axis.size - 1 - tap) % step : tap, step);
  pass.x = every(pass.x, i + 2, first, axis.stride);
  std::optional<TensorRef>& residual = pass.epilogue.residual;
  if (residual) residual = every(*residual, i + 2, first, axis.stride);
  pass.geometry.window[i] = {pass.x.shape()[i + 2],
                             axis.output,
                             pass.w.shape()[i + 2],
                             1,
                             axis.dilation * step / axis.stride,
                             shift(tap) / axis.stride};
  return pass;
}

inline void convolve_in_phases(Route& route, const ConvolutionPass& given) {
  std::vector<ConvolutionPass> phases{staged_for_large_tiles(route, given, /*repacks=*/true)};
  bool has_gaps = false;
  for (std::size_t i = 0; i < given.geometry.window.size(); ++i) {
    const WindowAxis& axis = given.geometry.window[i];
    for (const ConvolutionPass& whole : std::exchange(phases, {})) {
      for (std::int64_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
        const std::optional<ConvolutionPass> phase = phase_of(whole, i, first);
        has_gaps = has_gaps || !phase;
        if (phase) phases.push_back(*phase);
      }
    }
  }
  require<Unsupported>(!phases.empty(), [] { return "its windows meet only padding"; });
  if (has_gaps && !given.epilogue.accumulates) {
    require<Unsupported>(given.epilogue.empty(),
                         [] { return "it would leave the pixels that no tap meets unfinished"; });
    route.add(kernel_step("clear", zero_kernel(given.x)));
  }
  for (const ConvolutionPass& phase : phases) add_whole_sums(route, phase);
}

inline void add_phases_route(CallDefinition& call, const ConvolutionPass& pass) {
  constexpr double most_phases = 16;
  constexpr std::int64_t least_group = 8;
  double phases = 1;
  for (const WindowAxis& axis : pass.geometry.window) phases *= counted(axis.stride);
  if (pass.pass != Pass::backward_data || phases == 1 || phases > most_phases ||
      pass.geometry.window.size() > 2 || pass.type() == DataType::float64 ||
      (pass.geometry.groups > 1 && pass.w.shape()[1] < least_group))
    return;
  call.route("large tiles, a phase at a time",
             [=](Route& route) { convolve_in_phases(route, pass); })
      .kernel = large_tiles;
}

}  // namespace safednn::detail
