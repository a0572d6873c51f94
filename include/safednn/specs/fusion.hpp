#pragma once

// What follows the sums of a convolution or a linear layer: `activation(sums + bias + residual)`.

#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/layout.hpp"
#include "safednn/specs/activation.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn::detail {

/// Which tensor of `y = x * w` is computed from the other two.
enum class Pass : std::uint8_t { forward, backward_data, backward_filter };

inline const char* pass_name(Pass pass) noexcept {
  if (pass == Pass::forward) return "forward";
  return pass == Pass::backward_data ? "backward_data" : "backward_filter";
}

struct FusionArguments {
  bool bias = false;
  bool residual = false;
  std::optional<Layout> residual_layout;
  Activation activation = Activation::identity();
  std::int64_t channel_axis = 1;  ///< Of the output. In a graph, that tells a bias from a residual.
};

template <>
inline constexpr std::string_view tag_of<FusionArguments> = "fusion";

class Fusion {
 public:
  /// (K), if there is one.
  [[nodiscard]] const std::optional<Layout>& bias() const noexcept { return bias_; }
  [[nodiscard]] const std::optional<Layout>& residual() const noexcept { return residual_; }
  [[nodiscard]] const Activation& activation() const noexcept { return activation_; }

 protected:
  void fuse(const FusionArguments& arguments, const Layout& output, std::int64_t channels,
            bool training) {
    activation_ = arguments.activation;
    require(!training || activation_.is_monotonic(), [&] {
      return message("the gradient of ", activation_,
                     " needs the values before it, which fusion does not keep. For training(), "
                     "leave activation() out, and apply it separately with sd::activation().");
    });
    if (arguments.bias) bias_ = Layout{channels};
    if (!arguments.residual) return;
    residual_ = arguments.residual_layout.value_or(output);
    require(residual_->shape() == output.shape(), [&] {
      return message("residual was given as ", residual_->shape(), ", but the output is ",
                     output.shape(), ". Give that shape, with broadcast_to() if it repeats.");
    });
  }

  /// Each setting after a comma.
  void print_fusion(std::ostream& out) const {
    if (bias_) out << ", bias";
    if (residual_) out << ", residual " << *residual_;
    if (!activation_.is_identity()) out << ", " << activation_;
  }

 private:
  std::optional<Layout> bias_;
  std::optional<Layout> residual_;
  Activation activation_ = Activation::identity();
};

}  // namespace safednn::detail
