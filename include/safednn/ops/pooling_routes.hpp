#pragma once

#include <memory>

#include "safednn/descriptors/pooling_descriptor.hpp"
#include "safednn/kernels/pooling.hpp"
#include "safednn/ops/image_format.hpp"
#include "safednn/planning/graph_step.hpp"
#include "safednn/planning/route.hpp"

namespace safednn::detail {

inline OperationGraph pooling_graph(const PoolingSpec& spec, const TensorRef& x,
                                    const TensorRef& y) {
  const ImageFormat format(/*channels_last=*/false);
  OperationGraph g;
  const TensorRef result = format.for_cudnn(y);
  const auto input = g.input(format.for_cudnn(x));
  g.output(g.pooling(spec.mode(), lifted(spec.window(), 2), input, result.layout), result);
  return g;
}

inline Step pooling_descriptor_step(const PoolingSpec& spec, const TensorRef& x,
                                    const TensorRef& y) {
  const auto pooling = std::make_shared<const PoolingDescriptor>(spec);
  return single_step(
      "forward", "cudnnPoolingForward", StepStatus::needs_device, [=](const Target&) {
        return Executable{[=](const Launch& on) {
          enqueue_pooling(on.handle, *pooling, on.addresses.of(x), on.addresses.of(y));
        }};
      });
}

/// cuDNN goes first only for averages in channels first, because:
///  - every maximum of cuDNN's turns a window of minus infinities into the lowest finite value;
///  - in channels last the generic kernel is much faster. cuDNN's graph engine for that layout is
///    never used, since it overruns a bfloat16 output with floats (seen on 9.19).
/// Its precompiled kernels still serve where NVRTC is missing.
inline void add_pooling_routes(Problem& problem, const PoolingSpec& spec, const TensorRef& x,
                               const TensorRef& y) {
  if (y.shape().empty()) return problem.route("empty", [](Route&) {});

  const auto graph = [=](Route& route) {
    route.add(graph_step("forward", pooling_graph(spec, x, y)));
  };
  const bool channels_last = ImageFormat(true).holds_all({x, y});
  const bool has_graph = fits_cudnn(spec) && ImageFormat(false).holds_all({x, y}) && !channels_last;
  const bool is_max = spec.mode() == PoolingMode::max;

  if (has_graph && !is_max) problem.route("cuDNN, channels first", graph);
  problem.route("direct", [=](Route& route) {
    route.add(kernel_step("forward", pooling_forward_kernel(spec, x, y)));
  });
  if (has_graph && is_max) problem.last_resort("cuDNN, channels first", graph);
  if (channels_last && fits_descriptor(spec)) {
    problem.last_resort("cuDNN's descriptor API",
                        [=](Route& route) { route.add(pooling_descriptor_step(spec, x, y)); });
  }
}

}  // namespace safednn::detail
