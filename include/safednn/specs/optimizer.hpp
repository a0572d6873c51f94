#pragma once

// What the specs of the optimisers share.

#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/overlap.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

/// As in PyTorch's `GradScaler`.
inline constexpr std::int64_t usual_growth_interval = 2000;

struct OptimizerArguments : ResultArguments {
  std::optional<Layout> parameter;
  std::optional<Layout> gradient;
  std::optional<double> learning_rate;
  bool scheduled = false;
  std::optional<double> weight_decay;
  std::optional<std::int64_t> decayed;
  double gradient_scale = 1;
  std::optional<double> clip_norm;
  bool reports_norm = false;
  std::optional<std::int64_t> growth_interval;
  std::optional<DataType> copy_type;
};

template <>
inline constexpr std::string_view tag_of<OptimizerArguments> = "optimizer";

class OptimizerSpec : public ResultSpec {
 public:
  /// Also the layout of what the optimiser keeps for each element.
  [[nodiscard]] const Layout& parameter() const noexcept { return output(); }
  [[nodiscard]] const Layout& gradient() const noexcept { return gradient_; }

  /// None if each call brings its own.
  [[nodiscard]] const std::optional<double>& learning_rate() const noexcept {
    return learning_rate_;
  }
  [[nodiscard]] double weight_decay() const noexcept { return weight_decay_; }

  /// How many of the elements, from the first, the weight decay applies to.
  [[nodiscard]] std::int64_t decayed() const {
    return decayed_.value_or(parameter().element_count());
  }
  [[nodiscard]] double gradient_scale() const noexcept { return gradient_scale_; }
  [[nodiscard]] const std::optional<double>& clip_norm() const noexcept { return clip_norm_; }
  [[nodiscard]] bool reports_norm() const noexcept { return reports_norm_; }

  /// With loss scaling, the scale doubles after this many steps without an overflow.
  [[nodiscard]] const std::optional<std::int64_t>& growth_interval() const noexcept {
    return growth_interval_;
  }

  /// That of the parameter's rounded copy, if there is one.
  [[nodiscard]] const std::optional<DataType>& copy_type() const noexcept { return copy_type_; }

  /// Whether a step first needs the norm of the whole gradient.
  [[nodiscard]] bool measures() const noexcept {
    return clip_norm_ || growth_interval_ || reports_norm_;
  }

 protected:
  OptimizerSpec(DataType type, const OptimizerArguments& arguments, double usual_decay)
      : ResultSpec(type, arguments),
        gradient_(
            layout_or("gradient", arguments.gradient, given(arguments.parameter, "parameter"))),
        weight_decay_(within("weight_decay", arguments.weight_decay.value_or(usual_decay), 0)),
        decayed_(arguments.decayed),
        gradient_scale_(within("gradient_scale", arguments.gradient_scale, 0)),
        clip_norm_(arguments.clip_norm),
        reports_norm_(arguments.reports_norm),
        growth_interval_(arguments.growth_interval),
        copy_type_(arguments.copy_type) {
    if (!arguments.scheduled)
      learning_rate_ = within("learning_rate", given(arguments.learning_rate, "learning_rate"), 0);
    const Layout& layout = *arguments.parameter;
    require_writable("parameter", layout);
    require(!clip_norm_ || within("clip_norm", *clip_norm_, 0) > 0, [] {
      return "clip_norm(0) would clear every gradient. Give a limit such as 1, or leave it out.";
    });
    if (growth_interval_)
      static_cast<void>(within("loss_scaling", static_cast<double>(*growth_interval_), 1, 1 << 24));
    require(
        !decayed_ || (layout.rank() == 1 && *decayed_ >= 0 && *decayed_ <= layout.shape()[0]), [&] {
          return message("decayed(", *decayed_, ") does not suit the parameter ", layout.shape(),
                         ". Give a parameter of one axis, and a count up to its length.");
        });
    require(!copy_type_ || (is_16_bit_float(*copy_type_) && !is_16_bit_float(type)), [&] {
      return message("a parameter of ", type, " has no rounded copy of ", *copy_type_,
                     ". Keep the parameter in float, and the copy in sd::half or sd::bfloat16.");
    });
    place_output(arguments, layout);
  }

  /// The start of its text, and the end.
  void print_start(std::ostream& out, const char* name) const {
    out << name << '<' << type() << ">: parameter " << parameter() << ", gradient " << gradient_
        << describe_type("gradient", parameter_gradient_type()) << " times " << gradient_scale_;
    if (learning_rate_) out << ", learning rate " << *learning_rate_;
  }
  void print_end(std::ostream& out) const {
    out << ", weight decay " << weight_decay_;
    if (decayed_) out << " on the first " << *decayed_;
    if (clip_norm_) out << ", clipped to " << *clip_norm_;
    if (reports_norm_) out << ", with the norm";
    if (growth_interval_) out << ", loss scale growing every " << *growth_interval_;
    if (copy_type_) out << ", with a copy in " << *copy_type_;
  }

 private:
  Layout gradient_;
  std::optional<double> learning_rate_;
  double weight_decay_;
  std::optional<std::int64_t> decayed_;
  double gradient_scale_;
  std::optional<double> clip_norm_;
  bool reports_norm_;
  std::optional<std::int64_t> growth_interval_;
  std::optional<DataType> copy_type_;
};

}  // namespace safednn::detail
