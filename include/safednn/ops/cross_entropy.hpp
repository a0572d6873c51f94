#pragma once

#include <string>
#include <vector>

#include "safednn/ops/common/loss_builder.hpp"
#include "safednn/ops/cross_entropy/spec.hpp"
#include "safednn/ops/softmax.hpp"

namespace safednn {
namespace detail {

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

inline std::vector<CallDefinition> cross_entropy_calls(const CrossEntropySpec& spec) {
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const CrossEntropyWriter writer(forward, spec);
  const TensorRef loss = declare_loss(forward, spec);
  forward.route("reduction", [=](Route& route) { writer.forward(route, loss); });
  calls.add_gradient("backward", [&](CallDefinition& call) {
    const CrossEntropyWriter again(call, spec);
    call.route("reduction", [again, dx = declare_dx(call, spec), adds = call.accumulates()](
                                Route& route) { again.backward(route, dx, adds); });
  });
  return calls.take();
}

}  // namespace detail

/// A planned softmax cross-entropy. The loss of 16-bit logits is a float.
template <class T>
class CrossEntropy : public detail::LossOperation<T, CrossEntropySpec> {
 public:
  using Arguments = detail::CrossEntropyArguments;
  using detail::LossOperation<T, CrossEntropySpec>::LossOperation;
  static constexpr auto calls_of = detail::cross_entropy_calls;
};

template <class T>
class CrossEntropyBuilder : public detail::LossBuilder<CrossEntropyBuilder<T>, CrossEntropy<T>> {
  using Arguments = detail::CrossEntropyArguments;

 public:
  using detail::LossBuilder<CrossEntropyBuilder, CrossEntropy<T>>::LossBuilder;

  /// That of the classes: 1 unless told, as in PyTorch. A negative one counts from the end.
  [[nodiscard]] CrossEntropyBuilder axis(Integer which) const {
    return this->with(&Arguments::axis, which);
  }

  /// Samples with this label have no loss, and do not count in the mean.
  [[nodiscard]] CrossEntropyBuilder ignore_label(Integer label) const {
    return this->with(&Arguments::ignored_label, label);
  }

  /// The share of each target that is spread evenly over all the classes.
  [[nodiscard]] CrossEntropyBuilder label_smoothing(double share) const {
    return this->with(&Arguments::smoothing, share);
  }
};

/// Starts a cross-entropy on logits. It needs `input()` and `labels()`.
template <class T = void>
[[nodiscard]] CrossEntropyBuilder<T> cross_entropy(DataType type = data_type_of<T>) {
  return CrossEntropyBuilder<T>(type);
}

}  // namespace safednn
