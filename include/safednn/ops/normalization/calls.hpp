#pragma once

// The calls of a norm: their operands, and their routes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/planner/graph_step.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/normalization/backward_kernel.hpp"
#include "safednn/ops/normalization/cudnn.hpp"

namespace safednn::detail {

/// The formula for `(x - mean) * factor`. The difference of halves cannot overflow.
inline std::string normalized(const NormSpec& spec, const char* factor = "inverse") {
  return spec.kind() == NormKind::rms
             ? message("(x * (", factor, "))")
             : message("(fma(x, Real(0.5), mean / -2) * (2 * ", factor, "))");
}

inline std::string normalized_and_shifted(const NormSpec& spec) {
  return message(normalized(spec, "inverse * scale"), " + bias");
}

inline RowReduction norm_forward_rows(const NormSpec& spec, const NormPass& pass) {
  RowReduction reduction(pass.x.shape(), spec.grouped_statistics());
  reduction.input("x", pass.x)
      .input_or("scale", pass.scale, 1)
      .input_or("bias", pass.bias, 0)
      .real("epsilon", spec.epsilon());
  if (pass.running_mean)
    reduction.input("running_mean", *pass.running_mean)
        .input("running_variance", *pass.running_variance);
  if (!spec.measures()) {
    reduction.value("mean", "running_mean").value("inverse", "rsqrt(running_variance + epsilon)");
  } else {
    const TotalKind& kind = spec.kind() == NormKind::rms ? totals::squares : totals::moments;
    reduction.scaled_total("m", kind, spec.epsilon())
        .value("mean", "unscaled(m.mean, unit)")
        .value("inverse", "inverse_deviation(m.squares / n, epsilon, unit)");
  }
  if (pass.running_mean && spec.measures()) {
    reduction.real_at_call("momentum", spec.momentum());
    reduction.result(*pass.running_mean, "(1 - momentum) * running_mean + momentum * mean");
    reduction.result(*pass.running_variance,
                     "(1 - momentum) * running_variance + "
                     "unscaled(unscaled(momentum * m.squares / (n - 1), unit), unit)");
  }
  if (pass.mean) reduction.result(*pass.mean, "mean");
  if (pass.inverse_deviation) reduction.result(*pass.inverse_deviation, "inverse");
  return reduction.then(pass.result, normalized_and_shifted(spec));
}

/// A batch norm's parameters have the rows of its statistics, so one row reduction does for both.
inline void write_norm_backward(Route& route, const NormSpec& spec, const NormPass& pass) {
  const auto start = [&](const Shape& rows) {
    return RowReduction(pass.x.shape(), rows)
        .input("x", pass.x)
        .input("dy", *pass.dy)
        .input_or("mean", pass.mean, 0)
        .input("inverse", *pass.inverse_deviation);
  };
  const bool is_batch = spec.kind() == NormKind::batch;
  const std::string normal = normalized(spec);
  RowReduction reduction = start(spec.grouped_parameters());
  reduction.total("plain", totals::sum, "dy").total("weighted", totals::sum, "dy * " + normal);
  if (pass.scale_gradient)
    reduction.result(*pass.scale_gradient, "weighted.value", pass.adds_to_parameters);
  if (pass.bias_gradient)
    reduction.result(*pass.bias_gradient, "plain.value", pass.adds_to_parameters);
  if (!is_batch) {
    if (!reduction.results.empty()) write_row_reduction(route, reduction);
    reduction = start(spec.grouped_statistics());
    reduction.total("plain", totals::sum, "dy * scale")
        .total("weighted", totals::sum, "dy * scale * " + normal);
  }
  reduction.input_or("scale", pass.scale, 1);
  const char* const each = is_batch ? " * scale / n" : " / n";
  reduction.value("shift", spec.kind() != NormKind::rms ? message("plain.value", each) : "0");
  reduction.value("tilt", message("weighted.value", each));
  // By the running statistics, the gradient does not depend on x, which may be infinite.
  const std::string formula = spec.measures()
                                  ? message("inverse * (dy * scale - shift - ", normal, " * tilt)")
                                  : "inverse * (dy * scale)";
  write_row_reduction(route, reduction.then(pass.result, formula, pass.adds_to_result));
}

/// cuDNN's graph for a layer or RMS norm that saves nothing.
inline CudnnGraph norm_graph(const NormSpec& spec, const NormPass& pass) {
  const std::int64_t width = spec.parameters().element_count();
  require<Unsupported>(pass.scale && (pass.bias || spec.kind() == NormKind::rms) &&
                           spec.alignment() >= default_alignment && width % 8 == 0 &&
                           pass.x.layout.span() <= int_limit,
                       [] {
                         return "it is given a scale, a layer norm's bias, and aligned rows of a "
                                "multiple of 8";
                       });
  const auto as_rows = [&](const TensorRef& tensor) {
    return all_packed(tensor).as(Layout::strided(
        {tensor.layout.element_count() / width, width, 1, 1}, {width, 1, width, width}));
  };
  CudnnGraph g;
  const auto x = g.input(as_rows(pass.x));
  const auto scale = g.input(as_rows(*pass.scale));
  const auto bias = pass.bias ? std::optional(g.input(as_rows(*pass.bias))) : std::nullopt;
  g.output(g.normalize_rows(spec.kind() == NormKind::layer, x, scale, bias, spec.epsilon()),
           as_rows(pass.result));
  return g;
}

class NormCalls {
 public:
  static void describe(const NormSpec& spec, CallList& calls) {
    const NormCalls of(spec);
    of.describe_forward(calls.add(Call::forward, spec), /*saves=*/false);
    if (spec.trains()) of.describe_forward(calls.add(Call::forward_saving, spec), /*saves=*/true);
    const auto backward = [&](CallDefinition& call) { of.describe_backward(call); };
    calls.add_gradient(Call::backward, spec, backward);
    if (spec.has_scale() || spec.has_bias())
      calls.add_gradient(Call::backward, spec, backward, "parameters");
  }

  explicit NormCalls(const NormSpec& spec) noexcept : spec_(spec) {}

  /// For a graph, the saving forward call in two halves. This one stores only the statistics.
  void describe_measuring(CallDefinition& call) const {
    const TensorRef x = grouped(call.input("x", spec_.input(), "input"));
    NormPass pass{x, x};
    declare_saved_statistics(call, Access::write, pass);
    declare_running_statistics(call, pass);
    call.totals = norm_forward_rows(spec_, pass);
    call.totals->elements.reset();
    add_row_reduction_route(call, *call.totals);
  }

  void describe_applying(CallDefinition& call) const {
    NormPass pass{grouped(call.input("x", spec_.input(), "input")),
                  grouped(call.result("y", spec_.output(), "output"))};
    declare_saved_statistics(call, Access::read, pass);
    RowReduction elements(pass.x.shape(), spec_.grouped_statistics());
    elements.input("x", pass.x)
        .input_or("mean", pass.mean, 0)
        .input("inverse", *pass.inverse_deviation);
    elements.input_or("scale", parameter(call, spec_.has_scale(), "scale"), 1);
    elements.input_or("bias", parameter(call, spec_.has_bias(), "bias"), 0);
    add_row_reduction_route(call, elements.then(pass.result, normalized_and_shifted(spec_)));
  }

 private:
  [[nodiscard]] TensorRef grouped(const TensorRef& tensor) const {
    return tensor.as(spec_.grouped(tensor.layout));
  }

  [[nodiscard]] std::optional<TensorRef> parameter(CallDefinition& call, bool exists,
                                                   const char* name,
                                                   Access access = Access::read) const {
    if (!exists) return std::nullopt;
    return call
        .operand({name, access, spec_.parameter_type(), spec_.parameters(), spec_.alignment()})
        .as(spec_.grouped_parameters());
  }

  [[nodiscard]] std::optional<TensorRef> gradient(CallDefinition& call, bool exists,
                                                  const char* name, const char* of) const {
    if (!exists) return std::nullopt;
    const Access access = gradient_access(call.variant().adds_to_others);
    return call
        .operand_gradient(of, {name, access, spec_.parameter_gradient_type(), spec_.parameters(),
                               spec_.alignment()})
        .as(spec_.grouped_parameters());
  }

  void declare_saved_statistics(CallDefinition& call, Access access, NormPass& pass) const {
    const Shape& rows = spec_.grouped_statistics();
    if (spec_.kind() != NormKind::rms)
      pass.mean = declare_statistics(call, access, "the saved means", spec_, rows);
    pass.inverse_deviation =
        declare_statistics(call, access, "the saved inverse deviations", spec_, rows);
  }

  void declare_running_statistics(CallDefinition& call, NormPass& pass) const {
    const Access of_running = spec_.measures() ? Access::accumulate : Access::read;
    pass.running_mean = parameter(call, spec_.has_running_statistics(), "running_mean", of_running);
    pass.running_variance =
        parameter(call, spec_.has_running_statistics(), "running_variance", of_running);
  }

  void describe_forward(CallDefinition& call, bool saves) const {
    NormPass pass{grouped(saves ? call.input("x", spec_.input(), "input")
                                : call.input_or_result("x", spec_.input(), "input")),
                  grouped(call.result("y", spec_.output(), "output"))};
    if (saves) declare_saved_statistics(call, Access::write, pass);
    if (spec_.measures() && spec_.has_running_statistics()) call.take_number("momentum");
    pass.scale = parameter(call, spec_.has_scale(), "scale");
    pass.bias = parameter(call, spec_.has_bias(), "bias");
    declare_running_statistics(call, pass);

    add_row_reduction_route(call, norm_forward_rows(spec_, pass));
    // It compiles a kernel for each number of rows.
    if (spec_.kind() >= NormKind::layer && !saves && spec_.parameter_type() == spec_.type() &&
        !pass.x.shape().empty())
      call.route("cuDNN", [spec = spec_, pass](Route& route) {
        require_sound(route.platform(), NormJob{spec.type()});
        route.add(graph_step("forward", norm_graph(spec, pass)));
      });
    add_batch_norm_route(call, pass);
  }

  void describe_backward(CallDefinition& call) const {
    const TensorRef x = grouped(call.input("x", spec_.input(), "input"));
    NormPass pass{x, x};
    declare_saved_statistics(call, Access::read, pass);
    // With one row, dy could be taken for the gradient of a parameter, which is written first.
    const bool may_be_dx = !call.accumulates() && spec_.input().shape() != spec_.parameters();
    pass.dy = grouped(declare_dy(call, spec_, may_be_dx));
    pass.result = grouped(declare_dx(call, spec_));
    pass.scale_gradient = gradient(call, spec_.has_scale(), "the scale's gradient", "scale");
    pass.bias_gradient = gradient(call, spec_.has_bias(), "the bias's gradient", "bias");
    pass.scale = parameter(call, spec_.has_scale(), "scale");
    pass.adds_to_result = call.accumulates();
    pass.adds_to_parameters = call.variant().adds_to_others;

    call.may_tally = NormBackwardKernel::suits(spec_, pass);
    if (call.may_tally)
      call.route("one pass", [spec = spec_, pass](Route& route) {
        NormBackwardKernel::write(route, spec, pass);
      });
    call.route("reduction",
               [spec = spec_, pass](Route& route) { write_norm_backward(route, spec, pass); });
    add_batch_norm_route(call, pass);
  }

  /// It comes second: it is slower than the row reduction, and in channels last by 15 times or
  /// more.
  void add_batch_norm_route(CallDefinition& call, const NormPass& pass) const {
    if (spec_.kind() != NormKind::batch) return;
    std::optional<ReductionJob> job;
    if (spec_.measures()) job = reduction_job(pass.x, spec_.parameters(), /*shrinks=*/true);
    add_descriptor_route(
        call, [spec = spec_, pass] { return cudnn_batch_norm(spec, pass); }, job);
  }

  const NormSpec& spec_;
};

}  // namespace safednn::detail
