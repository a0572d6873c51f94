#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>

#include "safednn/ops/pooling/spec.hpp"

namespace safednn {

SAFEDNN_INLINE PoolingSpec::PoolingSpec(DataType type, const detail::PoolingArguments& arguments)
    : WindowSpec(type, arguments), mode_(arguments.mode) {
  const Shape& x = input().shape();
  const Integers size =
      arguments.global ? whole_image(arguments) : detail::given(arguments.window, "window");
  check_ranks(size);
  const Window window = detail::slide(detail::unplaced_window(arguments, size, size), x,
                                      arguments.padding.same, arguments.ceil_mode);
  check_size(size);
  place(arguments, window,
        detail::image_shape(x[0], x[1], detail::collect(window, &WindowAxis::output)), false);
  if (mode_ != PoolingMode::average_counting_padding) check_every_window_meets_input();
}

SAFEDNN_INLINE bool PoolingSpec::is_global() const {
  return std::all_of(window().begin(), window().end(), [](const WindowAxis& axis) {
    return axis.output == 1 && axis.before == 0 && axis.size == axis.input &&
           axis.reach() == axis.input;
  });
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const PoolingSpec& spec) {
  out << detail::pooling_name(spec.mode_) << '<' << spec.type() << ">: input " << spec.input()
      << ", window " << detail::collect(spec.window(), &WindowAxis::size) << ", output "
      << spec.output() << detail::describe(spec.window());
  if (spec.mode_ == PoolingMode::average_counting_padding) out << ", padding counted";
  return out << spec.describe_gradients();
}

SAFEDNN_INLINE Integers PoolingSpec::whole_image(const detail::PoolingArguments& arguments) const {
  detail::require_image(input().shape());
  detail::require_filled("input", input().shape(), 1);
  const Integers size = detail::spatial_extents(input().shape());
  const Window plain = detail::unplaced_window(arguments, size, 1);
  detail::require(
      !arguments.window && !arguments.padding.same && detail::describe(plain).empty(), [] {
        return "global() makes the whole image one window. Leave out window(), stride(), "
               "dilation() and padding().";
      });
  return size;
}

SAFEDNN_INLINE void PoolingSpec::check_ranks(const Integers& size) const {
  const Shape& input = this->input().shape();
  const std::size_t rank = size.size();
  detail::require(rank >= 1 && rank <= max_spatial_rank, [&] {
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

SAFEDNN_INLINE void PoolingSpec::check_size(const Integers& size) const {
  const std::int64_t most =
      std::max<std::int64_t>(input().shape().with(0, 1).with(1, 1).element_count(), 1 << 24);
  std::int64_t room = most;
  for (const std::int64_t taps : size) room /= taps;
  detail::require(room > 0, [&] {
    return detail::message("window ", size, " has more than ", most,
                           " taps, and would be mostly padding. Use a smaller one.");
  });
}

SAFEDNN_INLINE std::string PoolingSpec::rank_advice(std::size_t needed) const {
  const Shape& input = this->input().shape();
  const char* reshape = "Merge the leading axes into the batch";
  if (input.rank() < needed) {
    reshape = input.rank() + 1 == needed ? "Add a leading 1 for the batch" : "Add leading 1s";
  } else if (input.rank() == needed + 1 && input[0] == 1) {
    reshape = "Drop the leading 1";
  }
  if (input.rank() < 3 || input.rank() > 5) return detail::message(reshape, '.');
  return detail::message(reshape, ", or give a ", input.rank() - 2, "-D window.");
}

SAFEDNN_INLINE void PoolingSpec::check_every_window_meets_input() const {
  for (std::size_t i = 0; i < window().size(); ++i) {
    const WindowAxis& axis = window()[i];
    detail::require(always_meets_input(axis), [&] {
      return detail::message("along the ", detail::axis_name(i, window().size()), " of input ",
                             this->input().shape(), ", a window of size ", axis.size,
                             " and dilation ", axis.dilation, " with padding (", axis.before, ',',
                             axis.after,
                             ") can lie wholly in the padding, where it has no value. Use less ",
                             "padding than the window covers, or less dilation.");
    });
  }
}

SAFEDNN_INLINE bool PoolingSpec::always_meets_input(const WindowAxis& axis) {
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

}  // namespace safednn
