#pragma once

#include <cstdint>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/grid_sample.hpp"
#include "safednn/ops/grid_sample/kernels.hpp"
#include "safednn/ops/grid_sample/reference.hpp"

namespace safednn::detail {

/// Whether to sum in a copy of `dx` with the channels last. A warp's atomics then share a cache
/// line, which pays for the copy unless the points are sparse.
inline bool sums_channels_last(const Route& route, const GridSampleSpec& spec, const Layout& dx,
                               DataType type) {
  if (dx.shape()[1] < 16 || has_channels_innermost(dx).value_or(true)) return false;
  const std::int64_t corners = std::int64_t{1} << spec.axes();
  const auto bytes = static_cast<std::size_t>(dx.element_count()) * size_of(type);
  return spec.output().element_count() >= dx.element_count() / (2 * corners) &&
         bytes + allocation_alignment <= route.room();
}

/// Each point adds to the pixels around it.
inline void write_grid_scatter(Route& route, const GridSampleSpec& spec, const TensorRef& dy,
                               const TensorRef& grid, const TensorRef& dx, bool accumulates) {
  require<Unsupported>(!route.policy().is_deterministic(), [] { return "is not deterministic"; });
  // All the points of an image may meet in one pixel.
  const std::int64_t terms = dy.shape().with(0, 1).with(1, 1).element_count();
  const DataType type = terms > longest_split ? DataType::float64 : accumulator_of(dx.type);
  const bool transposes = sums_channels_last(route, spec, dx.layout, type);
  const bool in_place = type == dx.type && !transposes;
  const Layout layout = transposes ? Layout::channels_last(dx.shape()) : dx.layout.dense();
  const TensorRef sums = in_place ? dx : route.scratch(type, layout);
  if (!in_place || !accumulates) route.add(kernel_step("clear", zero_kernel(sums)));
  route.add(kernel_step("scatter", GridKernels(spec, sums, grid, dy).scatter()));
  if (in_place) return;
  route.add(kernel_step(
      "store", accumulates ? map_kernel(dx, "x0 + x1", {sums, dx}) : map_kernel(dx, "x0", {sums})));
}

SAFEDNN_INLINE void describe_calls(const GridSampleSpec& spec, CallList& calls) {
  const bool is_empty = spec.output().shape().empty();
  const auto declare_x = [&](CallDefinition& call) {
    return call.input("x", spec.input(), "input");
  };
  const auto declare_grid = [&](CallDefinition& call) {
    return call.input("grid", spec.grid(), "grid");
  };
  const auto describe_forward = [&](CallDefinition& call) {
    const TensorRef x = declare_x(call), grid = declare_grid(call);
    const TensorRef y = call.result("y", spec.output(), "output");
    if (is_empty) return add_empty_route(call, y);
    call.route("direct", [=](Route& route) {
      route.add(kernel_step("sample", GridKernels(spec, x, grid, y).forward()));
    });
  };
  describe_forward(calls.add(Call::forward, spec));

  calls.add_gradient(Call::backward_data, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec), grid = declare_grid(call);
    const TensorRef dx = declare_dx(call, spec);
    const bool adds = call.accumulates();
    if (is_empty) return add_empty_route(call, dx);
    call.route("direct, with atomics",
               [=](Route& route) { write_grid_scatter(route, spec, dy, grid, dx, adds); });
    call.last_resort("direct, in order", [=](Route& route) {
      route.add(kernel_step("gather", GridKernels(spec, dx, grid, dy).gather(adds)));
    });
  });

  calls.add_gradient(Call::backward_grid, spec, [&](CallDefinition& call) {
    const TensorRef x = declare_x(call), grid = declare_grid(call), dy = declare_dy(call, spec);
    const TensorRef d_grid = declare_gradient(call, "d_grid", "grid", spec.type(),
                                              spec.grid_gradient(), "grid_gradient");
    const bool adds = call.accumulates();
    if (is_empty) return add_empty_route(call, d_grid);
    call.route("direct", [=](Route& route) {
      route.add(kernel_step("slopes", GridKernels(spec, x, grid, dy).grid_gradient(d_grid, adds)));
    });
  });
}

SAFEDNN_INLINE void bind_operands(GridSampleArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.grid}, "the input and the grid");
}

SAFEDNN_INLINE HostResults on_host(const GridSampleSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1]));
}

SAFEDNN_INLINE HostResults training_on_host(const GridSampleSpec& spec, Call call,
                                            const HostOperands& given) {
  return only_result(call == Call::backward_data
                         ? reference::backward_data(spec, given[0], given[1])
                         : reference::backward_grid(spec, given[0], given[1], given[2]));
}

}  // namespace safednn::detail
