#pragma once

// What the steps of the optimisers share: the gradient's norm, clipping, loss scaling, and the
// rounded copy.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/reference/optimizer.hpp"

namespace safednn::detail {

/// A step as two row reductions. The `survey` has the whole gradient as one row, and works out what
/// holds for every element. In the `update`, each element is a row of its own.
class OptimizerStep {
 public:
  /// The update's formulas have the parameter `w`, its gradient `g`, the `rate` and the `decay`.
  /// The survey's have `skips`.
  OptimizerStep(CallDefinition& call, const OptimizerSpec& spec)
      : update(spec.parameter().shape(), spec.parameter().shape()),
        survey(spec.measures() ? update.shape : one(), one()),
        spec_(spec),
        w_(declare_state(call, "the parameter")) {
    const TensorRef dw = call.operand({"the gradient", Access::read, spec.parameter_gradient_type(),
                                       spec.gradient(), spec.alignment(), "gradient"});
    update.input("w", w_).input("dw", dw).real("weight_decay", spec.weight_decay());
    update.real("decayed", static_cast<double>(spec.decayed()));
    const bool decays_all = spec.decayed() == spec.parameter().element_count();
    update.value("decay",
                 decays_all ? "weight_decay" : "row_number < index(a.decayed) ? weight_decay : 0");
    update.value("g", "factor * dw");
    spec.measures() ? survey.input("dw", dw).real("scale", spec.gradient_scale())
                    : update.real("factor", spec.gradient_scale());
  }

  /// A tensor like the parameter, which the step updates.
  [[nodiscard]] TensorRef declare_state(CallDefinition& call, const char* name) const {
    return call.operand({name, Access::accumulate, spec_.type(), spec_.parameter(),
                         spec_.alignment(), "parameter"});
  }

  /// Has the update store `formula` in the `state` that it knows as `name`, unless it skips.
  void store(const TensorRef& state, const char* name, const std::string& formula) {
    update.result(state, unless_skipped(name, formula));
  }

  /// Has the survey work out `formula` for the update.
  void hand_on(const char* name, std::string formula) {
    handed_on_.push_back({name, std::move(formula)});
  }

  /// Declares the named operands, which come last, and stores the parameter's new value.
  void finish(CallDefinition& call, const std::string& new_parameter) {
    const DataType real = accumulator_of(spec_.type());
    spec_.learning_rate()
        ? update.real("rate", *spec_.learning_rate())
        : update.input("rate", call.operand({"learning_rate", Access::read, real, Shape(), 1}));
    update.value("new_w", unless_skipped("w", new_parameter)).result(w_, "new_w");
    if (spec_.copy_type())
      update.result(declare_written(call, "rounded_copy", *spec_.copy_type(), spec_.parameter(),
                                    spec_.alignment()),
                    "new_w");
    if (!spec_.measures()) {
      survey.value("skips", "0");
      return;
    }
    std::optional<TensorRef> pair;
    if (spec_.growth_interval())
      pair = call.operand({"loss_scale", Access::accumulate, real, {2}, 1});
    measure(pair);
    if (spec_.reports_norm())
      survey.result(declare_written(call, "gradient_norm", real, Shape(), 1).as(one()), "norm");
  }

  void write(Route& route) const {
    RowReduction first = survey, second = update;
    for (const RowReduction::Value& value : handed_on_) {
      const TensorRef scalar = route.scratch(accumulator_of(spec_.type()), one());
      first.result(scalar, value.formula);
      second.input(value.name, scalar);
    }
    if (!first.results.empty() && !second.shape.empty()) write_row_reduction(route, first);
    write_row_reduction(route, second);
  }

  /// The shape of the survey's row.
  [[nodiscard]] Shape one() const { return Shape(Integers::filled(update.shape.rank(), 1)); }

  RowReduction update, survey;

 private:
  static TensorRef declare_written(CallDefinition& call, const char* name, DataType type,
                                   const Layout& layout, std::size_t alignment) {
    Parameter state{name, Access::accumulate, type, layout, alignment};
    state.written_in_part = true;
    return call.operand(state);
  }

  [[nodiscard]] std::string unless_skipped(const char* old, const std::string& formula) const {
    return spec_.growth_interval() ? message("skips != 0 ? ", old, " : ", formula) : formula;
  }

  void measure(const std::optional<TensorRef>& pair) {
    const auto element = [&](std::int64_t i) { return pair->narrowed(0, i, 1).as(one()); };
    survey.input_or("loss_scale", pair ? std::optional(element(0)) : std::nullopt, 1)
        .real("limit", spec_.clip_norm().value_or(0))
        .scaled_total("all", totals::squares, 0)
        .value("norm", "unscaled(sqrt(all.squares) * (scale / loss_scale), unit)")
        .value("skips", pair ? "!isfinite(norm)" : "0");
    hand_on(
        "factor",
        spec_.clip_norm()
            ? "scale / loss_scale * (norm + Real(1e-6) <= limit ? 1 : limit / (norm + Real(1e-6)))"
            : "scale / loss_scale");
    if (!pair) return;
    hand_on("skips", "skips");
    survey.input("calm", element(1))
        .real("interval", static_cast<double>(*spec_.growth_interval()))
        .value("grows", "calm + 1 >= interval")
        .result(element(0),
                "skips != 0 ? fmax(loss_scale / 2, Real(0x1p-64)) : grows != 0 ? fmin(loss_scale * "
                "2, Real(0x1p64)) : loss_scale")
        .result(element(1), "skips != 0 || grows != 0 ? 0 : calm + 1");
  }

  OptimizerSpec spec_;
  TensorRef w_;
  std::vector<RowReduction::Value> handed_on_;
};

inline void bind_optimizer(OptimizerArguments& arguments, const GivenOperands& given) {
  if (given.named("learning_rate") != nullptr && !arguments.learning_rate)
    arguments.scheduled = true;
  if (const GivenOperands::One* const copy = given.named("rounded_copy"))
    arguments.copy_type = copy->type;
  arguments.reports_norm = arguments.reports_norm || given.named("gradient_norm") != nullptr;
}

/// The named scalars of a step on the host.
struct HostScalars {
  explicit HostScalars(const HostOperands& given) {
    if (const auto scalar = given.named("learning_rate")) rate = scalar->values()[0];
    if (const auto pair = given.named("loss_scale")) {
      loss_scale = pair->values()[0];
      calm = pair->values()[1];
    }
  }

  /// Appends what the step writes to its named operands, to the parameter and its other state.
  [[nodiscard]] HostResults with_named(HostResults state, const OptimizerSpec& spec,
                                       const HostTensor<double>& gradient) const {
    const HostGradient measured(spec, gradient, loss_scale);
    if (spec.copy_type()) state.push_back(converted(state[0], *spec.copy_type()));
    if (spec.growth_interval()) {
      const bool grows = calm + 1 >= static_cast<double>(*spec.growth_interval());
      const double factor = measured.overflowed ? 0.5 : grows ? 2 : 1;
      state.push_back(
          {{2}, {std::clamp(loss_scale * factor, 0x1p-64, 0x1p64), factor == 1 ? calm + 1 : 0}});
    }
    if (spec.reports_norm()) state.push_back({Shape(), {measured.norm}});
    return state;
  }

  std::optional<double> rate;
  double loss_scale = 1, calm = 0;
};

}  // namespace safednn::detail
