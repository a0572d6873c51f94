#pragma once

#include <ostream>

#include "safednn/core/floating_point.hpp"
#include "safednn/specs/optimizer.hpp"

namespace safednn {
namespace detail {

struct AdamWArguments : OptimizerArguments {
  double first_beta = 0.9, second_beta = 0.999;
  double epsilon = 1e-8;

  [[nodiscard]] static const char* name() noexcept { return "adamw"; }
};

}  // namespace detail

/// A validated step of PyTorch's AdamW, with its defaults. Made by `adamw<T>()...spec()`.
class AdamWSpec : public detail::OptimizerSpec {
 public:
  AdamWSpec(DataType type, const detail::AdamWArguments& arguments)
      : OptimizerSpec(type, arguments, /*usual_decay=*/0.01),
        first_beta_(arguments.first_beta),
        second_beta_(arguments.second_beta),
        epsilon_(detail::within("epsilon", arguments.epsilon, 1e-30, 1)) {
    detail::require(!detail::is_16_bit_float(type), [&] {
      return detail::message(
          "its averages would stall in ", type,
          ". Keep the parameter in float: adamw<float>().rounded_copy<sd::", type, ">().");
    });
    const auto is_share = [](double beta) {
      return detail::is_finite(beta) && beta >= 0 && beta < 1;
    };
    detail::require(is_share(first_beta_) && is_share(second_beta_), [&] {
      return detail::message("betas(", first_beta_, ", ", second_beta_,
                             ") is out of range. Give each from 0 up to but not including 1.");
    });
  }

  /// What a step keeps of the average of the gradients, and of that of their squares.
  [[nodiscard]] double first_beta() const noexcept { return first_beta_; }
  [[nodiscard]] double second_beta() const noexcept { return second_beta_; }
  [[nodiscard]] double epsilon() const noexcept { return epsilon_; }

  friend std::ostream& operator<<(std::ostream& out, const AdamWSpec& spec) {
    spec.print_start(out, "adamw");
    out << ", betas " << spec.first_beta_ << " and " << spec.second_beta_ << ", epsilon "
        << spec.epsilon_;
    spec.print_end(out);
    return out;
  }

 private:
  double first_beta_, second_beta_, epsilon_;
};

}  // namespace safednn
