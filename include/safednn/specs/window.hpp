#pragma once

// The geometry of a sliding window, which convolution and pooling share.

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <type_traits>

#include "safednn/core/integers.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// Padding that makes the output `ceil(input / stride)` long, as in ONNX. An odd total puts the
/// extra element after the input (`same_upper`, also TensorFlow's and PyTorch's "same") or before.
enum class Padding : std::uint8_t { same_upper, same_lower };

/// One number for all spatial axes, or a list with exactly one per axis.
class PerAxis {
 public:
  template <class T, std::enable_if_t<detail::is_integer<T>, int> = 0>
  PerAxis(T value) : values_{value}, for_all_(true) {}
  PerAxis(Integer value) : values_{value}, for_all_(true) {}
  PerAxis(std::initializer_list<Integer> values) : values_(values) {}

  template <class Range, detail::if_integer_range<Range> = 0>
  PerAxis(const Range& values) : values_(values) {}

  /// One value per axis, each from `least` to `INT_MAX`. Errors call the argument `name`.
  [[nodiscard]] Integers expand(std::size_t rank, const char* name, std::int64_t least) const;

 private:
  Integers values_;
  bool for_all_ = false;
};

/// A window's way along one spatial axis.
struct WindowAxis {
  std::int64_t input = 1;   ///< The extent that the window slides over.
  std::int64_t output = 1;  ///< The number of its positions.
  std::int64_t size = 1;    ///< The number of its taps.
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;  ///< Padding.
  std::int64_t after = 0;

  /// Elements from the first tap to the last.
  [[nodiscard]] std::int64_t reach() const noexcept { return dilation * (size - 1) + 1; }

  /// Where `tap` lands when the window is at `position`. Padding is outside `[0, input)`.
  [[nodiscard]] std::int64_t source(std::int64_t position, std::int64_t tap) const noexcept {
    return position * stride - before + tap * dilation;
  }

  /// The padding that the last window reaches into; negative if it stops short of the end.
  [[nodiscard]] std::int64_t overhang() const noexcept {
    return source(output - 1, size - 1) + 1 - input;
  }
};

inline constexpr std::size_t max_spatial_rank = 3;

/// One entry per spatial axis. Held in place, so that a spec that was moved from is still whole.
class Window {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] const WindowAxis* begin() const noexcept { return axes_.data(); }
  [[nodiscard]] const WindowAxis* end() const noexcept { return axes_.data() + size_; }
  [[nodiscard]] WindowAxis* begin() noexcept { return axes_.data(); }
  [[nodiscard]] WindowAxis* end() noexcept { return axes_.data() + size_; }
  const WindowAxis& operator[](std::size_t axis) const { return axes_.at(axis); }
  WindowAxis& operator[](std::size_t axis) { return axes_.at(axis); }
  void push_back(const WindowAxis& axis) { axes_.at(size_++) = axis; }

 private:
  std::array<WindowAxis, max_spatial_rank> axes_;
  std::size_t size_ = 0;
};

namespace detail {

struct PaddingArgument {
  PerAxis before = 0;
  PerAxis after = 0;
  std::optional<Padding> same;
};

/// What a builder of convolution or pooling has been told.
struct WindowArguments : UnaryArguments {
  std::optional<PerAxis> stride;
  PerAxis dilation = 1;
  PaddingArgument padding;
};

const char* axis_name(std::size_t axis, std::size_t spatial_rank);

const char* axes_legend(std::size_t spatial_rank);

/// The extents after N and C.
Integers spatial_extents(const Shape& shape);

/// One field of every axis.
Integers collect(const Window& window, std::int64_t WindowAxis::*field);

Shape image_shape(std::int64_t batch, std::int64_t channels, Integers spatial);

/// A window with its size, stride, dilation and explicit padding, not yet laid on an input.
Window unplaced_window(const WindowArguments& arguments, const Integers& size,
                       const PerAxis& default_stride);

/// Lays `window` on `input`. In ceil mode a last window may overhang the padding, provided that it
/// starts before the input ends.
Window slide(Window window, const Shape& input, std::optional<Padding> same, bool ceil_mode);

/// The window whose positions are the elements of `input`, for a transposed convolution. It slides
/// over the output, and `output_padding` is taken off its padding after.
Window spread(Window window, const Shape& input, std::optional<Padding> same,
              const PerAxis& output_padding);

/// `window` with trivial axes in front, up to `rank`.
Window lifted(const Window& window, std::size_t rank);

/// The layout of an image or a filter, to match.
Layout lifted(Layout layout, std::size_t spatial_rank);

/// The settings that differ from a plain window, each after a comma.
std::string describe(const Window& window);

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/window-inl.hpp"
#endif
