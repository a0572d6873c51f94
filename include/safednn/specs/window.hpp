#pragma once

// The geometry of a sliding window, which convolution and pooling share.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include "safednn/core/error.hpp"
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
  [[nodiscard]] Integers expand(std::size_t rank, const char* name, std::int64_t least) const {
    detail::require(for_all_ || values_.size() == rank, [&] {
      return detail::message(
          name, ' ', values_, " has ", values_.size(), " value(s), but the problem is ", rank,
          "-D. Give one per spatial axis, or one number without braces for all.");
    });
    constexpr std::int64_t most = std::numeric_limits<int>::max();
    for (const std::int64_t value : values_) {
      detail::require(value >= least && value <= most, [&] {
        return detail::message(name, ' ', value, " is out of range. Give a value from ", least,
                               " to ", most, '.');
      });
    }
    return for_all_ ? Integers::filled(rank, values_[0]) : values_;
  }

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

inline const char* axis_name(std::size_t axis, std::size_t spatial_rank) {
  constexpr std::array<const char*, max_spatial_rank> names{"depth", "height", "width"};
  return spatial_rank == 1 ? "length" : names.at(max_spatial_rank - spatial_rank + axis);
}

inline const char* axes_legend(std::size_t spatial_rank) {
  constexpr std::array<const char*, max_spatial_rank> legends{"(N,C,L)", "(N,C,H,W)",
                                                              "(N,C,D,H,W)"};
  return legends.at(spatial_rank - 1);
}

/// The extents after N and C.
inline Integers spatial_extents(const Shape& shape) {
  Integers extents;
  for (std::size_t axis = 2; axis < shape.rank(); ++axis) extents.push_back(shape[axis]);
  return extents;
}

/// One field of every axis.
inline Integers collect(const Window& window, std::int64_t WindowAxis::*field) {
  Integers values;
  for (const WindowAxis& axis : window) values.push_back(axis.*field);
  return values;
}

inline Shape image_shape(std::int64_t batch, std::int64_t channels, Integers spatial) {
  spatial.insert(0, channels);
  spatial.insert(0, batch);
  return Shape(spatial);
}

/// A window with its size, stride, dilation and explicit padding, not yet laid on an input.
inline Window unplaced_window(const WindowArguments& arguments, const Integers& size,
                              const PerAxis& default_stride) {
  const std::size_t rank = size.size();
  const Integers sizes = PerAxis(size).expand(rank, "window size", 1);
  const Integers strides = arguments.stride.value_or(default_stride).expand(rank, "stride", 1);
  const Integers dilations = arguments.dilation.expand(rank, "dilation", 1);
  const Integers before = arguments.padding.before.expand(rank, "padding", 0);
  const Integers after = arguments.padding.after.expand(rank, "padding", 0);
  Window window;
  for (std::size_t i = 0; i < rank; ++i) {
    window.push_back({1, 1, sizes[i], strides[i], dilations[i], before[i], after[i]});
  }
  return window;
}

inline void split_padding(WindowAxis& axis, std::int64_t total, Padding same) {
  const std::int64_t shared = std::max<std::int64_t>(total, 0);
  axis.before = same == Padding::same_upper ? shared / 2 : shared - shared / 2;
  axis.after = total - axis.before;
}

/// Lays `window` on `input`. In ceil mode a last window may overhang the padding, provided that it
/// starts before the input ends.
inline Window slide(Window window, const Shape& input, std::optional<Padding> same,
                    bool ceil_mode) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis.input = input[i + 2];
    if (same) {
      axis.output = divide_up(axis.input, axis.stride);
      axis.before = 0;
      split_padding(axis, std::max<std::int64_t>(axis.overhang(), 0), *same);
      continue;
    }
    const std::int64_t padded = axis.before + axis.input + axis.after;
    const std::int64_t travel = padded - axis.reach() + (ceil_mode ? axis.stride - 1 : 0);
    require(travel >= 0, [&] {
      const char* const name = axis_name(i, window.size());
      return message("the output's ", name, " would be under 1: the window covers ", axis.reach(),
                     " elements (size ", axis.size, ", dilation ", axis.dilation, "), but input ",
                     input, " has ", name, ' ', padded, " with padding (", axis.before, ',',
                     axis.after, "). Add padding, or use a smaller window.");
    });
    axis.output = travel / axis.stride + 1;
    if (ceil_mode && axis.source(axis.output - 1, 0) >= axis.input) --axis.output;
  }
  return window;
}

/// The window whose positions are the elements of `input`, for a transposed convolution. It slides
/// over the output, and `output_padding` is taken off its padding after.
inline Window spread(Window window, const Shape& input, std::optional<Padding> same,
                     const PerAxis& output_padding) {
  const Integers extra = output_padding.expand(window.size(), "output_padding", 0);
  const Window given = window;
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const char* const name = axis_name(i, window.size());
    require(extra[i] < std::max(axis.stride, axis.dilation), [&] {
      return message("output_padding ", extra[i], " along the ", name, " is not under the stride ",
                     axis.stride, " or the dilation ", axis.dilation,
                     ". It only chooses among the ",
                     "sizes that one stride allows: use less padding() for a larger output.");
    });
    axis.output = input[i + 2];
    require(axis.output <= max_elements / axis.stride, [&] {
      return message("the output's ", name, " overflows with stride ", axis.stride, ". Check it.");
    });
    const std::int64_t full = (axis.output - 1) * axis.stride + axis.reach() + extra[i];
    if (same) split_padding(axis, full - axis.output * axis.stride, *same);
    axis.input = full - axis.before - axis.after;
    require(axis.input >= 1, [&] {
      return message("the output's ", name, " would be ", axis.input, ": input ", input,
                     " spreads to ", full, ", and padding ", collect(given, &WindowAxis::before),
                     " before and ", collect(given, &WindowAxis::after), " after crops ",
                     axis.before + axis.after, " from that. Use less padding.");
    });
    axis.after -= extra[i];
  }
  return window;
}

/// `window` with trivial axes in front, up to `rank`.
inline Window lifted(const Window& window, std::size_t rank) {
  Window result;
  while (result.size() + window.size() < rank) result.push_back({});
  for (const WindowAxis& axis : window) result.push_back(axis);
  return result;
}

/// The layout of an image or a filter, to match.
inline Layout lifted(Layout layout, std::size_t spatial_rank) {
  while (layout.rank() < spatial_rank + 2) layout = layout.unsqueezed(2);
  return layout;
}

/// The settings that differ from a plain window, each after a comma.
inline std::string describe(const Window& window) {
  std::string text;
  const Integers ones = Integers::filled(window.size(), 1);
  const Integers strides = collect(window, &WindowAxis::stride);
  const Integers dilations = collect(window, &WindowAxis::dilation);
  const Integers before = collect(window, &WindowAxis::before);
  const Integers after = collect(window, &WindowAxis::after);
  if (strides != ones) text += message(", stride ", strides);
  if (dilations != ones) text += message(", dilation ", dilations);
  if (before != after) {
    text += message(", padding ", before, " before and ", after, " after");
  } else if (before != Integers::filled(window.size(), 0)) {
    text += message(", padding ", before);
  }
  return text;
}

}  // namespace detail
}  // namespace safednn
