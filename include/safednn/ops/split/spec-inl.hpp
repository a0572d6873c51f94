#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <utility>
#include <vector>

#include "safednn/ops/split/spec.hpp"

namespace safednn {

namespace detail {

/// The extent of each part, along an `axis` of `input`.
inline std::vector<std::int64_t> split_sizes(const SplitArguments& arguments, const Shape& input,
                                             std::size_t axis) {
  constexpr std::int64_t most_parts = 1 << 16;
  require(!arguments.parts || !arguments.sizes,
          [] { return "it has both parts() and sizes(). Leave one out."; });
  if (arguments.parts) {
    const std::int64_t parts = positive("parts", *arguments.parts);
    require(parts <= most_parts, [&] {
      return message("parts(", parts, ") is over the limit of ", most_parts,
                     ". Give fewer, or take views with slice().");
    });
    require(input[axis] % parts == 0, [&] {
      return message("input ", input, " has ", input[axis], " on axis ", axis,
                     ", which does not divide into ", parts,
                     " equal parts. Give each part's extent with sizes().");
    });
    return std::vector(static_cast<std::size_t>(parts), input[axis] / parts);
  }
  std::vector<std::int64_t> sizes = arguments.sizes.value_or(std::vector<std::int64_t>());
  if (!arguments.sizes && arguments.outputs) {
    for (const Layout& output : *arguments.outputs)
      sizes.push_back(axis < output.rank() ? output.shape()[axis] : 0);
  }
  require(!sizes.empty(), [] { return "it has no parts. Call .parts(count), or .sizes({...})."; });
  std::int64_t rest = input[axis];
  for (const std::int64_t size : sizes) rest = size < 0 || rest < size ? -1 : rest - size;
  require(rest == 0, [&] {
    return message("the sizes are [", join(sizes, ","), "], but input ", input, " has ",
                   input[axis], " on axis ", axis, ". Give sizes from 0 up that add up to that.");
  });
  return sizes;
}

inline Parts split_parts(const SplitArguments& arguments, const Layout& input) {
  const std::size_t axis = axis_of(input.shape(), given(arguments.axis, "axis"));
  const std::vector<std::int64_t> sizes = split_sizes(arguments, input.shape(), axis);
  require(!arguments.outputs || arguments.outputs->size() == sizes.size(), [&] {
    return message("there are ", sizes.size(), " parts, but outputs() has ",
                   arguments.outputs->size(), " layout(s). Give one for each, or leave it out.");
  });
  std::vector<Layout> outputs;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto chosen = arguments.outputs ? std::optional((*arguments.outputs)[i]) : std::nullopt;
    outputs.push_back(
        writable_layout_or("outputs", chosen, input.dense(input.shape().with(axis, sizes[i]))));
  }
  return {std::move(outputs), axis};
}

}  // namespace detail

SAFEDNN_INLINE SplitSpec::SplitSpec(DataType type, const detail::SplitArguments& arguments)
    : type_(arguments.training ? detail::floating_point(type) : type),
      alignment_(detail::valid_alignment(arguments.alignment, type)),
      trains_(arguments.training),
      input_(detail::given(arguments.input, "input")),
      input_gradient_(
          detail::gradient_layout("input_gradient", arguments.input_gradient, input_, trains_)),
      parts_(detail::split_parts(arguments, input_)) {}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const SplitSpec& spec) {
  out << "split<" << spec.type_ << ">: input " << spec.input_ << ", outputs " << spec.parts_;
  return spec.trains_ ? out << ", training, input gradient " << spec.input_gradient_ : out;
}

}  // namespace safednn
