#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/ops/grid_sample/kernel_source.hpp"
#include "safednn/ops/grid_sample/spec.hpp"

namespace safednn::detail {

/// The kernels of one pass. `x` is the input or its gradient, and `y` the output or its gradient.
class GridKernels {
 public:
  GridKernels(const GridSampleSpec& spec, const TensorRef& x, const TensorRef& grid,
              const TensorRef& y)
      : spec_(spec), x_(x), grid_(grid), y_(y) {}

  [[nodiscard]] KernelCall forward() const {
    return over_points("grid_sample", grid_sample_source, usual_split(), /*in_blocks=*/true);
  }

  [[nodiscard]] KernelCall scatter() const {
    // Neighbouring threads then add to neighbouring addresses.
    const Split split = is_channels_last() ? Split{1, power_of_two_for(channels(), 32)} : Split();
    KernelCall call = over_points("grid_scatter", grid_scatter_source, split, /*in_blocks=*/true);
    call.define(message("using Sum = ", x_.type, ';'));
    return call;
  }

  [[nodiscard]] KernelCall gather(bool accumulates) const {
    const Split split{power_of_two_for(channels(), 16)};
    const Shape image(without(x_.shape().extents(), 1));
    const std::int64_t pixels = image.with(0, 1).element_count();
    const Shape parts{image[0], divide_up(channels(), split.lanes),
                      divide_up<std::int64_t>(pixels, 32)};
    KernelCall call = start("grid_gather", grid_gather_source, split);
    call.constant("ACCUMULATES", accumulates ? 1 : 0);
    call.divisors("part", parts.extents());
    call.divisors("image_extent", image.extents());
    call.strides("packed", Layout(image).strides());
    call.index_argument("pixels", pixels);
    call.index_argument("points", points() / image[0]);
    call.index_argument("warps", parts.element_count());
    call.set_blocks(divide_up(parts.element_count() * 32, block_threads));
    return call;
  }

  [[nodiscard]] KernelCall grid_gradient(const TensorRef& d_grid, bool accumulates) const {
    Split split = usual_split();
    // Its blocks cannot share a point, so few points need larger teams.
    split.team = std::max(
        split.team,
        power_of_two_for(std::min(enough_threads / 4 / points(), channels() / split.lanes), 32));
    KernelCall call =
        over_points("grid_gradient", grid_gradient_source, split, /*in_blocks=*/false);
    call.constant("ACCUMULATES", accumulates ? 1 : 0);
    add_tensor(call, "d_grid", d_grid, spec_.axes() + 1);
    return call;
  }

 private:
  /// To fill any GPU.
  static constexpr std::int64_t enough_threads = 1 << 18;

  /// How a point's channels are shared out.
  struct Split {
    std::int64_t lanes = 4;  ///< Those that a thread takes at a time.
    std::int64_t team = 1;
    bool packed = false;  ///< Whether they are one access, in both images.
  };

  [[nodiscard]] std::int64_t channels() const { return x_.shape()[1]; }
  [[nodiscard]] std::int64_t points() const { return y_.layout.element_count() / channels(); }
  [[nodiscard]] bool is_channels_last() const {
    return has_channels_innermost(x_.layout).value_or(false);
  }

  [[nodiscard]] Split usual_split() const {
    if (!is_channels_last()) return {};
    const auto widest = [](const TensorRef& image) {
      return widest_pack(image, image.shape().extents(), image.layout.strides(), 1);
    };
    const std::int64_t lanes = std::min(widest(x_), widest(y_));
    if (lanes == 1) return {4, power_of_two_for(channels() / 4, 32)};
    return {lanes, power_of_two_for(channels() / lanes, 32), /*packed=*/true};
  }

  static Integers without(const Integers& values, std::size_t axis) {
    Integers rest;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i != axis) rest.push_back(values[i]);
    }
    return rest;
  }

  /// With `<name>_step` along `axis`, and the strides of the others.
  static void add_tensor(KernelCall& call, const std::string& name, const TensorRef& tensor,
                         std::size_t axis) {
    Integers strides = tensor.layout.strides();
    for (std::size_t i = 0; i < strides.size(); ++i) {
      if (tensor.shape()[i] == 1) strides[i] = 0;
    }
    call.tensor(name, tensor);
    call.strides(name, without(strides, axis));
    call.index_argument(name + "_step", strides[axis]);
  }

  [[nodiscard]] KernelCall start(const char* name, const char* body, const Split& split) const {
    KernelCall call(name, message(grid_cell_source, body));
    call.define(
        message("using T = ", spec_.type(), ";\nusing Real = ", accumulator_of(spec_.type()), ';'));
    call.constant("AXES", Integer(spec_.axes()));
    call.constant("ALIGNS_CORNERS", spec_.aligns_corners() ? 1 : 0);
    call.constant("REFLECTS", spec_.padding() == GridPadding::reflection ? 1 : 0);
    call.constant("MARGIN", spec_.padding() == GridPadding::zeros ? 2 : 0);
    call.constant("LANES", split.lanes);
    call.constant("TEAM", split.team);
    call.constant("PACKED", split.packed ? 1 : 0);
    add_tensor(call, "x", x_, 1);
    add_tensor(call, "y", y_, 1);
    add_tensor(call, "grid", grid_, spec_.axes() + 1);
    Integers sizes;
    for (std::size_t i = 0; i < spec_.axes(); ++i)
      sizes.push_back(x_.shape()[spec_.axes() + 1 - i]);
    call.index_arguments("size", sizes);
    call.divisors("extent", without(y_.shape().extents(), 1));
    call.index_argument("channels", channels());
    call.index_argument("count", points());
    return call;
  }

  /// With `in_blocks`, several blocks share the channels if the points are few.
  [[nodiscard]] KernelCall over_points(const char* name, const char* body, const Split& split,
                                       bool in_blocks) const {
    KernelCall call = start(name, body, split);
    const std::int64_t threads = points() * split.team;
    const std::int64_t most =
        std::min<std::int64_t>(divide_up(channels(), split.team * split.lanes), 1024);
    call.set_blocks(divide_up(threads, block_threads),
                    in_blocks ? std::min(divide_up(4 * enough_threads, threads), most) : 1);
    return call;
  }

  const GridSampleSpec& spec_;
  TensorRef x_, grid_, y_;
};

}  // namespace safednn::detail
