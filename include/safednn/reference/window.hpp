#pragma once

// The loops that the references of convolution and pooling share.

#include <cstddef>
#include <cstdint>

#include "safednn/specs/window.hpp"

namespace safednn::detail {

/// Walks a window over one channel of one image. Offsets are row-major within that channel.
class WindowWalk {
 public:
  explicit WindowWalk(const Window& window) : axes_(lifted(window, max_spatial_rank)) {}

  [[nodiscard]] std::size_t inputs() const { return product(&WindowAxis::input); }
  [[nodiscard]] std::size_t outputs() const { return product(&WindowAxis::output); }
  [[nodiscard]] std::size_t taps() const { return product(&WindowAxis::size); }

  /// Calls `visit(input, tap, output)` for each tap that lands in the input, the taps of one
  /// window in row-major order.
  template <class Visit>
  void for_each_tap(const Visit& visit) const {
    const WindowAxis& d = axes_[0];
    const WindowAxis& h = axes_[1];
    const WindowAxis& w = axes_[2];
    along(d, [&](std::int64_t in_d, std::int64_t tap_d, std::int64_t out_d) {
      along(h, [&](std::int64_t in_h, std::int64_t tap_h, std::int64_t out_h) {
        along(w, [&](std::int64_t in_w, std::int64_t tap_w, std::int64_t out_w) {
          visit(static_cast<std::size_t>((in_d * h.input + in_h) * w.input + in_w),
                static_cast<std::size_t>((tap_d * h.size + tap_h) * w.size + tap_w),
                static_cast<std::size_t>((out_d * h.output + out_h) * w.output + out_w));
        });
      });
    });
  }

 private:
  template <class Visit>
  static void along(const WindowAxis& axis, const Visit& visit) {
    for (std::int64_t tap = 0; tap < axis.size; ++tap) {
      for (std::int64_t output = 0; output < axis.output; ++output) {
        const std::int64_t input = axis.source(output, tap);
        if (input >= 0 && input < axis.input) visit(input, tap, output);
      }
    }
  }

  [[nodiscard]] std::size_t product(std::int64_t WindowAxis::*field) const {
    return static_cast<std::size_t>(axes_[0].*field * axes_[1].*field * axes_[2].*field);
  }

  Window axes_;
};

}  // namespace safednn::detail
