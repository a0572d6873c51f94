#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/specs/rules.hpp"
#include "safednn/specs/window.hpp"

namespace safednn {
namespace detail {

/// Which tensor of `y = x * w` is computed from the other two.
enum class Pass : std::uint8_t { forward, backward_data, backward_filter };

inline const char* pass_name(Pass pass) noexcept {
  if (pass == Pass::forward) return "forward";
  return pass == Pass::backward_data ? "backward_data" : "backward_filter";
}

/// How `y = x * w` relates its three tensors, whichever of them is computed.
struct ConvolutionGeometry {
  Window window;
  std::int64_t groups;
  bool flips_filter;
};

/// What a convolution's builder has been told.
struct ConvolutionArguments : WindowArguments {
  std::optional<Layout> input;
  std::optional<Layout> filter;
  std::optional<Layout> output;
  std::int64_t groups = 1;
  bool flip_filter = false;
  std::int64_t alignment = default_alignment;

  [[nodiscard]] static const char* name() noexcept { return "convolution"; }
};

}  // namespace detail

/// A validated convolution of an input (N, C, spatial...) with a filter (K, C / groups,
/// spatial...), in one to three spatial dimensions. Made by `convolution<T>()...spec()`.
class ConvolutionSpec {
 public:
  ConvolutionSpec(DataType type, const detail::ConvolutionArguments& arguments)
      : type_(detail::floating_point(type)),
        alignment_(detail::valid_alignment(arguments.alignment, type)),
        input_(detail::given(arguments.input, "input")),
        filter_(detail::given(arguments.filter, "filter")),
        groups_(arguments.groups),
        flips_filter_(arguments.flip_filter) {
    check_ranks();
    check_channels();
    window_ = detail::slide(
        detail::unplaced_window(arguments, detail::spatial_extents(filter_.shape()), 1),
        input_.shape(), arguments.padding.same, /*ceil_mode=*/false);
    const Shape shape = detail::image_shape(input_.shape()[0], filter_.shape()[0],
                                            detail::collect(window_, &WindowAxis::output));
    output_ = detail::writable_layout_or("output", arguments.output,
                                         detail::image_layout(shape, follows_channels_last()));
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] const Layout& input() const noexcept { return input_; }
  [[nodiscard]] const Layout& filter() const noexcept { return filter_; }

  /// As given; otherwise channels last if the input is, and packed if not.
  [[nodiscard]] const Layout& output() const noexcept { return output_; }

  [[nodiscard]] const Window& window() const noexcept { return window_; }
  [[nodiscard]] std::int64_t groups() const noexcept { return groups_; }
  [[nodiscard]] bool flips_filter() const noexcept { return flips_filter_; }

  friend std::ostream& operator<<(std::ostream& out, const ConvolutionSpec& spec) {
    out << "convolution<" << spec.type_ << ">: input " << spec.input_ << ", filter " << spec.filter_
        << ", output " << spec.output_ << detail::describe(spec.window_);
    if (spec.groups_ != 1) out << ", " << spec.groups_ << " groups";
    if (spec.flips_filter_) out << ", filter flipped";
    return out;
  }

 private:
  void check_ranks() const {
    using detail::message;
    const Shape& input = input_.shape();
    const Shape& filter = filter_.shape();
    detail::require(input.rank() >= 3 && input.rank() <= 5, [&] {
      return message("input ", input, " has rank ", input.rank(), ", but must be (N,C,L), ",
                     "(N,C,H,W) or (N,C,D,H,W). ",
                     input.rank() < 3 ? "Add leading 1s for the batch and the channels."
                                      : "Merge the leading axes into the batch.");
    });
    detail::require(filter.rank() == input.rank(), [&] {
      return message("input ", input, " has rank ", input.rank(), ' ',
                     detail::axes_legend(input.rank() - 2), ", but filter ", filter, " has rank ",
                     filter.rank(), ". Give both the same rank: ",
                     filter.rank() > input.rank()
                         ? "a single image still needs a batch axis of 1."
                         : "a filter is (K,C/groups), then one extent per spatial axis.");
    });
    detail::require_filled("input", input, 1);
    detail::require_filled("filter", filter, 0);
  }

  void check_channels() const {
    using detail::message;
    const Shape& input = input_.shape();
    const Shape& filter = filter_.shape();
    detail::require(groups_ >= 1, [&] {
      return message("groups(", groups_, ") is under 1. Use 1 for an ordinary convolution.");
    });
    detail::require(filter[0] % groups_ == 0, [&] {
      return message("filter ", filter, " has ", filter[0], " filters, which do not split into ",
                     groups_, " groups. Make its first extent a multiple of groups().");
    });
    detail::require(input[1] == filter[1] * groups_, [&] {
      const std::int64_t fitting = input[1] / filter[1];
      const bool groups_fit = input[1] % filter[1] == 0 && filter[0] % fitting == 0;
      return message("input ", input, " has ", input[1], " channels, but filter ", filter, " in ",
                     groups_, " group(s) takes ", filter[1] * groups_, ". ",
                     groups_fit ? message("Call .groups(", fitting, "), or make") : "Make",
                     " the filter's second extent channels / groups. Shapes are (N,C,spatial...) ",
                     "whatever the order in memory.");
    });
  }

  [[nodiscard]] bool follows_channels_last() const {
    return detail::has_channels_innermost(input_).value_or(
        detail::has_channels_innermost(filter_).value_or(false));
  }

  DataType type_;
  std::size_t alignment_;
  Layout input_;
  Layout filter_;
  Layout output_{Shape()};
  Window window_;
  std::int64_t groups_;
  bool flips_filter_;
};

}  // namespace safednn
