#pragma once

#include <cstdint>
#include <string>

#include "safednn/ops/common/loss_calls.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/cross_entropy.hpp"
#include "safednn/ops/cross_entropy/reference.hpp"
#include "safednn/ops/softmax/rows.hpp"

namespace safednn::detail {

class CrossEntropyWriter {
 public:
  CrossEntropyWriter(CallDefinition& call, const CrossEntropySpec& spec)
      : spec_(spec),
        x_(call.input("x", spec.input(), "input")),
        labels_(per_row(call.operand(labels_parameter(spec)))),
        counts_(spec.ignored_label()
                    ? message("label != int64_t(",
                              static_cast<std::uint64_t>(*spec.ignored_label()), "ull)")
                    : "true") {}

  void forward(Route& route, const TensorRef& output) const {
    const bool totals_up = spec_.total() != LossTotal::each;
    const TensorRef each = totals_up ? route.scratch(output.type, spec_.rows()) : per_row(output);
    RowReduction reduction = start();
    reduction.total("own", totals::sum, "i == label ? x : 0");
    std::string loss = "most - own.value + log(e.sum)";
    if (spec_.label_smoothing() > 0) {
      reduction.total("all", totals::sum, "x");
      loss += " + smoothing * (own.value - all.value / n)";
    }
    write_row_reduction(route, reduction.result(each, if_valid(loss)));
    if (!totals_up) return;
    RowReduction samples = over_samples().input("loss", each);
    write_row_reduction(route, total_losses(samples, spec_, "loss", counts_, output));
  }

  void backward(Route& route, const TensorRef& dx, bool accumulates) const {
    RowReduction reduction = start().real("scale", spec_.gradient_scale());
    if (spec_.total() == LossTotal::mean && spec_.ignored_label()) {
      RowReduction samples = over_samples();
      const TensorRef count = route.scratch(spec_.output_type(), samples.rows);
      write_row_reduction(route,
                          samples.total("all", totals::sum, counts_).result(count, "all.value"));
      reduction.input("count", count);
    } else {
      reduction.real("count", spec_.total() == LossTotal::mean
                                  ? static_cast<double>(labels_.layout.element_count())
                                  : 1);
    }
    reduction.value("factor", "scale / count");
    write_row_reduction(
        route, reduction.then(dx,
                              if_valid(message(
                                  '(', softmax_formula,
                                  " - smoothing / n - (i == label ? 1 - smoothing : 0)) * factor")),
                              accumulates));
  }

 private:
  [[nodiscard]] TensorRef per_row(const TensorRef& tensor) const {
    return tensor.as(tensor.layout.unsqueezed(spec_.axis()));
  }

  [[nodiscard]] RowReduction start() const {
    return softmax_rows(x_, spec_.rows())
        .input("label", labels_)
        .real("smoothing", spec_.label_smoothing())
        .index_terms()
        .checks_values();
  }

  [[nodiscard]] RowReduction over_samples() const {
    return RowReduction(spec_.rows(), Shape(Integers::filled(x_.shape().rank(), 1)))
        .input("label", labels_);
  }

  [[nodiscard]] std::string if_valid(const std::string& formula) const {
    const char* const is_class =
        R"(in_range(a, "a cross-entropy's labels", label, 0, int64_t(a.n) - 1))";
    return message("!(", counts_, ") ? 0 : ", is_class, " ? ", formula, " : INFINITE - INFINITE");
  }

  CrossEntropySpec spec_;
  TensorRef x_, labels_;
  std::string counts_;
};

SAFEDNN_INLINE void describe_calls(const CrossEntropySpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const CrossEntropyWriter writer(forward, spec);
  const TensorRef loss = declare_loss(forward, spec);
  forward.route("reduction", [=](Route& route) { writer.forward(route, loss); });
  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const CrossEntropyWriter again(call, spec);
    call.route("reduction", [again, dx = declare_dx(call, spec), adds = call.accumulates()](
                                Route& route) { again.backward(route, dx, adds); });
  });
}

SAFEDNN_INLINE HostResults on_host(const CrossEntropySpec& spec, const HostOperands& given) {
  return only_result(reference::loss(spec, given[0], given[1].as<std::int64_t>()).loss);
}

}  // namespace safednn::detail
