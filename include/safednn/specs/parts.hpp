#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <ostream>
#include <utility>
#include <vector>

#include "safednn/core/layout.hpp"

namespace safednn::detail {

/// Tensors that lie one after another along an axis of a whole.
class Parts {
 public:
  /// Their shapes agree on every other axis.
  Parts(std::vector<Layout> layouts, std::size_t axis) : layouts_(std::move(layouts)), axis_(axis) {
    for (const Layout& part : layouts_) {
      const std::int64_t extent = part.shape()[axis];
      require(extent <= std::numeric_limits<std::int64_t>::max() - starts_.back(),
              [] { return "the extents add up to more than 2^63. Give smaller tensors."; });
      starts_.push_back(starts_.back() + extent);
    }
  }

  [[nodiscard]] const std::vector<Layout>& layouts() const noexcept { return layouts_; }
  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }

  /// Where part `i` starts along the axis.
  [[nodiscard]] std::int64_t start(std::size_t i) const { return starts_.at(i); }

  [[nodiscard]] Shape whole() const { return layouts_.at(0).shape().with(axis_, starts_.back()); }

  friend std::ostream& operator<<(std::ostream& out, const Parts& parts) {
    return out << join(parts.layouts_, " ") << " along axis " << parts.axis_;
  }

 private:
  std::vector<Layout> layouts_;
  std::size_t axis_;
  std::vector<std::int64_t> starts_{0};
};

}  // namespace safednn::detail
