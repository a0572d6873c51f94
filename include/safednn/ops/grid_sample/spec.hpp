#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// What a grid finds outside the image.
enum class GridPadding : std::uint8_t {
  zeros,
  border,     ///< The nearest pixel.
  reflection  ///< The image, mirrored at -1 and 1.
};

namespace detail {

struct GridSampleArguments : UnaryArguments {
  std::optional<Layout> grid, grid_gradient;
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;

  [[nodiscard]] static const char* name() noexcept { return "grid_sample"; }
};

}  // namespace detail

/// A validated bilinear sampling of an input (N, C, H, W) at the points (x, y) of a grid
/// (N, H', W', 2), which run from -1 to 1 along W and H; or the same in 3-D. The output is
/// (N, C, H', W'), and channels last if the input is. Made by `grid_sample<T>()...spec()`.
class GridSampleSpec : public detail::UnarySpec {
 public:
  GridSampleSpec(DataType type, const detail::GridSampleArguments& arguments)
      : UnarySpec(type, arguments),
        grid_(detail::given(arguments.grid, "grid")),
        grid_gradient_(
            detail::gradient_layout("grid_gradient", arguments.grid_gradient, grid_, trains())),
        padding_(arguments.padding),
        align_corners_(arguments.align_corners) {
    using detail::message;
    const Shape& x = input().shape();
    const Shape& points = grid_.shape();
    detail::require(x.rank() == 4 || x.rank() == 5, [&] {
      return message("input ", x, " has rank ", x.rank(), ". Give (N,C,H,W) or (N,C,D,H,W); a ",
                     "single image still needs a batch axis of 1.");
    });
    detail::require(points.rank() == x.rank() && points[x.rank() - 1] == Integer(axes()), [&] {
      return message("grid is ", points, ", but input ", x, " needs ",
                     axes() == 2 ? "(N,H,W,2)" : "(N,D,H,W,3)", ". Put the coordinates last, ",
                     "with permuted() if memory holds them first.");
    });
    detail::require(points[0] == x[0], [&] {
      return message("grid ", points, " has a batch of ", points[0], ", but input ", x, " has ",
                     x[0], ". Make them equal; broadcast_to() lets all images share one grid.");
    });
    detail::require_filled("input", x, 1);
    detail::require_filled("grid", points, 1);
    Shape y = x;
    for (std::size_t axis = 0; axis < axes(); ++axis) y = y.with(2 + axis, points[1 + axis]);
    place_output(arguments,
                 detail::image_layout(y, detail::has_channels_innermost(input()).value_or(false)));
  }

  /// The number of spatial axes.
  [[nodiscard]] std::size_t axes() const noexcept { return input().rank() - 2; }
  [[nodiscard]] const Layout& grid() const noexcept { return grid_; }

  /// As given; otherwise as the grid, with any broadcast filled out.
  [[nodiscard]] const Layout& grid_gradient() const noexcept { return grid_gradient_; }
  [[nodiscard]] GridPadding padding() const noexcept { return padding_; }
  [[nodiscard]] bool aligns_corners() const noexcept { return align_corners_; }

  friend std::ostream& operator<<(std::ostream& out, const GridSampleSpec& spec) {
    const char* const padding = spec.padding_ == GridPadding::zeros    ? ""
                                : spec.padding_ == GridPadding::border ? ", border padding"
                                                                       : ", reflection padding";
    return out << spec.describe("grid_sample",
                                detail::message(", grid ", spec.grid_, padding,
                                                spec.align_corners_ ? ", aligned corners" : ""))
               << spec.describe_gradient("grid", spec.grid_gradient_, spec.grid_);
  }

 private:
  Layout grid_, grid_gradient_;
  GridPadding padding_;
  bool align_corners_;
};

}  // namespace safednn
