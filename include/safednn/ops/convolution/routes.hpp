#pragma once

// The ways to compute one pass of a convolution.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/register_tiles.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/common/cudnn_convolution.hpp"
#include "safednn/ops/common/tile_routes.hpp"
#include "safednn/ops/convolution/as_matmul.hpp"
#include "safednn/ops/convolution/in_parts.hpp"
#include "safednn/ops/convolution/phases.hpp"
#include "safednn/ops/convolution/reshaped.hpp"

namespace safednn::detail {

inline void add_reshaped_routes(CallDefinition& call, const ConvolutionPass& pass) {
  const ImageFormat last(/*channels_last=*/true);
  const auto add_cudnn_route = [&](const char* what, Gathered gathered) {
    const std::string name = message("cuDNN, ", what);
    const bool keeps_y = pass.pass == Pass::forward && pass.y.shape()[1] % 8 == 0;
    if (keeps_y && may_fuse(pass, last)) {
      call.route(name + ", fused", [=](Route& route) {
        Reshaping(pass, gathered, last).write(route, true, [&](const ConvolutionPass& inner) {
          convolve_fused(last, route, inner, Engines::fast_to_build);
        });
      });
    }
    call.route(name, [=](Route& route) {
      Reshaping(pass, gathered, last).write(route, true, [&](const ConvolutionPass& inner) {
        convolve_unfused(last, route, inner);
      });
    });
  };
  const auto add_large_tiles_route = [&](const char* what, Gathered gathered) {
    if (pass.y.type == DataType::float64 || pass.geometry.window.size() > 2) return;
    call.route(
            message("large tiles, ", what),
            [=](Route& route) {
              Reshaping(pass, gathered, last).write(route, true, [&](const ConvolutionPass& inner) {
                inner.pass == Pass::backward_filter ? convolve_in_split_tiles(route, inner)
                                                    : convolve_in_large_tiles(route, inner);
              });
            })
        .kernel = large_tiles;
  };
  const bool pads = Reshaping(pass, Gathered::none, last).pads();
  if (pads) add_cudnn_route("channels padded", Gathered::none);

  add_tile_routes(call, pass);

  const std::int64_t taps = pass.terms() / pass.w.shape()[1];
  if (pass.geometry.flips_filter && taps > 1) return;

  // With this few channels, most of each tensor-core instruction multiplies zeros.
  constexpr std::int64_t few_channels = 16;
  constexpr std::int64_t most_gathered = 2048;
  const auto input = static_cast<double>(pass.x.layout.element_count());
  const auto output = static_cast<double>(pass.y.layout.element_count());
  const auto is_affordable = [&](const Reshaping& reshaping, double slack = 1) {
    constexpr double fits_the_cache = 1 << 23;
    return reshaping.gathered_elements() <=
           std::min<double>(int_limit, std::max(slack * fits_the_cache, 4 * (input + output)));
  };
  std::int64_t channels = pass.x.shape()[1];
  for (const Gathered gathered : {Gathered::strides, Gathered::rows}) {
    const Reshaping reshaping(pass, gathered, last);
    const std::int64_t wider = reshaping.gathered_channels();
    if (pass.x.shape()[1] > few_channels || wider <= channels || wider > most_gathered ||
        !is_affordable(reshaping))
      continue;
    const char* const what = gathered == Gathered::strides ? "strides gathered" : "rows gathered";
    add_cudnn_route(what, gathered);
    add_large_tiles_route(what, gathered);
    channels = wider;
  }

  if (pads && pass.pass == Pass::forward) add_large_tiles_route("channels padded", Gathered::none);

  const ImageFormat format = ImageFormat::nearest({pass.y});
  const auto add_patches_route = [&](const char* name, ImageFormat order) {
    const Reshaping patches(pass, Gathered::all, order);
    // A shape may still borrow this route from one of half its size, and so compile nothing.
    if (!is_affordable(patches, /*slack=*/2)) return;
    const auto write = [=](Route& route) {
      patches.write(route, false, [&](const ConvolutionPass& inner) {
        convolve_unfused(order, route, inner, multiply_pointwise);
      });
    };
    call.route(name, write).last_resort = !is_affordable(patches);
  };
  if (is_pointwise(pass.geometry) && is_linear_layer(pass)) {
    call.route("matrix product",
               [=](Route& route) { write_product(route, "forward", as_linear_layer(pass)); });
  } else if (is_pointwise(pass.geometry)) {
    call.route("matrix product",
               [=](Route& route) { convolve_unfused(format, route, pass, multiply_pointwise); });
  } else {
    add_patches_route("matrix product of patches", format);
    // A patch embedding leaves few pixels, and with the channels first each image is a product.
    const Window& window = pass.geometry.window;
    const auto abuts = [](const WindowAxis& axis) { return axis.reach() == axis.stride; };
    if (!format.is_channels_last() && taps > 1 && std::all_of(window.begin(), window.end(), abuts))
      add_patches_route("matrix product of patches, channels last", last);
  }
}

inline void add_cudnn_convolution_routes(CallDefinition& call, const ConvolutionPass& pass) {
  const std::initializer_list<TensorRef> tensors{pass.x, pass.w, pass.y};
  const ImageFormat nearest = ImageFormat::nearest(tensors);
  const auto add_format = [&](ImageFormat format) {
    const std::string name = format.route_name(tensors);
    if (may_fuse(pass, format)) {
      call.route(name + ", fused", [=](Route& route) {
        convolve_fused(format, route, pass, Engines::fast_to_build);
      });
    }
    call.route(name, [=](Route& route) { convolve_unfused(format, route, pass); });
  };
  const char* const batches = "cuDNN, a part of the batch at a time";
  const auto in_batches = [=](Route& route) { convolve_in_parts(nearest, route, pass); };
  const bool huge = needs_parts(pass);

  if (huge) call.route(batches, in_batches);
  const std::size_t first_whole = call.routes().size();
  add_format(nearest);
  // cuDNN's engines for other strides are slow, but spare the copies. It cannot stride a filter.
  const auto suits_cudnn = [](const Layout& layout) {
    return layout.span() <= int_limit && !overlaps_itself(layout);
  };
  const ImageFormat of_filter = nearest.matches(pass.w) ? nearest : nearest.other();
  if (!nearest.holds_all(tensors) && of_filter.matches(pass.w) && pass.epilogue.empty() &&
      !needs_explicit_padding(pass) && suits_cudnn(pass.x.layout) && suits_cudnn(pass.y.layout)) {
    call.route("cuDNN on the given strides",
               [=](Route& route) { convolve_on_cudnn(of_filter, route, pass); });
  }
  add_format(nearest.other());
  for (std::size_t i = first_whole; huge && i < call.routes().size(); ++i)
    call.routes()[i].last_resort = true;
  if (huge || pass.geometry.groups > 1) {
    add_tile_routes(call, pass);
  } else {
    add_reshaped_routes(call, pass);
  }
  add_phases_route(call, pass);
  if (!huge && pass.w.type != pass.x.type)
    call.route("cuDNN, on float copies",
               [=](Route& route) { convolve_on_float_copies(route, pass); });
  if (!huge) call.last_resort(batches, in_batches);
  if (may_fuse(pass, nearest)) {
    call.last_resort(nearest.route_name(tensors) + ", fused by any engine",
                     [=](Route& route) { convolve_fused(nearest, route, pass, Engines::any); });
  }
}

/// The gradient of few weights over many pixels is summed in parts, if there is room for them, so
/// that it fills the GPU.
inline void convolve_directly(Route& route, const ConvolutionPass& pass) {
  constexpr std::int64_t enough_blocks = 2048, least_terms = 32 * block_threads;
  const std::int64_t weights = pass.w.layout.element_count();
  const std::int64_t pixels = pass.y.layout.element_count() / pass.y.shape()[1];
  const std::int64_t parts = std::min(enough_blocks / weights, pixels / least_terms);
  const char* const name = pass_name(pass.pass);
  if (pass.pass != Pass::backward_filter || parts < 2 ||
      route.room() < enough_blocks * sizeof(double))
    return route.add(kernel_step(name, direct_convolution_kernel(pass)));

  const TensorRef w = pass.w.as(pass.w.layout.unsqueezed(pass.w.shape().rank()));
  const TensorRef sums =
      route.scratch(accumulator_of(w.type), w.shape().with(w.shape().rank() - 1, parts));
  Integers strides = Layout(pass.w.shape()).strides();
  for (std::int64_t& stride : strides) stride *= parts;
  const TensorRef first = sums.as(Layout::strided(pass.w.shape(), strides));
  route.add(
      kernel_step(name, direct_convolution_kernel(pass.alone().on(pass.x, pass.y, first), parts)));
  write_row_reduction(route, sum_into(w, sums, pass.epilogue.accumulates));
}

inline void convolve_in_register_tiles(Route& route, const ConvolutionPass& pass) {
  const auto each = static_cast<std::size_t>(pass.w.layout.element_count()) *
                    size_of(accumulator_of(pass.w.type));
  const std::int64_t most_parts =
      Integer(std::max<std::size_t>(std::min<std::size_t>(route.room() / 2, 1 << 27) / each, 1));
  std::vector<RegisterTiling> tilings =
      RegisterTiler::all(pass, route.platform().capacity, most_parts);
  require<Unsupported>(!tilings.empty(),
                       [] { return "no tile of this window fits the registers"; });
  const std::int64_t parts = tilings[0].parts;
  for (RegisterTiling& tiling : tilings) tiling.parts = parts;
  const auto add = [&](const ConvolutionPass& part) {
    route.add(tiled_step(pass_name(part.pass), part.result(), std::move(tilings),
                         [part](const RegisterTiling& tiling, const Sequel& sequel) {
                           return RegisterTileKernel::call(part.followed_by(sequel), tiling);
                         }));
  };
  if (parts == 1) return add(pass);
  const PartialSums sums(route, pass.w.shape(), pass.w.type, parts);
  add(pass.alone().on(pass.x, pass.y, sums.first()));
  write_row_reduction(route, sums.total(pass.w, pass.epilogue));
}

inline void add_convolution_routes(CallDefinition& call, const ConvolutionPass& pass) {
  call.mark_as_product();
  if (pass.x.shape().empty()) return add_empty_route(call, pass.result());
  const Window& window = pass.geometry.window;
  const auto fits_int = [](const WindowAxis& axis) {
    return axis.before + axis.input + padding_after(axis) <= int_limit;
  };
  if (std::all_of(window.begin(), window.end(), fits_int)) {
    add_cudnn_convolution_routes(call, pass);
    call.route("register tiles", [=](Route& route) { convolve_in_register_tiles(route, pass); });
  }
  call.last_resort("direct", [=](Route& route) { convolve_directly(route, pass); });
}

}  // namespace safednn::detail
