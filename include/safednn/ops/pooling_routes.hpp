#pragma once

#include <memory>

#include "safednn/descriptors/pooling_descriptor.hpp"
#include "safednn/kernels/pooling.hpp"
#include "safednn/ops/image_format.hpp"
#include "safednn/planning/graph_step.hpp"
#include "safednn/planning/route.hpp"

namespace safednn::detail {

inline OperationGraph pooling_graph(const PoolingSpec& spec, ImageFormat format, const TensorRef& x,
                                    const TensorRef& y) {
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

inline void add_pooling_routes(Problem& problem, const PoolingSpec& spec, const TensorRef& x,
                               const TensorRef& y) {
  if (y.shape().empty()) return problem.route("empty", [](Route&) {});

  const ImageFormat format = ImageFormat::nearest({x, y});
  const bool suits_cudnn = fits_cudnn(spec) && format.holds_all({x, y});
  if (suits_cudnn) {
    problem.route(format.route_name({x, y}), [=](Route& route) {
      route.add(graph_step("forward", pooling_graph(spec, format, x, y)));
    });
  }
  if (suits_cudnn && fits_descriptor(spec)) {
    problem.route("cuDNN's descriptor API",
                  [=](Route& route) { route.add(pooling_descriptor_step(spec, x, y)); });
  }
  problem.route("direct", [=](Route& route) {
    route.add(kernel_step("forward", pooling_forward_kernel(spec, x, y)));
  });
}

}  // namespace safednn::detail
