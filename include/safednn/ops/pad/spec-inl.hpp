#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>

#include "safednn/core/narrowing.hpp"
#include "safednn/ops/pad/spec.hpp"

namespace safednn {

namespace detail {

inline AxisSelection padded_axis(const Shape& input, std::size_t axis, std::int64_t before,
                                 std::int64_t after, PadMode mode) {
  const auto problem = [&] {
    return message("padding axis ", axis, " of input ", input, " by ", before, " and ", after);
  };
  require(std::min(before, after) >= -max_elements && std::max(before, after) <= max_elements,
          [&] { return problem() + " overflows 64 bits. Check the amounts."; });
  const std::int64_t outputs = before + input[axis] + after;
  require(outputs >= 0, [&] { return problem() + " crops more than there is. Crop less."; });
  const std::int64_t first = std::max<std::int64_t>(-before, 0);
  const std::int64_t count = input[axis] - first + std::min<std::int64_t>(after, 0);
  if (count > 0) return {axis, first, 1, count, before + first, std::max<std::int64_t>(after, 0)};
  require(outputs == 0 || mode == PadMode::constant,
          [&] { return problem() + " leaves no element to repeat. Use PadMode::constant."; });
  return {axis, 0, 1, 0, outputs};
}

}  // namespace detail

SAFEDNN_INLINE PadSpec::PadSpec(DataType type, const detail::PadArguments& arguments)
    : SelectionSpec(type, arguments) {
  detail::require(arguments.before || arguments.after,
                  [] { return "it has no amounts. Call .before({...}), .after({...}) or both."; });
  const std::size_t count = (arguments.before ? arguments.before : arguments.after)->size();
  before_ = arguments.before.value_or(Integers::filled(count, 0));
  after_ = arguments.after.value_or(Integers::filled(count, 0));
  detail::require(after_.size() == count, [&] {
    return detail::message("before() is ", before_, ", but after() is ", after_,
                           ". Give both for the same axes.");
  });
  const std::size_t first = first_axis_for(arguments.before ? "before" : "after", count);

  detail::Selection padding{{}, arguments.mode};
  if (padding.mode == PadMode::constant) {
    detail::require_fits("value()", arguments.value, type);
    padding.value = arguments.value;
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (before_[i] == 0 && after_[i] == 0) continue;
    padding.axes.push_back(
        detail::padded_axis(input().shape(), first + i, before_[i], after_[i], padding.mode));
  }
  select(arguments, padding);
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const PadSpec& spec) {
  constexpr std::array modes{"constant ", "reflect", "edge", "wrap"};
  out << spec.describe("pad", "") << ", before " << spec.before_ << ", after " << spec.after_
      << ", " << modes.at(static_cast<std::size_t>(spec.mode()));
  return spec.mode() == PadMode::constant ? out << spec.value() : out;
}

}  // namespace safednn
