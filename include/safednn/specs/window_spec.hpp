#pragma once

#include <cstddef>
#include <string>

#include "safednn/core/data_type.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/specs/rules.hpp"
#include "safednn/specs/window.hpp"

namespace safednn::detail {

inline void require_image(const Shape& input) {
  require(input.rank() >= 3 && input.rank() <= 5, [&] {
    return message("input ", input, " has rank ", input.rank(), ", but must be (N,C,L), ",
                   "(N,C,H,W) or (N,C,D,H,W). ",
                   input.rank() < 3 ? "Add leading 1s for the batch and the channels."
                                    : "Merge the leading axes into the batch.");
  });
}

/// What the specs of convolution and pooling share.
class WindowSpec {
 public:
  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] const Window& window() const noexcept { return window_; }
  [[nodiscard]] const Layout& input() const noexcept { return input_; }

  /// As given; otherwise channels last if the input is, and packed if not.
  [[nodiscard]] const Layout& output() const& noexcept { return output_; }
  [[nodiscard]] Layout output() const&& noexcept { return output_; }

  /// Whether the gradients are planned too.
  [[nodiscard]] bool trains() const noexcept { return trains_; }

  /// As given; otherwise as the tensors that they are the gradients of.
  [[nodiscard]] const Layout& input_gradient() const noexcept { return input_gradient_; }
  [[nodiscard]] const Layout& output_gradient() const noexcept { return output_gradient_; }

 protected:
  WindowSpec(DataType type, const WindowArguments& arguments)
      : type_(floating_point(type)),
        alignment_(valid_alignment(arguments.alignment, type)),
        trains_(arguments.training),
        input_(given(arguments.input, "input")),
        input_gradient_(
            gradient_layout("input_gradient", arguments.input_gradient, input_, trains_)) {}

  /// Completes the spec. `channels_last` serves where the input's layout does not tell.
  void place(const WindowArguments& arguments, const Window& window, const Shape& output,
             bool channels_last) {
    window_ = window;
    const bool last = has_channels_innermost(input_).value_or(channels_last);
    output_ = writable_layout_or("output", arguments.output, image_layout(output, last));
    require_training_for("output_gradient", arguments.output_gradient, trains_);
    output_gradient_ = layout_or("output_gradient", arguments.output_gradient, output_);
  }

  [[nodiscard]] std::string describe_gradients() const {
    if (!trains_) return {};
    std::string text = ", training";
    if (input_gradient_ != input_) text += message(", input gradient ", input_gradient_);
    if (output_gradient_ != output_) text += message(", output gradient ", output_gradient_);
    return text;
  }

 private:
  DataType type_;
  std::size_t alignment_;
  bool trains_;
  Layout input_;
  Layout input_gradient_;
  Layout output_{Shape()};
  Layout output_gradient_{Shape()};
  Window window_;
};

}  // namespace safednn::detail
