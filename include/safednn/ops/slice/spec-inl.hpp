#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <ostream>
#include <utility>

#include "safednn/ops/slice/spec.hpp"

namespace safednn {

namespace detail {

inline AxisSelection sliced_axis(const Shape& input, const SliceRange& range) {
  const std::size_t axis = axis_of(input, range.axis);
  require(range.step != 0, [&] {
    return message("the range of axis ", axis, " has a step of 0. Give any other step.");
  });
  const std::int64_t extent = input[axis];
  const std::int64_t step = std::clamp(range.step, -extent - 1, extent + 1);
  const auto clamped = [&](std::int64_t index) {
    const std::int64_t least = step < 0 ? -1 : 0;
    return std::clamp(index < 0 ? index + extent : index, least, least + extent);
  };
  const std::int64_t begin = clamped(range.begin), end = clamped(range.end);
  const std::int64_t length = std::max<std::int64_t>(step < 0 ? begin - end : end - begin, 0);
  const std::int64_t count = divide_up(length, std::abs(step));
  return {axis, count > 0 ? begin : 0, count > 1 ? step : 1, count};
}

}  // namespace detail

SAFEDNN_INLINE SliceSpec::SliceSpec(DataType type, const detail::SliceArguments& arguments)
    : SelectionSpec(type, arguments) {
  detail::Selection cuts;
  std::array<bool, max_rank> has_range{};
  for (const detail::SliceRange& range : arguments.ranges) {
    const detail::AxisSelection one = detail::sliced_axis(input().shape(), range);
    detail::require(!std::exchange(has_range.at(one.axis), true), [&] {
      return detail::message("axis ", one.axis, " has two ranges. Call range() once for it.");
    });
    if (one.step < 0 || one.count < input().shape()[one.axis]) cuts.axes.push_back(one);
  }
  select(arguments, cuts);
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const SliceSpec& spec) {
  out << spec.describe("slice", "");
  for (const detail::AxisSelection& one : spec.selection().axes)
    out << ", axis " << one.axis << " from " << one.first << " by " << one.step;
  return out;
}

}  // namespace safednn
