#pragma once

#include <cstddef>
#include <optional>
#include <ostream>

#include "safednn/specs/fusion.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct LinearArguments : UnaryArguments, FusionArguments {
  std::optional<Layout> weight;
  std::optional<Layout> weight_gradient;

  [[nodiscard]] static const char* name() noexcept { return "linear"; }
};

template <>
inline constexpr std::string_view tag_of<LinearArguments> = "linear";

}  // namespace detail

/// A validated `y = activation(x W^T + bias + residual)`, for an input (..., inputs) and a weight
/// (outputs, inputs), as in PyTorch. The output is packed unless given. Made by
/// `linear<T>()...spec()`.
class LinearSpec : public detail::UnarySpec, public detail::Fusion {
 public:
  LinearSpec(DataType type, const detail::LinearArguments& arguments)
      : UnarySpec(type, arguments),
        weight_(detail::given(arguments.weight, "weight")),
        weight_gradient_(detail::gradient_layout("weight_gradient", arguments.weight_gradient,
                                                 weight_, trains())) {
    using detail::message;
    const Shape& x = input().shape();
    const Shape& w = weight_.shape();
    detail::require(w.rank() == 2 && x.rank() >= 1, [&] {
      return message("input is ", x, " and weight ", w,
                     ", but they must be (...,inputs) and (outputs,inputs). For a batch of "
                     "weights, use matmul().");
    });
    detail::require_filled("weight", w, 0);
    const std::size_t last = x.rank() - 1;
    detail::require(x[last] == w[1], [&] {
      return message(
          "input ", x, " has ", x[last], " features, but weight ", w, " takes ", w[1], ". ",
          x[last] == w[0]
              ? "A weight is (outputs,inputs): give its layout.transposed(), or in a "
                "graph w.transposed()."
              : "Features are the last axis alone: flatten an image with view.as({n, c * h * w}).");
    });
    place_output(arguments, x.with(last, w[0]));
    fuse(arguments, output(), w[0], trains());
  }

  [[nodiscard]] const Layout& weight() const noexcept { return weight_; }
  [[nodiscard]] const Layout& weight_gradient() const noexcept { return weight_gradient_; }

  friend std::ostream& operator<<(std::ostream& out, const LinearSpec& spec) {
    out << spec.describe("linear", detail::message(", weight ", spec.weight_))
        << spec.describe_gradient("weight", spec.weight_gradient_, spec.weight_);
    spec.print_fusion(out);
    return out;
  }

 private:
  Layout weight_;
  Layout weight_gradient_;
};

}  // namespace safednn
