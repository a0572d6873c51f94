#pragma once

// Sets of the bytes of one allocation, for telling which of them have been written.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <vector>

#include "safednn/core/layout.hpp"
#include "safednn/core/overlap.hpp"

namespace safednn::detail {

/// The bytes from `begin` up to `end`.
struct ByteRange {
  std::int64_t begin = 0, end = 0;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] bool meets(const ByteRange& other) const noexcept {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  void widen(const ByteRange& other) noexcept {
    *this = empty() ? other : ByteRange{std::min(begin, other.begin), std::max(end, other.end)};
  }
  friend bool operator==(const ByteRange& a, const ByteRange& b) noexcept {
    return a.begin == b.begin && a.end == b.end;
  }
};

/// The bytes of a tensor that is not empty: a contiguous run, repeated along its strided axes.
class Region {
 public:
  explicit Region(const ByteRange& range) noexcept
      : begin_(range.begin), run_(range.end - range.begin) {}

  Region(std::int64_t begin, const Layout& layout, std::size_t element_size)
      : begin_(begin), run_(static_cast<std::int64_t>(element_size)) {
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
      const Axis next{layout.shape()[axis], layout.strides()[axis]};
      if (next.extent == 1 || next.stride == 0) continue;
      std::size_t i = rank_++;
      for (; i > 0 && axes_[i - 1].stride > next.stride * run_; --i) axes_[i] = axes_[i - 1];
      axes_[i] = {next.extent, next.stride * run_};
    }
    simplify();
  }

  [[nodiscard]] bool is_contiguous() const noexcept { return rank_ == 0; }
  [[nodiscard]] ByteRange hull() const noexcept { return {begin_, begin_ + span(rank_)}; }

  /// Whether each axis steps over all those inside it, as in any slice of a dense tensor.
  [[nodiscard]] bool nests() const noexcept {
    for (std::size_t i = 0; i < rank_; ++i) {
      if (axes_[i].stride < span(i)) return false;
    }
    return true;
  }

  /// Where the run that holds `byte` ends, or `byte` if none does. Needs `nests()`.
  [[nodiscard]] std::int64_t end_of_run(std::int64_t byte) const noexcept {
    if (byte < begin_) return byte;
    Steps steps{};
    return byte + std::max<std::int64_t>(run_ - walk(byte - begin_, 1, steps), 0);
  }

  /// True only if it does, but may miss a `part` that strides across this region's axes.
  [[nodiscard]] bool contains(const Region& part) const noexcept {
    if (part.begin_ < begin_ || part.hull().end > hull().end) return false;
    Steps steps{};
    std::int64_t reach = walk(part.begin_ - begin_, 1, steps) + part.run_;
    for (std::size_t i = 0; i < part.rank_; ++i)
      reach += walk(part.axes_[i].stride, part.axes_[i].extent - 1, steps);
    for (std::size_t i = 0; i < rank_; ++i) {
      if (steps[i] >= axes_[i].extent) return false;
    }
    return reach <= run_;
  }

  [[nodiscard]] bool meets(const Region& other) const {
    if (!hull().meets(other.hull())) return false;
    StrideEquation same_byte;
    for (std::size_t i = 0; i < rank_; ++i) same_byte.add(axes_[i].stride, 0, axes_[i].extent - 1);
    for (std::size_t i = 0; i < other.rank_; ++i)
      same_byte.add(other.axes_[i].stride, 1 - other.axes_[i].extent, 0);
    same_byte.add(1, 1 - other.run_, run_ - 1);
    return same_byte.may_have_solution(other.begin_ - begin_);
  }

  /// The union of two regions that repeat alike, and whose runs touch.
  [[nodiscard]] std::optional<Region> joined(const Region& other) const noexcept {
    if (rank_ != other.rank_ || other.begin_ > begin_ + run_ || begin_ > other.begin_ + other.run_)
      return std::nullopt;
    for (std::size_t i = 0; i < rank_; ++i) {
      if (axes_[i].extent != other.axes_[i].extent || axes_[i].stride != other.axes_[i].stride)
        return std::nullopt;
    }
    Region both = *this;
    both.begin_ = std::min(begin_, other.begin_);
    both.run_ = std::max(begin_ + run_, other.begin_ + other.run_) - both.begin_;
    both.simplify();
    return both;
  }

  /// Cuts the outermost axis in two. Keeps the first half, and returns the second.
  [[nodiscard]] Region split() noexcept {
    Region second = *this;
    Axis& outer = axes_[rank_ - 1];
    outer.extent /= 2;
    second.axes_[rank_ - 1].extent -= outer.extent;
    second.begin_ += outer.extent * outer.stride;
    simplify();
    second.simplify();
    return second;
  }

 private:
  struct Axis {
    std::int64_t extent, stride;
  };
  using Steps = std::array<std::int64_t, max_rank>;

  [[nodiscard]] std::int64_t span(std::size_t inner_axes) const noexcept {
    std::int64_t bytes = run_;
    for (std::size_t i = 0; i < inner_axes; ++i) bytes += (axes_[i].extent - 1) * axes_[i].stride;
    return bytes;
  }

  /// Goes `distance` along the axes, `times` over. Returns what is left to go within a run.
  std::int64_t walk(std::int64_t distance, std::int64_t times, Steps& steps) const noexcept {
    for (std::size_t i = rank_; i-- > 0;) {
      const std::int64_t count = std::min(distance / axes_[i].stride, axes_[i].extent - 1);
      steps[i] += count * times;
      distance -= count * axes_[i].stride;
    }
    return distance * times;
  }

  void simplify() noexcept {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < rank_; ++i) {
      const Axis axis = axes_[i];
      if (axis.extent == 1) continue;
      if (kept == 0 && axis.stride <= run_) {
        run_ += (axis.extent - 1) * axis.stride;
      } else if (kept > 0 && axis.stride - axes_[kept - 1].stride ==
                                 (axes_[kept - 1].extent - 1) * axes_[kept - 1].stride) {
        axes_[kept - 1].extent *= axis.extent;
      } else {
        axes_[kept++] = axis;
      }
    }
    rank_ = kept;
  }

  std::int64_t begin_, run_;
  std::array<Axis, max_rank> axes_{};  // By rising stride, in bytes.
  std::size_t rank_ = 0;
};

/// A union of regions. Its size follows their number, not that of their rows. Where an exact answer
/// would be dear, it errs only by holding too much, so it never gets a correct program refused.
class ByteSet {
 public:
  void add(Region region) {
    if (holds_in_one(region)) return;
    for (std::size_t i = strided_.size(); i-- > 0 && !region.is_contiguous();) {
      if (const std::optional<Region> both = region.joined(strided_[i])) {
        region = *both;
        strided_.erase(strided_.begin() + static_cast<std::ptrdiff_t>(i));
        i = strided_.size();
      }
    }
    if (region.is_contiguous() || !region.nests() || strided_.size() == most_strided)
      return add_range(region.hull());
    strided_.push_back(region);
  }

  /// Remembers a `region` that it had to piece together, so that the next time is quick.
  [[nodiscard]] bool covers(const Region& region) {
    if (holds_in_one(region)) return true;
    std::int64_t effort = 1 << 20;
    if (!holds_in_pieces(region, effort)) return false;
    add(region);
    return true;
  }

  /// Whether it holds some of `region`.
  [[nodiscard]] bool meets(const Region& region) const {
    const ByteRange hull = region.hull();
    for (auto at = ranges_.lower_bound(hull.end);
         at != ranges_.begin() && (--at)->second > hull.begin;) {
      if (region.meets(Region({at->first, at->second}))) return true;
    }
    return std::any_of(strided_.begin(), strided_.end(),
                       [&](const Region& held) { return held.meets(region); });
  }

  /// Where the contiguous range that holds `byte` ends, or `byte` if none does.
  [[nodiscard]] std::int64_t end_of_range(std::int64_t byte) const {
    const auto after = ranges_.upper_bound(byte);
    return after == ranges_.begin() ? byte : std::max(byte, std::prev(after)->second);
  }

 private:
  static constexpr std::size_t most_strided = 1024;

  [[nodiscard]] bool holds_in_one(const Region& region) const {
    const ByteRange hull = region.hull();
    return end_of_range(hull.begin) >= hull.end ||
           std::any_of(strided_.begin(), strided_.end(),
                       [&](const Region& held) { return held.contains(region); });
  }

  // NOLINTNEXTLINE(misc-no-recursion): each level halves the region.
  [[nodiscard]] bool holds_in_pieces(Region region, std::int64_t& effort) const {
    const auto is_spent = [&] {
      return (effort -= 1 + static_cast<std::int64_t>(strided_.size())) < 0;
    };
    if (is_spent() || holds_in_one(region)) return true;
    if (!region.is_contiguous()) {
      const Region second = region.split();
      return holds_in_pieces(second, effort) && holds_in_pieces(region, effort);
    }
    for (ByteRange rest = region.hull(); !rest.empty() && !is_spent();) {
      std::int64_t next = end_of_range(rest.begin);
      for (const Region& held : strided_) next = std::max(next, held.end_of_run(rest.begin));
      if (next == rest.begin) return false;
      rest.begin = next;
    }
    return true;
  }

  void add_range(ByteRange range) {
    auto at = ranges_.upper_bound(range.begin);
    if (at != ranges_.begin() && std::prev(at)->second >= range.begin) {
      --at;
    } else {
      at = ranges_.emplace_hint(at, range.begin, range.end);
    }
    at->second = std::max(at->second, range.end);
    for (auto next = std::next(at); next != ranges_.end() && next->first <= at->second;) {
      at->second = std::max(at->second, next->second);
      next = ranges_.erase(next);
    }
    const auto is_inside = [&](const Region& region) {
      return region.hull().begin >= at->first && region.hull().end <= at->second;
    };
    strided_.erase(std::remove_if(strided_.begin(), strided_.end(), is_inside), strided_.end());
  }

  std::map<std::int64_t, std::int64_t> ranges_;  // The end of each, by its beginning. None touch.
  std::vector<Region> strided_;
};

}  // namespace safednn::detail
