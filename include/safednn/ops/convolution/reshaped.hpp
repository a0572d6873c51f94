#pragma once

// A convolution as another one with more channels and a smaller window, which tensor cores do
// better.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/kernels/convolution.hpp"
#include "safednn/ops/common/image_format.hpp"
#include "safednn/ops/convolution/patch_kernels.hpp"

namespace safednn::detail {

/// Which taps of the window move into the channels.
enum class Gathered : std::uint8_t {
  none,     ///< The channels are only padded.
  strides,  ///< Those within one stride: space to depth. No element is repeated.
  rows,     ///< Those, and all along the last axis.
  all       ///< A pointwise convolution is left.
};

class Reshaping {
 public:
  /// Takes one group, and a filter that is not flipped unless nothing is gathered.
  Reshaping(const ConvolutionPass& problem, Gathered gathered, ImageFormat format)
      : given_(problem), format_(format), inner_(problem.geometry) {
    for (std::size_t i = 0; i < inner_.window.size(); ++i) {
      const WindowAxis axis = problem.geometry.window[i];
      const bool whole = gathered == Gathered::all ||
                         (gathered == Gathered::rows && i + 1 == inner_.window.size());
      if (!whole && (gathered == Gathered::none || axis.stride == 1 || axis.dilation > 1)) {
        of_x_.push_back({axis.input, axis.input});
        of_w_.push_back({axis.size, axis.size});
        continue;
      }
      const std::int64_t taps = whole ? axis.size : std::min(axis.size, axis.stride);
      const std::int64_t size = divide_up(axis.size, taps);
      const std::int64_t positions = axis.output + size - 1;
      of_x_.push_back({axis.input, positions, taps, axis.stride, axis.dilation, axis.before});
      of_w_.push_back({axis.size, size, taps, taps});
      inner_.window[i] = {positions, axis.output, size};
      taps_ *= taps;
      adds_taps_ = adds_taps_ || size * taps > axis.size;
      repeats_ = repeats_ || (taps - 1) * axis.dilation >= axis.stride;
    }
  }

  /// Before padding.
  [[nodiscard]] std::int64_t gathered_channels() const { return given_.x.shape()[1] * taps_; }

  /// The size of the gathered input, which may not fit 64 bits.
  [[nodiscard]] double gathered_elements() const {
    auto count =
        static_cast<double>(given_.x.shape()[0]) * static_cast<double>(padded(gathered_channels()));
    for (const WindowAxis& axis : of_x_) count *= static_cast<double>(axis.output);
    return count;
  }

  [[nodiscard]] bool pads() const {
    return padded(gathered_channels()) != gathered_channels() ||
           padded(given_.y.shape()[1]) != given_.y.shape()[1];
  }

  /// Gathers the sources, has `convolve` do the new pass, and brings its result back. Padding the
  /// filters costs a pass over `y`, so it is a choice.
  void write(Route& route, bool pads_filters,
             FunctionRef<void(const ConvolutionPass&)> convolve) const {
    require<Unsupported>(given_.pass != Pass::backward_data || !repeats_ ||
                             !is_16_bit_float(given_.x.type) ||
                             route.policy().allows_reduced_precision_sums(),
                         [] { return sums_in_reduced_precision; });
    const std::int64_t filters = pads_filters ? padded(given_.y.shape()[1]) : given_.y.shape()[1];
    if (!adds_taps_ || given_.pass == Pass::backward_filter)
      return write(route, given_, filters, convolve);

    // An added tap turns an infinity or a NaN beside a window into NaN in all that pixel's
    // channels. Such pixels are done again, so what the result held must last until after that.
    const Epilogue& then = given_.epilogue;
    const TensorRef& result = given_.result();
    const bool may_read_result = then.accumulates || then.residual;
    const auto [first, second] = given_.sources();
    const ConvolutionPass pass =
        may_read_result
            ? given_.alone().on(*first, *second,
                                route.scratch(result.type, format_.layout(result.shape())))
            : given_;
    std::optional<TensorRef> alarm;  // Searching all of y would take a fifth of a stem's time.
    if (pass.pass == Pass::forward) alarm = route.scratch(DataType::int64, Shape());
    write(route, pass, filters, convolve, alarm);
    route.add(kernel_step("redo any NaN", redo_nan_pixels_kernel(pass, alarm)));
    if (may_read_result) route.add(epilogue_step("epilogue", then, pass.result(), result));
  }

 private:
  struct Operand : Patches {
    bool moves;  ///< If not, the patches are the image itself.
  };

  void write(Route& route, const ConvolutionPass& outer, std::int64_t filters,
             FunctionRef<void(const ConvolutionPass&)> convolve,
             const std::optional<TensorRef>& alarm = {}) const {
    const Pass pass = outer.pass;
    const std::int64_t images = outer.x.shape()[0];
    const std::int64_t channels = padded(gathered_channels());
    Window of_y;
    for (const WindowAxis& axis : inner_.window) of_y.push_back({axis.output, axis.output});
    const Operand x = place(route, of_x_, outer.x, images, channels);
    const Operand w = place(route, of_w_, given_.w, filters, channels);
    const Operand y = place(route, of_y, outer.y, images, filters);
    const Operand& result = pass == Pass::forward ? y : pass == Pass::backward_data ? x : w;

    std::vector<KernelCall> gathers;
    for (const Operand* source : {&x, &w, &y}) {
      if (source != &result && source->moves)
        gathers.push_back(gather_kernel(*source, source == &x ? alarm : std::nullopt));
    }
    if (!gathers.empty()) route.add(kernel_step("gather", side_by_side(gathers)));
    convolve({pass, inner_, x.patches, w.patches, y.patches,
              result.moves ? Epilogue() : outer.epilogue});
    if (!result.moves) return;
    route.add(kernel_step("scatter", result.image, [=](const Sequel& sequel) {
      return scatter_kernel(result, outer.epilogue.followed_by(sequel));
    }));
  }

  [[nodiscard]] std::int64_t padded(std::int64_t channels) const {
    // Hopper is far faster on rows of whole sectors, which are two words.
    const std::int64_t word = 16 / Integer(size_of(given_.x.type));
    return round_up(channels, channels % word == 0 || channels < word ? word : 2 * word);
  }

  [[nodiscard]] Operand place(Route& route, const Window& window, const TensorRef& image,
                              std::int64_t images, std::int64_t channels) const {
    const Shape shape = image_shape(images, channels, collect(window, &WindowAxis::output));
    bool same = shape == image.shape();
    // A filter that is gathered whole already lies as its patches would.
    bool one_patch = &image == &given_.w && format_.holds(image) &&
                     shape.element_count() == image.layout.element_count();
    for (const WindowAxis& axis : window) {
      same = same && axis.size == 1 && axis.before == 0 && (axis.stride == 1 || axis.input == 1);
      one_patch = one_patch && axis.size == axis.input;
    }
    const bool last = format_.is_channels_last();
    if (same) return {{window, image, image, last}, false};
    if (one_patch) return {{window, image, image.as(format_.layout(shape)), last}, false};
    return {{window, image, route.scratch(image.type, format_.layout(shape)), last}, true};
  }

  ConvolutionPass given_;
  ImageFormat format_;
  ConvolutionGeometry inner_;
  Window of_x_, of_w_;
  std::int64_t taps_ = 1;
  bool repeats_ = false;    // Whether patches overlap.
  bool adds_taps_ = false;  // Whether the filter grows, by zeros, to whole strides.
};

}  // namespace safednn::detail
