#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>

#include "safednn/ops/reduction/spec.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE const char* reducer_name(Reducer kind, bool locates) {
  constexpr std::array names{"sum",     "mean",  "minimum", "maximum",
                             "product", "norm1", "norm2",   "norm_max"};
  if (locates) return kind == Reducer::minimum ? "argmin" : "argmax";
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace detail

SAFEDNN_INLINE ReductionSpec::ReductionSpec(DataType type,
                                            const detail::ReductionArguments& arguments)
    : UnarySpec(type, arguments),
      kind_(arguments.kind),
      locates_(arguments.locates),
      rows_(input().shape()) {
  const Shape& x = input().shape();
  reduced_ = Integers::filled(x.rank(), arguments.axes ? 0 : 1);
  for (const std::int64_t given : arguments.axes.value_or(Integers())) {
    std::int64_t& flag = reduced_[detail::axis_of(x, given)];
    detail::require(flag++ == 0, [&] {
      return detail::message("axes ", *arguments.axes, " name one axis of input ", x,
                             " twice. Give each once.");
    });
  }
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (reduced_[axis] == 0) continue;
    rows_ = rows_.with(axis, 1);
    detail::require(x[axis] > 0 || has_identity(), [&] {
      return detail::message("input ", x, " has no elements along axis ", axis, ", and so no ",
                             arguments.name(), ". Skip the call for an empty batch.");
    });
  }
  detail::require(!locates_ || !trains(),
                  [] { return "an index has no gradient. Leave out training()."; });

  const Layout kept = input().dense(rows_);
  Integers extents;
  Integers strides;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (reduced_[axis] != 0 && !arguments.keep_axes) continue;
    extents.push_back(rows_[axis]);
    strides.push_back(kept.strides()[axis]);
  }
  place_output(arguments, Layout::strided(Shape(extents), strides));
}

SAFEDNN_INLINE Layout ReductionSpec::with_axes(Layout layout) const {
  if (layout.rank() == rows_.rank()) return layout;
  for (std::size_t axis = 0; axis < rows_.rank(); ++axis) {
    if (reduced_[axis] != 0) layout = layout.unsqueezed(axis);
  }
  return layout;
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const ReductionSpec& spec) {
  return out << spec.describe(detail::reducer_name(spec.kind_, spec.locates_),
                              detail::message(", reduced to ", spec.rows_));
}

}  // namespace safednn
