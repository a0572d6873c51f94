#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/specs/rules.hpp"
#include "safednn/specs/window.hpp"

namespace safednn {

enum class PoolingMode : std::uint8_t {
  max,                      ///< Padding never wins. A NaN always does.
  average,                  ///< Divides by the number of taps inside the input.
  average_counting_padding  ///< Divides by the number of taps inside the padded input.
};

namespace detail {

inline const char* pooling_name(PoolingMode mode) noexcept {
  return mode == PoolingMode::max ? "max_pooling" : "average_pooling";
}

/// What a pooling builder has been told.
struct PoolingArguments : WindowArguments {
  PoolingMode mode = PoolingMode::max;
  std::optional<Layout> input;
  std::optional<Layout> output;
  std::optional<Integers> window;
  bool ceil_mode = false;
  std::int64_t alignment = default_alignment;

  [[nodiscard]] const char* name() const noexcept { return pooling_name(mode); }
};

}  // namespace detail

/// A validated pooling of an input (N, C, spatial...), in one to three spatial dimensions, with
/// ONNX's semantics. Made by `max_pooling<T>()...spec()` or `average_pooling<T>()...spec()`.
class PoolingSpec {
 public:
  PoolingSpec(DataType type, const detail::PoolingArguments& arguments)
      : type_(detail::floating_point(type)),
        alignment_(detail::valid_alignment(arguments.alignment, type)),
        mode_(arguments.mode),
        input_(detail::given(arguments.input, "input")) {
    const Integers& size = detail::given(arguments.window, "window");
    check_ranks(size);
    window_ = detail::slide(detail::unplaced_window(arguments, size, size), input_.shape(),
                            arguments.padding.same, arguments.ceil_mode);
    if (mode_ != PoolingMode::average_counting_padding) check_every_window_meets_input();
    const Shape shape = detail::image_shape(input_.shape()[0], input_.shape()[1],
                                            detail::collect(window_, &WindowAxis::output));
    const bool channels_last = detail::has_channels_innermost(input_).value_or(false);
    output_ = detail::writable_layout_or("output", arguments.output,
                                         detail::image_layout(shape, channels_last));
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] PoolingMode mode() const noexcept { return mode_; }
  [[nodiscard]] const Layout& input() const noexcept { return input_; }

  /// As given; otherwise channels last if the input is, and packed if not.
  [[nodiscard]] const Layout& output() const noexcept { return output_; }

  [[nodiscard]] const Window& window() const noexcept { return window_; }

  friend std::ostream& operator<<(std::ostream& out, const PoolingSpec& spec) {
    out << detail::pooling_name(spec.mode_) << '<' << spec.type_ << ">: input " << spec.input_
        << ", window " << detail::collect(spec.window_, &WindowAxis::size) << ", output "
        << spec.output_ << detail::describe(spec.window_);
    if (spec.mode_ == PoolingMode::average_counting_padding) out << ", padding counted";
    return out;
  }

 private:
  void check_ranks(const Integers& size) const {
    const Shape& input = input_.shape();
    const std::size_t rank = size.size();
    detail::require(rank >= 1 && rank <= detail::max_spatial_rank, [&] {
      return detail::message("window ", size, " has ", rank, " axes. Give 1 to 3 sizes, one per ",
                             "spatial axis: the batch and the channels have none.");
    });
    detail::require(input.rank() == rank + 2, [&] {
      return detail::message("a ", rank, "-D window needs an input of rank ", rank + 2, ' ',
                             detail::axes_legend(rank), ", but input is ", input, ". ",
                             rank_advice(rank + 2));
    });
    detail::require_filled("input", input, 1);
  }

  [[nodiscard]] std::string rank_advice(std::size_t needed) const {
    const Shape& input = input_.shape();
    const char* reshape = "Merge the leading axes into the batch";
    if (input.rank() < needed) {
      reshape = input.rank() + 1 == needed ? "Add a leading 1 for the batch" : "Add leading 1s";
    } else if (input.rank() == needed + 1 && input[0] == 1) {
      reshape = "Drop the leading 1";
    }
    if (input.rank() < 3 || input.rank() > 5) return detail::message(reshape, '.');
    return detail::message(reshape, ", or give a ", input.rank() - 2, "-D window.");
  }

  void check_every_window_meets_input() const {
    for (std::size_t i = 0; i < window_.size(); ++i) {
      const WindowAxis& axis = window_[i];
      detail::require(always_meets_input(axis), [&] {
        return detail::message("along the ", detail::axis_name(i, window_.size()), " of input ",
                               input_.shape(), ", a window of size ", axis.size, " and dilation ",
                               axis.dilation, " with padding (", axis.before, ',', axis.after,
                               ") can lie wholly in the padding, where it has no value. Use less ",
                               "padding than the window covers, or less dilation.");
      });
    }
  }

  static bool always_meets_input(const WindowAxis& axis) {
    if (axis.before >= axis.reach() || axis.source(axis.output - 1, 0) >= axis.input) return false;
    if (axis.dilation <= axis.input) return true;
    // A window that starts in the padding can step over the whole input. Where its taps land
    // repeats with the position, and only `input` such places are inside.
    for (std::int64_t at = 0; at < std::min(axis.output, axis.input + 1); ++at) {
      const std::int64_t start = axis.source(at, 0);
      if (start >= 0) break;
      if (axis.source(at, detail::divide_up(-start, axis.dilation)) >= axis.input) return false;
    }
    return true;
  }

  DataType type_;
  std::size_t alignment_;
  PoolingMode mode_;
  Layout input_;
  Layout output_{Shape()};
  Window window_;
};

}  // namespace safednn
