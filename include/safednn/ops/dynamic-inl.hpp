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
    : cache_(std::make_shared<ShapeCache>(gpu, capacity, reach, operands, std::move(build))) {}

SAFEDNN_INLINE std::shared_ptr<const Operation> DynamicShapes::find(const OperandLayouts& layouts) {
  return cache().find(layouts);
}

SAFEDNN_INLINE std::size_t DynamicShapes::warm_up(
    std::int64_t first, std::int64_t last, std::int64_t step,
    FunctionRef<OperandLayouts(std::int64_t)> layouts_of) {
  return cache().warm_up(first, last, step, layouts_of);
}

SAFEDNN_INLINE std::size_t DynamicShapes::operand_count() const { return cache().operand_count(); }

SAFEDNN_INLINE std::size_t DynamicShapes::workspace_bytes() const {
  return cache().workspace_bytes();
}

SAFEDNN_INLINE std::size_t DynamicShapes::size() const { return cache().size(); }

}  // namespace detail

}  // namespace safednn
