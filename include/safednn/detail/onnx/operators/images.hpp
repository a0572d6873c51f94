#pragma once

// Convolution, pooling and resampling.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "safednn/detail/onnx/call.hpp"
#include "safednn/ops/affine_grid.hpp"
#include "safednn/ops/convolution.hpp"
#include "safednn/ops/grid_sample.hpp"
#include "safednn/ops/pooling.hpp"
#include "safednn/ops/resize.hpp"
#include "safednn/ops/scatter_elements.hpp"

namespace safednn::detail::onnx {

/// The attributes of a window, with one value for each spatial axis.
struct WindowAttributes {
  Integers strides, dilations, before, after;
  std::optional<Padding> same;

  explicit WindowAttributes(const Call& c)
      : WindowAttributes(c, std::max<std::size_t>(c.shape().rank(), 2) - 2) {}

  WindowAttributes(const Call& c, std::size_t axes) {
    const auto list = [&](const char* name, std::size_t count, std::int64_t usual) {
      std::vector<std::int64_t> values = c.node.list(name);
      if (values.empty()) values.assign(count, usual);
      require(values.size() == count, [&] {
        return message("it has ", values.size(), ' ', name, " for an input of ", c.shape(),
                       ". Check that input's rank.");
      });
      return values;
    };
    strides = list("strides", axes, 1);
    dilations = list("dilations", axes, 1);
    const std::vector<std::int64_t> pads = list("pads", 2 * axes, 0);
    before = gsl::span(pads).first(axes);
    after = gsl::span(pads).last(axes);
    const std::string automatic = c.node.text("auto_pad", "NOTSET");
    if (automatic == "SAME_UPPER") same = Padding::same_upper;
    if (automatic == "SAME_LOWER") same = Padding::same_lower;
  }

  template <class Builder>
  [[nodiscard]] Builder given_to(const Builder& builder) const {
    const Builder spaced = builder.stride(strides).dilation(dilations);
    return same ? spaced.padding(*same) : spaced.padding(before, after);
  }
};

template <class Builder>
Symbol convolved(const Call& c, Builder builder, const Symbol& x) {
  const Symbol w = c[1];
  Graph::Named bias;
  if (c.has(2)) bias.push_back(safednn::bias(c[2]));
  builder = builder.groups(c.node.integer("group", 1));
  // The graph would choose this layout too, but only after the views of the result were made.
  const Shape shape = builder.input(x.shape()).filter(w.shape()).spec().output().shape();
  if (is_16_bit_float(x.type()) && shape[1] >= 8)
    builder = builder.output(Layout::channels_last(shape));
  return c.graph.apply(builder, x, w, bias);
}

inline Results convolve(const Call& c) {
  const Symbol x = c[0];
  return convolved(c, WindowAttributes(c).given_to(convolution(x.type())), x);
}

inline Results convolve_transposed(const Call& c) {
  const Symbol x = c[0];
  WindowAttributes window(c);
  const std::size_t axes = window.strides.size();
  Integers extra = c.node.list("output_padding");
  const Integers wanted = c.node.list("output_shape");
  if (extra.empty()) extra = Integers::filled(axes, 0);
  for (std::size_t i = 0; i < axes && (window.same || !wanted.empty()); ++i) {
    const std::int64_t extent = x.shape()[2 + i],
                       stride = std::min<std::int64_t>(window.strides[i], INT32_MAX);
    const std::int64_t reach =
        (c.shape(1)[2 + i] - 1) * std::min<std::int64_t>(window.dilations[i], INT32_MAX) + 1;
    const std::int64_t excess =
        (extent - 1) * stride + reach + extra[i] -
        (wanted.empty() ? extent * stride : wanted[wanted.size() - axes + i]);
    const std::int64_t total = std::max<std::int64_t>(excess, 0);
    extra[i] += total - excess;
    window.before[i] = window.same == Padding::same_upper ? total / 2 : total - total / 2;
    window.after[i] = total - window.before[i];
  }
  window.same.reset();
  return convolved(c, window.given_to(transposed_convolution(x.type())).output_padding(extra), x);
}

template <class Builder>
Symbol pooled(const Call& c, const Builder& builder, const Symbol& x) {
  const WindowAttributes window(c);
  return c.graph.apply(window.given_to(builder.window(Integers(c.node.list("kernel_shape"))))
                           .ceil_mode(c.node.flag("ceil_mode") && !window.same),
                       x);
}

/// ONNX's tests count the overhang of such a window, and ONNX Runtime does not.
inline const char* unclear_divisor(const Node& node) {
  const auto exceeds = [&](const char* name, std::int64_t least) {
    const std::vector<std::int64_t> all = node.list(name);
    return std::any_of(all.begin(), all.end(), [&](std::int64_t one) { return one > least; });
  };
  const bool is_unclear =
      exceeds("dilations", 1) && exceeds("ceil_mode", 0) && exceeds("count_include_pad", 0);
  return is_unclear ? "dilations with ceil_mode and count_include_pad, on which runtimes disagree"
                    : nullptr;
}

/// Adds each column to its block of an image. A border of one pixel takes all that is padding.
inline Results folded_columns(const Call& c) {
  const Integers image = c.list(1), block = c.list(2);
  const auto require_that = [&](bool fits) {
    require(fits, [&] {
      return message("the columns ", c.shape(), " are not the blocks of ", join(block, "x"),
                     " in an image of ", join(image, "x"),
                     ". Check the sizes of the model's inputs.");
    });
  };
  require_that(c.shape().rank() == 3 && block.size() == image.size());
  require<Unsupported>(image.size() <= max_spatial_rank, [&] {
    return message("its image has ", image.size(), " axes. Fold up to 3 at a time.");
  });
  const WindowAttributes given(c, image.size());
  WindowArguments arguments;
  arguments.dilation = given.dilations;
  arguments.padding = {given.before, given.after, std::nullopt};
  const Window window =
      slide(unplaced_window(arguments, block, given.strides),
            image_shape(1, 1, PerAxis(image).expand(image.size(), "image size", 1)), std::nullopt,
            /*ceil_mode=*/false);

  const Integers blocks = collect(window, &WindowAxis::output);
  const std::int64_t taps = Shape(block).element_count(), columns = Shape(blocks).element_count();
  require_that(c.shape()[1] > 0 && c.shape()[1] % taps == 0 && c.shape()[2] == columns);
  Integers first, bordered;
  for (const WindowAxis& axis : window) {
    first.push_back(axis.before > 0 ? 1 : 0);
    bordered.push_back((axis.before > 0 ? 1 : 0) + axis.input + (axis.after > 0 ? 1 : 0));
  }
  const Shape whole(joined({c.shape()[0], c.shape()[1] / taps}, bordered));

  Symbol pixels = c.constant({{1, 1}, {0.0}}, DataType::int64);  // For each tap of each column.
  for (std::size_t i = 0; i < image.size(); ++i) {
    const Shape all{pixels.shape()[0], block[i], pixels.shape()[1], blocks[i]};
    const Symbol place = c.positions(all, 1) * window[i].dilation +
                         c.positions(all, 3) * window[i].stride + (first[i] - window[i].before);
    pixels = reshaped(pixels.reshaped({all[0], 1, all[2], 1}) * bordered[i] +
                          minimum(maximum(place, 0), bordered[i] - 1),
                      {all[0] * all[1], all[2] * all[3]});
  }
  const Shape planes{count_between(whole, 0, 2), Shape{taps, columns}.element_count()};
  const Symbol x = reshaped(c[0], planes);
  const Symbol zeros =
      c.scalar(0, x.type()).broadcast_to(planes.with(1, Shape(bordered).element_count()));
  Symbol y = c.graph
                 .apply(scatter_elements(x.type()).axis(1).add(), zeros,
                        expanded(pixels.reshaped(planes.with(0, 1)), planes), x)
                 .reshaped(whole);
  for (std::size_t i = 0; i < image.size(); ++i) y = y.slice(2 + i, first[i], first[i] + image[i]);
  return y;
}

inline Results resized(const Call& c) {
  const Symbol x = c[0];
  const std::size_t rank = x.shape().rank();
  const Integers axes =
      c.node.find("axes") != nullptr ? Integers(c.node.list("axes")) : counting(0, rank);
  const bool has_sizes = c.has(3) && !c.shape(3).empty();
  const std::vector<double> given = c.values(has_sizes ? 3 : 2).values();
  require(given.size() == axes.size() && !given.empty(), [&] {
    return message("it has ", given.size(), " sizes or scales for ", axes.size(),
                   " axes. Run onnx.checker on the model.");
  });
  std::vector<double> ratios = given;
  for (std::size_t i = 0; has_sizes && i < axes.size(); ++i)
    ratios[i] /= static_cast<double>(x.shape()[axis_of(x.shape(), axes[i])]);
  const std::string aspect =
      has_sizes ? c.node.text("keep_aspect_ratio_policy", "stretch") : "stretch";
  if (aspect == "not_larger")
    ratios.assign(axes.size(), double{*std::min_element(ratios.begin(), ratios.end())});
  if (aspect == "not_smaller")
    ratios.assign(axes.size(), double{*std::max_element(ratios.begin(), ratios.end())});

  Integers sizes = x.shape().extents();
  std::vector<double> scales(rank, 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = axis_of(x.shape(), axes[i]);
    const double exact = static_cast<double>(sizes[axis]) * ratios[i];
    scales[axis] = ratios[i];
    // A scale is a float, and so is its product with the extent.
    sizes[axis] =
        saturating_cast<std::int64_t>(has_sizes ? exact + 0.5 : double{static_cast<float>(exact)});
  }

  constexpr std::array modes{Interpolation::nearest, Interpolation::linear, Interpolation::cubic};
  constexpr std::array places{Coordinates::half_pixel, Coordinates::half_pixel_symmetric,
                              Coordinates::pytorch_half_pixel, Coordinates::align_corners,
                              Coordinates::asymmetric};
  constexpr std::array roundings{Rounding::round_prefer_floor, Rounding::round_prefer_ceil,
                                 Rounding::floor, Rounding::ceil};
  const Interpolation mode =
      modes.at(index_in({"nearest", "linear", "cubic"}, c.node.text("mode", "nearest")));
  const auto builder =
      resize(x.type())
          .size(sizes)
          .interpolation(mode)
          .coordinates(
              places.at(index_in({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                  "align_corners", "asymmetric"},
                                 c.node.text("coordinate_transformation_mode", "half_pixel"))))
          .rounding(
              roundings.at(index_in({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"},
                                    c.node.text("nearest_mode", "round_prefer_floor"))))
          .cubic_coefficient(c.node.real("cubic_coeff_a", -0.75))
          .exclude_outside(c.node.flag("exclude_outside"))
          .antialias(c.node.flag("antialias") && mode != Interpolation::nearest);
  return c.graph.apply(has_sizes && aspect == "stretch" ? builder : builder.scale(scales), x);
}

inline Results sampled(const Call& c) {
  constexpr std::array paddings{GridPadding::zeros, GridPadding::border, GridPadding::reflection};
  return c.graph.apply(grid_sample(c[0].type())
                           .padding(paddings.at(index_in({"zeros", "border", "reflection"},
                                                         c.node.text("padding_mode", "zeros"))))
                           .align_corners(c.node.flag("align_corners")),
                       c[0], c[1]);
}

inline Results grid_of(const Call& c) {
  const Shape size(c.list(1));
  return c.graph.apply(
      affine_grid(c[0].type())
          .size(extents_between(size, std::min<std::size_t>(size.rank(), 2), size.rank()))
          .align_corners(c.node.flag("align_corners")),
      c[0]);
}

inline std::vector<Rule> image_rules() {
  using C = const Call&;
  using R = Results;
#define SAFEDNN_WINDOW \
  "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides "
  return {
      {"Conv", convolve, "xxx", SAFEDNN_WINDOW "group", Range::product},
      {"ConvTranspose", convolve_transposed, "xxx",
       SAFEDNN_WINDOW "group output_padding output_shape", Range::product},
      {"MaxPool",
       [](C c) -> R {
         const Symbol x = floating(c[0]);
         return pooled(c, max_pooling(x.type()), x).to(c[0].type());
       },
       "x", SAFEDNN_WINDOW "ceil_mode storage_order"},
      {"AveragePool",
       [](C c) -> R {
         return pooled(
             c, average_pooling(c[0].type()).count_padding(c.node.flag("count_include_pad")), c[0]);
       },
       "x", SAFEDNN_WINDOW "ceil_mode count_include_pad", Range::kept, 1, unclear_divisor},
      {"Col2Im", folded_columns, "xhh", "dilations pads strides"},
      {"Resize", resized, "xthh",
       "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
       "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
       "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
       "coordinate_transformation_mode="
       "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric"},
      // In 16 bits, a coordinate would miss its pixel.
      {"GridSample", sampled, "xx",
       "align_corners mode=linear|bilinear padding_mode=zeros|border|reflection", Range::precise},
      {"AffineGrid", grid_of, "xh", "align_corners", Range::precise},
  };
#undef SAFEDNN_WINDOW
}

}  // namespace safednn::detail::onnx
