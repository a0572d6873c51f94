#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "safednn/descriptors/pooling_descriptor.hpp"
#include "safednn/detail/kernels/ptx_pooling.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/detail/planner/graph_step.hpp"
#include "safednn/ops/common/image_format.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/pooling/kernels.hpp"

namespace safednn::detail {

inline CudnnGraph pooling_graph(const PoolingSpec& spec, const TensorRef& x, const TensorRef& y) {
  const ImageFormat format(/*channels_last=*/false);
  CudnnGraph g;
  const TensorRef result = format.for_cudnn(y);
  const auto input = g.input(format.for_cudnn(x));
  g.output(g.pooling(spec.mode(), lifted(spec.window(), 2), input, result.layout), result);
  return g;
}

inline SharedStep pooling_descriptor_step(const PoolingSpec& spec, const TensorRef& x,
                                          const TensorRef& y) {
  const auto pooling = std::make_shared<const PoolingDescriptor>(spec);
  return descriptor_step({"cudnnPoolingForward", [=](const CudnnLaunch& on) {
                            return enqueue_pooling(on.handle, *pooling, on.addresses.of(x),
                                                   on.addresses.of(y));
                          }});
}

class PtxPoolingStep final : public SingleStep {
 public:
  PtxPoolingStep(const PoolingSpec& spec, const TensorRef& x, const TensorRef& y)
      : SingleStep("forward", "pooling kernel in PTX", StepStatus::needs_device),
        spec_(spec),
        x_(x),
        y_(y) {}

 private:
  class Ready final : public Executable {
   public:
    explicit Ready(const PtxPoolingStep& step) : kernel_(step.spec_), x_(step.x_), y_(step.y_) {}
    void enqueue(const Launch& on) const override {
      kernel_.enqueue(on.addresses.of(x_), on.addresses.of(y_), on.stream);
    }

   private:
    PtxPooling kernel_;
    TensorRef x_, y_;
  };

  [[nodiscard]] SharedExecutable prepare(const Target& /*target*/) const override {
    return Executable::make<Ready>(*this);
  }

  PoolingSpec spec_;
  TensorRef x_, y_;
};

/// cuDNN goes first only for averages of halves in channels first. Its other poolings have errata,
/// and in channels last the generic kernel is much faster. Its graph engine for that layout is
/// never used, since it overruns a bfloat16 output with floats (seen on 9.19).
inline void add_pooling_routes(CallDefinition& call, const PoolingSpec& spec, const TensorRef& x,
                               const TensorRef& y) {
  if (y.shape().empty()) return add_empty_route(call, y);

  const bool is_max = spec.mode() == PoolingMode::max;
  const bool channels_first = ImageFormat(false).holds_all({x, y});
  const bool channels_last = ImageFormat(true).holds_all({x, y});
  const auto add_cudnn_route = [&] {
    if (std::max(x.layout.span(), y.layout.span()) > int_limit) return;
    const PoolingJob job{spec.mode(), spec.window(), sums_may_overflow(spec.type())};
    if (channels_last && fits_descriptor(spec)) {
      call.route("cuDNN's descriptor API", [=](Route& route) {
        require_sound(route.platform(), job);
        route.add(pooling_descriptor_step(spec, x, y));
      });
    } else if (channels_first && !channels_last && fits_cudnn(spec)) {
      call.route("cuDNN, channels first", [=](Route& route) {
        require_sound(route.platform(), job);
        route.add(graph_step("forward", pooling_graph(spec, x, y)));
      });
    }
  };

  if (spec.is_global()) {
    RowReduction reduction(x.shape(), y.shape());
    reduction.input("x", x);
    add_row_reduction_route(
        call, is_max ? reduction.total("all", totals::maximum, "x").result(y, "all.value")
                     : reduction.mean(y));
  }
  const bool cudnn_first = channels_first && !is_max && !sums_may_overflow(spec.type());
  if (cudnn_first) add_cudnn_route();
  call.route("direct", [=](Route& route) {
    route.add(kernel_step("forward", pooling_forward_kernel(spec, x, y)));
  });
  if (!cudnn_first) add_cudnn_route();
  if (PtxPooling::takes(spec)) {
    call.last_resort("without NVRTC",
                     [=](Route& route) { route.add(Step::make<PtxPoolingStep>(spec, x, y)); });
  }
}

/// Only a maximum has an `x`. Every route is deterministic.
inline void add_pooling_backward_routes(CallDefinition& call, const PoolingSpec& spec,
                                        const std::optional<TensorRef>& x, const TensorRef& dy,
                                        const TensorRef& dx) {
  if (dx.shape().empty()) return add_empty_route(call, dx);

  const bool accumulates = call.accumulates();
  if (!x && spec.is_global()) {
    return add_map_route(
        call, dx, message("x0 / ", dx.layout.element_count() / dy.layout.element_count()), {dy});
  }
  if (x) {
    call.route("through each window's winner", [=](Route& route) {
      const bool channels_last = has_channels_innermost(x->layout).value_or(false);
      const TensorRef winners =
          route.scratch(winner_type(spec), image_layout(dy.shape(), channels_last));
      route.add(kernel_step("find the winners", winners_kernel(spec, *x, winners)));
      route.add(
          kernel_step("backward", pooling_backward_kernel(spec, winners, dy, dx, accumulates)));
    });
  }
  const auto is_apart = [](const WindowAxis& axis) {
    return axis.stride >= axis.reach() || axis.output == 1;
  };
  if (x && std::all_of(spec.window().begin(), spec.window().end(), is_apart)) {
    call.route("scattered to each window's winner", [=](Route& route) {
      if (!accumulates) route.add(kernel_step("clear", zero_kernel(dx)));
      route.add(kernel_step("backward", scatter_to_winners_kernel(spec, *x, dy, dx)));
    });
  }
  call.last_resort("direct", [=](Route& route) {
    route.add(kernel_step("backward", pooling_backward_kernel(spec, x, dy, dx, accumulates)));
  });
}

}  // namespace safednn::detail
