#pragma once

// A pass of a convolution as the matrix product that the large tiles compute.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/detail/kernels/panels.hpp"

namespace safednn::detail {

/// With the axis `inner` fastest, in rows that start `pitch` elements apart.
inline Layout in_rows(const Shape& shape, std::size_t inner, std::int64_t pitch) {
  Integers strides = shape.extents();
  strides[inner] = 1;
  for (std::size_t axis = shape.rank(); axis-- > 2;)
    strides[axis] = std::exchange(pitch, pitch * shape[axis]);
  strides[1 - inner] = pitch;
  return Layout::strided(shape, strides);
}

/// How the kernel reads an image or a filter: in rows that start on a multiple of `bytes`. What
/// fills a row up is never read.
inline Layout in_aligned_rows(const Shape& shape, DataType type, std::size_t inner,
                              std::int64_t bytes) {
  return in_rows(shape, inner,
                 round_up<std::int64_t>(shape[inner], bytes / Integer(size_of(type))));
}

/// The pitch of an image that has its channels last, or is some of the channels of one that has.
/// Nothing unless that is a multiple of `bytes`.
inline std::optional<std::int64_t> pitch_of_channels(const TensorRef& image, std::int64_t bytes) {
  const Shape& shape = image.shape();
  std::int64_t pitch = shape[1];
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (axis != 1 && shape[axis] > 1) pitch = image.layout.strides()[axis];
  }
  const bool suits = pitch >= shape[1] && pitch * Integer(size_of(image.type)) % bytes == 0 &&
                     image.alignment >= default_alignment &&
                     image.layout == in_rows(shape, 1, pitch);
  return suits ? std::optional(pitch) : std::nullopt;
}

/// The same with a row for each channel, which has the pixels of all the images.
inline Layout in_rows_of_pixels(const Shape& shape, DataType type, std::int64_t bytes) {
  Integers strides = Layout(shape.with(1, 1)).strides();
  strides[1] = round_up(shape.with(1, 1).element_count(), bytes / Integer(size_of(type)));
  return Layout::strided(shape, strides);
}

/// From one of the `in_aligned_rows` to the next.
inline std::int64_t pitch_of(const TensorRef& tensor) {
  return tensor.layout.strides()[tensor.shape().rank() - 1];
}

/// The TMA takes rows that start on a word, but is several times slower unless they start on a
/// sector.
inline constexpr std::int64_t word_bytes = 16, sector_bytes = 32;

/// A pass as the kernel sees it. A data gradient is a convolution of `y` with the filter flipped.
struct LargeProduct {
  Pass pass;
  DataType type;
  bool pointwise;
  bool flips;
  bool grouped;   ///< Each panel of channels then has several whole groups.
  Window window;  ///< It has two axes, unless it is a 3-D one, which the kernel does not take.
  std::int64_t pixels, rows, columns;
  std::int64_t channels;  ///< Those of the image for one tap, which are neighbours in memory.
  std::int64_t merged_taps = 1;  ///< The filter's, that count as one.

  explicit LargeProduct(const ConvolutionPass& problem)
      : pass(problem.pass),
        type(problem.type()),
        pointwise(is_pointwise(problem.geometry)),
        flips(problem.geometry.flips_filter != (pass == Pass::backward_data)),
        grouped(problem.geometry.groups > 1),
        window(lifted(pointwise ? Window() : problem.geometry.window, 2)),
        pixels((pass == Pass::backward_data ? problem.x : problem.y)
                   .shape()
                   .with(1, 1)
                   .element_count()),
        rows(pixels),
        columns(problem.result().shape()[1]),
        channels(image_of(problem).shape()[1] / problem.geometry.groups) {
    for (WindowAxis& axis : window) {
      if (pass != Pass::backward_data) break;
      std::swap(axis.input, axis.output);
      axis.before = axis.reach() - 1 - axis.before;
    }
    // Without padding, a row of the window is one run of memory. As one tap, it fills panels
    // better: the pixels then overlap.
    WindowAxis& row = window[window.size() - 1];
    if ((by_pixels() || (pass == Pass::forward && pitch_of(problem.w) == channels)) && !flips &&
        !grouped && channels % terms() != 0 && pitch_of(problem.x) == channels &&
        row.dilation == 1 && row.before == 0 && row.overhang() <= 0) {
      channels *= row.size;
      row.input -= row.size - 1;
      merged_taps = std::exchange(row.size, 1);
    }
    if (!by_pixels()) return;
    rows = problem.w.shape()[0];
    columns = panels() * terms();
    if (is_transposed()) std::swap(rows, columns);
  }

  /// The tensor that the window slides over.
  [[nodiscard]] static const TensorRef& image_of(const ConvolutionPass& problem) noexcept {
    return problem.pass == Pass::backward_data ? problem.y : problem.x;
  }

  /// Whether the terms of a sum are pixels, and not the channels of each tap.
  [[nodiscard]] bool by_pixels() const noexcept { return pass == Pass::backward_filter; }

  /// Whether a filter gradient has its filters along the columns. TF32 can be read across its terms
  /// only on the left, so the windows are there.
  [[nodiscard]] bool is_transposed() const noexcept {
    return by_pixels() && !is_16_bit_float(type);
  }

  /// The result's axis along which the columns run.
  [[nodiscard]] std::size_t column_axis() const noexcept { return is_transposed() ? 0 : 1; }

  /// Whether it needs a source in an order that users' tensors rarely have.
  [[nodiscard]] bool needs_a_copy() const noexcept {
    return pass != Pass::forward && !is_16_bit_float(type);
  }

  /// The filter's axis that has to be innermost. TF32 can be read only along its terms.
  [[nodiscard]] std::size_t inner_filter_axis() const noexcept {
    return pass == Pass::backward_data && !is_16_bit_float(type) ? 0 : 1;
  }

  /// How one of the sources of `problem` has to lie, in rows that start on a multiple of `bytes`.
  [[nodiscard]] Layout layout_for(const ConvolutionPass& problem, const TensorRef& source,
                                  std::int64_t bytes) const {
    if (is_transposed() && &source == &problem.y)
      return in_rows_of_pixels(source.shape(), type, bytes);
    return in_aligned_rows(source.shape(), type, &source == &problem.w ? inner_filter_axis() : 1,
                           bytes);
  }

  [[nodiscard]] Across across() const noexcept {
    if (!is_16_bit_float(type)) return {};
    return {by_pixels(), pass != Pass::forward && !grouped};
  }

  /// Of one step.
  [[nodiscard]] std::int64_t terms() const { return TensorMap::row_elements(type); }

  /// A step of few channels multiplies only the quarters of its terms that have some.
  [[nodiscard]] std::int64_t quarters() const {
    return by_pixels() || grouped ? 4 : divide_up(std::min(channels, terms()), terms() / 4);
  }

  [[nodiscard]] std::int64_t taps() const { return window[0].size * window[1].size; }
  [[nodiscard]] std::int64_t panels() const { return taps() * divide_up(channels, terms()); }
  [[nodiscard]] std::int64_t steps() const {
    return by_pixels() ? divide_up(pixels, terms()) : panels();
  }

  /// Each split's sum is a running one, whose rounding adds up.
  [[nodiscard]] std::int64_t least_splits() const {
    constexpr std::int64_t most_terms = 1 << 17;
    return divide_up(steps(), most_terms / terms());
  }
};

/// Whether the kernels take a pass with these sizes. Floats are multiplied in TF32.
inline bool suits_large_tiles(const ConvolutionPass& problem) {
  const Window& window = problem.geometry.window;
  const auto is_strided = [](const WindowAxis& axis) { return axis.stride > 1; };
  const DataType type = problem.type();
  const std::int64_t groups = problem.geometry.groups, width = problem.w.shape()[1];
  const bool fills_panels = (width == 8 || width == 16 || width == 32 || width == 64) &&
                            problem.w.shape()[0] == groups * width;
  if (groups > 1 &&
      !(fills_panels && is_16_bit_float(type) && problem.pass != Pass::backward_filter))
    return false;
  if ((window.size() > 2 && !is_pointwise(problem.geometry)) ||
      !(is_16_bit_float(type) || type == DataType::float32) ||
      (problem.pass == Pass::backward_data &&
       std::any_of(window.begin(), window.end(), is_strided)))
    return false;
  constexpr std::int64_t most = 1 << 30;  // Coordinates have 32 bits.
  const LargeProduct product(problem);
  return TensorMap::can_slide(product.window[0]) && TensorMap::can_slide(product.window[1]) &&
         std::max({problem.x.shape().with(1, 1).element_count(),
                   problem.y.shape().with(1, 1).element_count(), problem.w.shape()[0],
                   problem.w.shape()[1], product.steps(), product.rows, product.columns}) <= most;
}

/// Whether the results leave in whole words, as byproducts need. Hopper's TMA then takes them, and
/// brings the bias and the residual.
inline bool has_staged_result(const ConvolutionPass& problem) {
  const TensorRef& result = problem.result();
  const auto suits = [&](const TensorRef& tensor) {
    return pitch_of_channels(tensor, word_bytes).has_value();
  };
  const Epilogue& then = problem.epilogue;
  return problem.pass != Pass::backward_filter && is_16_bit_float(result.type) &&
         result.shape()[1] % 8 == 0 && suits(result) && suits(then.residual.value_or(result)) &&
         then.bias.value_or(result).alignment >= 16;
}

}  // namespace safednn::detail
