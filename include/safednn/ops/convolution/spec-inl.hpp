#pragma once

#include <cstdint>
#include <ostream>
#include <string>

#include "safednn/ops/convolution/spec.hpp"

namespace safednn {

SAFEDNN_INLINE ConvolutionSpec::ConvolutionSpec(DataType type,
                                                const detail::ConvolutionArguments& arguments)
    : WindowSpec(type, arguments),
      filter_(detail::given(arguments.filter, "filter")),
      filter_gradient_(
          detail::gradient_layout("filter_gradient", arguments.filter_gradient, filter_, trains())),
      groups_(arguments.groups),
      transposed_(arguments.transposed),
      flips_filter_(arguments.flip_filter) {
  check_ranks();
  detail::require(groups_ >= 1, [&] {
    return detail::message("groups(", groups_, ") is under 1. Use 1 for an ordinary convolution.");
  });
  transposed_ ? check_transposed_channels() : check_channels();

  const Window unplaced =
      detail::unplaced_window(arguments, detail::spatial_extents(filter_.shape()), 1);
  const Shape& x = input().shape();
  const Window window =
      transposed_ ? detail::spread(unplaced, x, arguments.padding.same, arguments.output_padding)
                  : detail::slide(unplaced, x, arguments.padding.same, /*ceil_mode=*/false);
  const Shape y = detail::image_shape(
      x[0], transposed_ ? filter_.shape()[1] * groups_ : filter_.shape()[0],
      detail::collect(window, transposed_ ? &WindowAxis::input : &WindowAxis::output));
  place(arguments, window, y, detail::has_channels_innermost(filter_).value_or(false));
  fuse(arguments, output(), y[1], trains());
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const ConvolutionSpec& spec) {
  out << detail::convolution_name(spec.transposed_) << '<' << spec.type() << ">: input "
      << spec.input() << ", filter " << spec.filter_ << ", output " << spec.output()
      << detail::describe(spec.window());
  if (spec.groups_ != 1) out << ", " << spec.groups_ << " groups";
  if (spec.flips_filter_) out << ", filter flipped";
  spec.print_fusion(out);
  out << spec.describe_gradient("filter", spec.filter_gradient_, spec.filter_);
  return out << spec.describe_gradients();
}

SAFEDNN_INLINE void ConvolutionSpec::check_ranks() const {
  const Shape& x = input().shape();
  const Shape& w = filter_.shape();
  detail::require_image(x);
  detail::require(w.rank() == x.rank(), [&] {
    return detail::message(
        "input ", x, " has rank ", x.rank(), ' ', detail::axes_legend(x.rank() - 2),
        ", but filter ", w, " has rank ", w.rank(), ". Give both the same rank: ",
        w.rank() > x.rank() ? "a single image still needs a batch axis of 1."
        : transposed_       ? "a filter is (C,K/groups), then one extent per spatial axis."
                            : "a filter is (K,C/groups), then one extent per spatial axis.");
  });
  detail::require_filled("input", x, 1);
  detail::require_filled("filter", w, 0);
}

SAFEDNN_INLINE void ConvolutionSpec::check_channels() const {
  using detail::message;
  const Shape& x = input().shape();
  const Shape& w = filter_.shape();
  detail::require(w[0] % groups_ == 0, [&] {
    return message("filter ", w, " has ", w[0], " filters, which do not split into ", groups_,
                   " groups. Make its first extent a multiple of groups().");
  });
  detail::require(x[1] == w[1] * groups_, [&] {
    const bool looks_channels_last = x[x.rank() - 1] == w[1] * groups_;
    const std::int64_t fitting = x[1] / w[1];
    const bool groups_fit = x[1] % w[1] == 0 && w[0] % fitting == 0;
    const std::string fault =
        message("input ", x, " has ", x[1], x[1] == 1 ? " channel" : " channels", ", but filter ",
                w, " in ", groups_, " group(s) takes ", w[1] * groups_, ". ");
    if (groups_ > 1 && w[1] == x[1] && x[1] % groups_ == 0) {
      return message(fault, "Call .groups(1), or give the filter only the channels of its group: ",
                     w.with(1, x[1] / groups_), '.');
    }
    if (looks_channels_last && !(groups_fit && (w[1] == 1 || groups_ > 1))) {
      return fault +
             "If the input has its channels last, still give its shape as (N,C,spatial...), "
             "through Layout::channels_last(). Otherwise check the filter and groups().";
    }
    return message(fault, groups_fit ? message("Call .groups(", fitting, "), or make") : "Make",
                   " the filter's second extent channels / groups. Shapes are (N,C,spatial...) ",
                   "whatever the order in memory.");
  });
}

SAFEDNN_INLINE void ConvolutionSpec::check_transposed_channels() const {
  const Shape& x = input().shape();
  const Shape& w = filter_.shape();
  detail::require(x[1] == w[0], [&] {
    return detail::message(
        "input ", x, " has ", x[1], " channels, but filter ", w, " takes ", w[0],
        ". A transposed filter is (C,K/groups,spatial...): input channels first.");
  });
  detail::require(x[1] % groups_ == 0, [&] {
    return detail::message("input ", x, " has ", x[1], " channels, which do not split into ",
                           groups_, " groups. Make groups() a divisor of them.");
  });
}

}  // namespace safednn
