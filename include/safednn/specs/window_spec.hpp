#pragma once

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
class WindowSpec : public UnarySpec {
 public:
  [[nodiscard]] const Window& window() const noexcept { return window_; }

 protected:
  WindowSpec(DataType type, const WindowArguments& arguments) : UnarySpec(type, arguments) {}

  /// Completes the spec. `channels_last` serves where the input's layout does not tell.
  void place(const WindowArguments& arguments, const Window& window, const Shape& output,
             bool channels_last) {
    window_ = window;
    place_output(arguments,
                 image_layout(output, has_channels_innermost(input()).value_or(channels_last)));
  }

 private:
  Window window_;
};

}  // namespace safednn::detail
