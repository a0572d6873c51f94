#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "safednn/ops/common/shape_cache.hpp"
#include "safednn/ops/dynamic.hpp"

namespace safednn {

SAFEDNN_INLINE DynamicOptions DynamicOptions::capacity(Integer shapes) const {
  detail::require(shapes >= 1, [&] {
    return detail::message("capacity(", +shapes,
                           ") is under 1. Give the number of shapes to keep.");
  });
  return detail::changed(*this, &DynamicOptions::capacity_, static_cast<std::size_t>(shapes));
}

SAFEDNN_INLINE DynamicOptions DynamicOptions::borrow_nearest(double factor) const {
  detail::require(!detail::is_nan(factor) && factor >= 1, [&] {
    return detail::message("borrow_nearest(", factor,
                           ") is under 1. Give the ratio of sizes, such as 2.");
  });
  return detail::changed(*this, &DynamicOptions::reach_, factor);
}

namespace detail {

SAFEDNN_INLINE DynamicShapes::DynamicShapes(const Context& gpu, std::size_t capacity, double reach,
                                            std::size_t operands, Builder build)
    : cache_(std::make_shared<ShapeCache<OperandLayouts>>(gpu, capacity, reach, std::move(build))),
      operands_(operands) {}

SAFEDNN_INLINE const OperandLayouts& DynamicShapes::checked(const OperandLayouts& layouts) const {
  require(layouts.size() == operands_, [&] {
    return message("dynamic: its function takes ", operands_, " layout(s), but there are ",
                   layouts.size(),
                   ". Give one for each; where a call does not start with them, use at().");
  });
  return layouts;
}

SAFEDNN_INLINE std::shared_ptr<const Operation> DynamicShapes::find(const OperandLayouts& layouts) {
  return cache().find(checked(layouts));
}

SAFEDNN_INLINE std::size_t DynamicShapes::warm_up(
    std::int64_t first, std::int64_t last, std::int64_t step,
    FunctionRef<OperandLayouts(std::int64_t)> layouts_of) {
  return cache().warm_up(first, last, step,
                         [&](std::int64_t size) { return checked(layouts_of(size)); });
}

SAFEDNN_INLINE std::size_t DynamicShapes::workspace_bytes() const {
  return cache().workspace_bytes();
}

SAFEDNN_INLINE std::size_t DynamicShapes::size() const { return cache().size(); }

}  // namespace detail

}  // namespace safednn
