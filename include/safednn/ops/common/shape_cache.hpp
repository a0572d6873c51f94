#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/planner/operation_state.hpp"
#include "safednn/planning/operation.hpp"

namespace safednn::detail {

/// The operations of one `Dynamic`, by their operands' layouts or their graph's sizes.
template <class Key>
class ShapeCache {
 public:
  using Builder = std::function<std::shared_ptr<const Operation>(
      const Context&, const Key&, const DynamicHints&, const Operation*)>;

  /// A new shape may borrow the choice of one within a factor of `reach`.
  ShapeCache(const Context& gpu, std::size_t capacity, double reach, Builder build)
      : gpu_(gpu.share()),
        capacity_(capacity),
        reach_(reach),
        hints_{PlanCache::in_memory(8 << 20), reach > 0, {}},
        build_(std::move(build)) {}

  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return workspace_bytes_; }
  [[nodiscard]] std::size_t size() const noexcept { return live_.size(); }

  /// Allocates nothing for a shape that is planned.
  const std::shared_ptr<const Operation>& find(const Key& key) {
    const ThreadGuard guard(gpu_.state()->user);
    auto found = live_.find(key);
    if (found == live_.end()) {
      std::shared_ptr<const Operation> op = plan(key);
      if (live_.size() == capacity_) evict();
      found = live_.emplace(key, Live{std::move(op), 0}).first;
    }
    found->second.last_use = ++uses_;
    return found->second.op;
  }

  std::size_t warm_up(std::int64_t first, std::int64_t last, std::int64_t step,
                      FunctionRef<Key(std::int64_t)> key_of) {
    const ThreadGuard guard(gpu_.state()->user);
    require(0 <= first && first <= last && step >= 1, [&] {
      return message("warm_up: cannot go from ", first, " to ", last, " in steps of ", step,
                     ". Give 0 <= first <= last, and a step of 1 or more.");
    });
    const std::int64_t steps = divide_up<std::int64_t>(last - first, step);
    require(static_cast<std::size_t>(steps) < capacity_, [&] {
      return message("warm_up: that is ", static_cast<std::size_t>(steps) + 1, " shapes, but only ",
                     capacity_,
                     " are kept. Give a larger step, or raise DynamicOptions().capacity().");
    });
    Range range{key_of(first), key_of(last), 0};
    // The largest first, so that the workspace grows once.
    for (std::int64_t i = steps; i >= 0; --i) {
      const Key key(key_of(i == steps ? last : first + i * step));
      range.workspace_bytes = std::max(range.workspace_bytes, find(key)->workspace_bytes());
    }
    for (const auto& [key, live] : live_) {
      if (key.is_between(range.low, range.high))
        range.workspace_bytes = std::max(range.workspace_bytes, live.op->workspace_bytes());
    }
    ranges_.push_back(range);
    return range.workspace_bytes;
  }

 private:
  struct Live {
    std::shared_ptr<const Operation> op;
    std::uint64_t last_use;
  };

  struct PlannedShape {
    Key key;
    std::string recipes;
  };

  struct Range {
    Key low, high;
    std::size_t workspace_bytes;
  };

  std::shared_ptr<const Operation> plan(const Key& key) {
    require(!gpu_.stream().is_capturing(), [&] {
      return message("dynamic: ", key.text(),
                     " is a new shape, and cannot be planned while the stream is being ",
                     "captured. Call warm_up() or at() before the capture.");
    });
    hints_.recipes = nearest_recipes(key);
    hints_.workspace_bound = std::numeric_limits<std::size_t>::max();
    for (const Range& range : ranges_) {
      if (key.is_between(range.low, range.high))
        hints_.workspace_bound = std::min(hints_.workspace_bound, range.workspace_bytes);
    }
    std::shared_ptr<const Operation> op = build_(gpu_, key, hints_, first_.get());

    if (!first_) first_ = op;
    workspace_bytes_ = std::max(workspace_bytes_, op->workspace_bytes());
    const Report& report = op->state().report();
    if (hints_.may_borrow && report.origin != Origin::borrowed) {
      if (planned_shapes_.size() == std::max<std::size_t>(capacity_, 256))
        planned_shapes_.erase(planned_shapes_.begin());
      planned_shapes_.push_back({key, recipe_text(report)});
    }
    return op;
  }

  [[nodiscard]] std::string nearest_recipes(const Key& key) const {
    const PlannedShape* nearest = nullptr;
    double least = std::min(reach_, std::numeric_limits<double>::max());
    for (const PlannedShape& shape : planned_shapes_) {
      const double factor = key.factor_from(shape.key);
      if (factor > least) continue;
      least = factor;
      nearest = &shape;
    }
    return nearest != nullptr ? nearest->recipes : std::string();
  }

  void evict() {
    const auto oldest = std::min_element(
        live_.begin(), live_.end(),
        [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; });
    live_.erase(oldest);
  }

  Context gpu_;
  std::size_t capacity_;
  double reach_;
  DynamicHints hints_;
  Builder build_;
  std::shared_ptr<const Operation> first_;
  std::map<Key, Live> live_;
  std::vector<PlannedShape> planned_shapes_;  // Oldest first.
  std::vector<Range> ranges_;
  std::uint64_t uses_ = 0;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace safednn::detail
