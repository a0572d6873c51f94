#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/ops/common/loss_calls.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/ctc_loss.hpp"
#include "safednn/ops/ctc_loss/kernels.hpp"
#include "safednn/ops/ctc_loss/reference.hpp"

namespace safednn::detail {

/// `given` has the logits, the labels, and the two kinds of lengths.
inline CtcPass write_ctc_paths(Route& route, const CtcSpec& spec,
                               const std::vector<TensorRef>& given, std::int64_t directions) {
  const Shape& x = spec.input().shape();
  const CtcPass pass{
      given[0],
      given[1],
      given[2],
      given[3],
      spec.blank(),
      route.scratch(DataType::float64, x.with(2, 1)),
      route.scratch(DataType::float64, {directions, x[0], x[1], 2 * spec.labels().shape()[1] + 1}),
      route.scratch(DataType::float64, {x[0]})};
  write_row_reduction(route, RowReduction(x, x.with(2, 1))
                                 .input("x", pass.x)
                                 .total("e", totals::exponentials, "x")
                                 .result(pass.normalizers, "e.most + log(e.sum)"));
  route.add(kernel_step("sum the paths", ctc_paths_kernel(pass)));
  return pass;
}

inline void write_ctc_forward(Route& route, const CtcSpec& spec,
                              const std::vector<TensorRef>& given, const TensorRef& output) {
  const TensorRef losses = write_ctc_paths(route, spec, given, 1).losses;
  const char* const loss = spec.zeroes_infinity() ? "loss == INFINITE ? 0 : loss" : "loss";
  const bool each = spec.total() == LossTotal::each;
  RowReduction samples =
      RowReduction(losses.shape(), each ? losses.shape() : Shape{1}).input("loss", losses);
  write_row_reduction(
      route, each ? samples.result(output, loss) : total_losses(samples, spec, loss, "1", output));
}

inline void write_ctc_backward(Route& route, const CtcSpec& spec,
                               const std::vector<TensorRef>& given,
                               const std::optional<TensorRef>& d_loss, const TensorRef& dx,
                               bool accumulates) {
  const CtcPass pass = write_ctc_paths(route, spec, given, 2);
  const double scale = spec.gradient_scale() /
                       static_cast<double>(spec.total() == LossTotal::mean ? dx.shape()[0] : 1);
  const TensorRef gradient = accumulates ? route.scratch(dx.type, dx.layout.dense()) : dx;
  const TensorRef kept =
      route.scratch(DataType::float64, dx.shape().with(2, spec.labels().shape()[1] + 1));
  route.add(kernel_step("backward", ctc_gradient_kernel(pass, scale, d_loss, kept, gradient)));
  if (accumulates) route.add(kernel_step("add up", map_kernel(dx, "x0 + x1", {dx, gradient})));
}

SAFEDNN_INLINE void describe_calls(const CtcSpec& spec, CallList& calls) {
  const auto describe = [&](CallDefinition& call, bool backward) {
    const auto padded = [&](Parameter parameter) {
      parameter.read_in_part = true;
      return call.operand(parameter);
    };
    std::vector given{padded(logits_parameter(call, spec)), padded(labels_parameter(spec))};
    const TensorRef result = backward ? declare_dx(call, spec) : declare_loss(call, spec);
    for (const char* const name : {"lengths", "label_lengths"})
      given.push_back(
          call.operand({name, Access::read, DataType::int32, {spec.input().shape()[0]}, 1}));
    const auto d_loss = backward ? declare_d_loss(call, spec) : std::nullopt;
    if (spec.input().shape().empty()) return add_empty_route(call, result);
    call.route("direct", [=, adds = call.accumulates()](Route& route) {
      backward ? write_ctc_backward(route, spec, given, d_loss, result, adds)
               : write_ctc_forward(route, spec, given, result);
    });
  };
  describe(calls.add(Call::forward, spec), false);
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) { describe(call, true); });
}

inline reference::LossAndGradient<double> ctc_on_host(const CtcSpec& spec,
                                                      const HostOperands& given) {
  return reference::loss(spec, given[0], given[1].as<std::int64_t>(),
                         *given.named<std::int32_t>("lengths"),
                         *given.named<std::int32_t>("label_lengths"));
}

SAFEDNN_INLINE HostResults on_host(const CtcSpec& spec, const HostOperands& given) {
  return only_result(ctc_on_host(spec, given).loss);
}

SAFEDNN_INLINE HostResults training_on_host(const CtcSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(weighted(ctc_on_host(spec, given).gradient, *given.named("d_loss"),
                              {spec.input().shape()[0], 1, 1}));
}

}  // namespace safednn::detail
