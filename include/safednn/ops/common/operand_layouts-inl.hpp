#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "safednn/ops/common/operand_layouts.hpp"

namespace safednn::detail {

SAFEDNN_INLINE double OperandLayouts::factor_from(const OperandLayouts& other) const {
  double most = 1;
  for (std::size_t i = 0; i < size_; ++i) {
    const Layout& a = layouts_[i];
    const Layout& b = other.layouts_[i];
    if (a.rank() != b.rank() || a.shape().empty() || b.shape().empty() ||
        (a.dense(b.shape()) != b.dense() && b.dense(a.shape()) != a.dense()))
      return std::numeric_limits<double>::infinity();
    double factor = 1;
    for (std::size_t axis = 0; axis < a.rank(); ++axis) {
      const double ratio =
          static_cast<double>(a.shape()[axis]) / static_cast<double>(b.shape()[axis]);
      factor *= std::max(ratio, 1 / ratio);
    }
    most = std::max(most, factor);
  }
  return most;
}

SAFEDNN_INLINE bool OperandLayouts::is_between(const OperandLayouts& low,
                                               const OperandLayouts& high) const {
  for (std::size_t i = 0; i < size_; ++i) {
    const Shape& shape = layouts_[i].shape();
    if (shape.rank() != low[i].rank() || shape.rank() != high[i].rank()) return false;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      const std::int64_t a = low[i].shape()[axis];
      const std::int64_t b = high[i].shape()[axis];
      if (shape[axis] < std::min(a, b) || shape[axis] > std::max(a, b)) return false;
    }
  }
  return true;
}

SAFEDNN_INLINE bool operator<(const OperandLayouts& a, const OperandLayouts& b) {
  if (a.size_ != b.size_) return a.size_ < b.size_;
  for (std::size_t i = 0; i < a.size_; ++i) {
    if (const std::int64_t sign = OperandLayouts::compare(a.layouts_[i], b.layouts_[i]); sign != 0)
      return sign < 0;
  }
  return false;
}

SAFEDNN_INLINE std::int64_t OperandLayouts::compare(const Layout& a, const Layout& b) {
  if (a.rank() != b.rank()) return a.rank() < b.rank() ? -1 : 1;
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    const std::int64_t extent = a.shape()[axis];
    if (extent != b.shape()[axis]) return extent - b.shape()[axis];
    if (extent > 1 && a.strides()[axis] != b.strides()[axis])
      return a.strides()[axis] - b.strides()[axis];
  }
  return 0;
}

SAFEDNN_INLINE void OperandLayouts::add(const Layout& layout) {
  require(size_ < layouts_.size(), [] {
    return "dynamic: there are more than three layouts. Give as many as its function takes.";
  });
  layouts_[size_++] = layout;
}

}  // namespace safednn::detail
