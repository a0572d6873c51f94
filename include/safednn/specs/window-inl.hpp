#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "safednn/specs/window.hpp"

namespace safednn {

SAFEDNN_INLINE Integers PerAxis::expand(std::size_t rank, const char* name,
                                        std::int64_t least) const {
  detail::require(for_all_ || values_.size() == rank, [&] {
    return detail::message(name, ' ', values_, " has ", values_.size(),
                           " value(s), but the problem is ", rank,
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

namespace detail {

SAFEDNN_INLINE const char* axis_name(std::size_t axis, std::size_t spatial_rank) {
  constexpr std::array<const char*, max_spatial_rank> names{"depth", "height", "width"};
  return spatial_rank == 1 ? "length" : names.at(max_spatial_rank - spatial_rank + axis);
}

SAFEDNN_INLINE const char* axes_legend(std::size_t spatial_rank) {
  constexpr std::array<const char*, max_spatial_rank> legends{"(N,C,L)", "(N,C,H,W)",
                                                              "(N,C,D,H,W)"};
  return legends.at(spatial_rank - 1);
}

SAFEDNN_INLINE Integers spatial_extents(const Shape& shape) {
  Integers extents;
  for (std::size_t axis = 2; axis < shape.rank(); ++axis) extents.push_back(shape[axis]);
  return extents;
}

SAFEDNN_INLINE Integers collect(const Window& window, std::int64_t WindowAxis::*field) {
  Integers values;
  for (const WindowAxis& axis : window) values.push_back(axis.*field);
  return values;
}

SAFEDNN_INLINE Shape image_shape(std::int64_t batch, std::int64_t channels, Integers spatial) {
  spatial.insert(0, channels);
  spatial.insert(0, batch);
  return Shape(spatial);
}

SAFEDNN_INLINE Window unplaced_window(const WindowArguments& arguments, const Integers& size,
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

SAFEDNN_INLINE Window slide(Window window, const Shape& input, std::optional<Padding> same,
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

SAFEDNN_INLINE Window spread(Window window, const Shape& input, std::optional<Padding> same,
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

SAFEDNN_INLINE Window lifted(const Window& window, std::size_t rank) {
  Window result;
  while (result.size() + window.size() < rank) result.push_back({});
  for (const WindowAxis& axis : window) result.push_back(axis);
  return result;
}

SAFEDNN_INLINE Layout lifted(Layout layout, std::size_t spatial_rank) {
  while (layout.rank() < spatial_rank + 2) layout = layout.unsqueezed(2);
  return layout;
}

SAFEDNN_INLINE std::string describe(const Window& window) {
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
