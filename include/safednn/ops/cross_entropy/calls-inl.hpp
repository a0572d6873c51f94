#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "safednn/ops/common/loss_calls.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/cross_entropy.hpp"
#include "safednn/ops/cross_entropy/kernels.hpp"
#include "safednn/ops/cross_entropy/reference.hpp"
#include "safednn/ops/softmax/rows.hpp"

namespace safednn::detail {

/// Describes a call that writes the loss, its gradient, or both in one pass over the logits.
class CrossEntropyWriter {
 public:
  static void describe(CallDefinition& call, const CrossEntropySpec& spec) {
    const CrossEntropyWriter writer(call, spec);
    if (writer.pass_.dx && !call.accumulates() && has_long_rows(spec))
      call.route("long rows",
                 [=](Route& route) { writer.write(route, /*in_shared_memory=*/true); });
    call.route("reduction", [=](Route& route) { writer.write(route, /*in_shared_memory=*/false); });
  }

 private:
  CrossEntropyWriter(CallDefinition& call, const CrossEntropySpec& spec)
      : spec_(spec),
        pass_{call.operand(logits_parameter(call, spec)),
              per_row(call.operand(labels_parameter(spec))),
              spec.ignored_label()
                  ? message("label != int64_t(", static_cast<std::uint64_t>(*spec.ignored_label()),
                            "ull)")
                  : "true"} {
    const Call kind = call.variant().call;
    if (kind != Call::forward) pass_.d_loss = declare_d_loss(call, spec);
    if (pass_.d_loss && !totals_up()) pass_.d_loss = per_row(*pass_.d_loss);
    if (kind != Call::backward) loss_ = declare_loss(call, spec);
    if (kind != Call::forward) pass_.dx = declare_dx(call, spec);
    pass_.accumulates = call.accumulates();
  }

  [[nodiscard]] bool totals_up() const noexcept { return spec_.total() != LossTotal::each; }

  void write(Route& route, bool in_shared_memory) const {
    EntropyPass pass = pass_;
    if (loss_) pass.each = totals_up() ? route.scratch(loss_->type, spec_.rows()) : per_row(*loss_);
    if (pass.dx && spec_.total() == LossTotal::mean && spec_.ignored_label()) {
      RowReduction samples = over_samples();
      pass.count = route.scratch(spec_.output_type(), samples.rows);
      write_row_reduction(
          route, samples.total("all", totals::sum, pass.counts).result(*pass.count, "all.value"));
    }
    if (in_shared_memory) {
      route.add(
          kernel_step("the rows", long_rows_kernel(spec_, pass, route.platform().shared_bytes())));
    } else {
      write_row_reduction(route, over_rows(pass));
    }
    if (!loss_ || !totals_up()) return;
    RowReduction samples = over_samples().input("loss", *pass.each);
    write_row_reduction(route, total_losses(samples, spec_, "loss", pass.counts, *loss_));
  }

  [[nodiscard]] RowReduction over_rows(const EntropyPass& pass) const {
    RowReduction rows = softmax_rows(pass.x, spec_.rows());
    rows.input("label", pass.labels)
        .real("smoothing", spec_.label_smoothing())
        .index_terms()
        .checks_values();
    if (pass.each) {
      rows.total("own", totals::sum, "i == label ? x : 0");
      std::string loss = "most - own.value + log(e.sum)";
      if (spec_.label_smoothing() > 0) {
        rows.total("all", totals::sum, "x");
        loss += " + smoothing * (own.value - all.value / n)";
      }
      rows.result(*pass.each, if_valid(loss));
    }
    if (!pass.dx) return rows;
    const auto samples = static_cast<double>(spec_.rows().element_count());
    rows.real("scale", spec_.gradient_scale())
        .input_or("d_loss", pass.d_loss, 1)
        .input_or("count", pass.count, spec_.total() == LossTotal::mean ? samples : 1)
        .value("factor", "scale * d_loss / count");
    const std::string slope = message(
        '(', softmax_formula, " - smoothing / n - (i == label ? 1 - smoothing : 0)) * factor");
    return rows.then(*pass.dx, if_valid(slope), pass.accumulates);
  }

  [[nodiscard]] TensorRef per_row(const TensorRef& tensor) const {
    return tensor.as(tensor.layout.unsqueezed(spec_.axis()));
  }

  [[nodiscard]] RowReduction over_samples() const {
    return RowReduction(spec_.rows(), Shape(Integers::filled(spec_.rows().rank(), 1)))
        .input("label", pass_.labels);
  }

  [[nodiscard]] std::string if_valid(const std::string& formula) const {
    const char* const is_class =
        R"(in_range(a, "a cross-entropy's labels", label, 0, int64_t(a.n) - 1))";
    return message("!(", pass_.counts, ") ? 0 : ", is_class, " ? ", formula,
                   " : INFINITE - INFINITE");
  }

  CrossEntropySpec spec_;
  EntropyPass pass_;
  std::optional<TensorRef> loss_;
};

SAFEDNN_INLINE void describe_calls(const CrossEntropySpec& spec, CallList& calls) {
  const auto describe = [&](CallDefinition& call) { CrossEntropyWriter::describe(call, spec); };
  describe(calls.add(Call::forward, spec));
  calls.add_gradient(Call::backward, spec, describe);
  if (spec.is_inner()) describe(calls.add(Call::forward_backward, spec));
}

SAFEDNN_INLINE HostResults on_host(const CrossEntropySpec& spec, const HostOperands& given) {
  return only_result(reference::loss(spec, given[0], given[1].as<std::int64_t>()).loss);
}

SAFEDNN_INLINE HostResults training_on_host(const CrossEntropySpec& spec, Call call,
                                            const HostOperands& given) {
  const auto [loss, gradient] = reference::loss(spec, given[0], given[1].as<std::int64_t>());
  HostResults results = only_result(weighted(gradient, given[2], spec.rows()));
  if (call == Call::forward_backward) results.insert(results.begin(), loss);
  return results;
}

}  // namespace safednn::detail
