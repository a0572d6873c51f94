#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "safednn/core/layout.hpp"
#include "safednn/detail/core/byte_set.hpp"

namespace safednn::detail {

/// What a piece of work does with a tensor.
enum class Use : std::uint8_t {
  read,
  read_part,  ///< Only what lengths or indices on the GPU choose.
  write,
  update,  ///< Reads it, and writes it in place.
  scratch  ///< Leaves nothing in it that is worth reading.
};

inline bool changes(Use use) noexcept { return use != Use::read && use != Use::read_part; }

/// Where in its allocation a tensor lies, which is not empty.
struct Place {
  std::int64_t offset;
  const Layout& layout;
  std::size_t element_size;

  [[nodiscard]] ByteRange hull() const noexcept {
    return {offset, offset + layout.span() * static_cast<std::int64_t>(element_size)};
  }
  /// For a tensor that can be written, and so has no element twice.
  [[nodiscard]] bool has_no_gaps() const noexcept {
    return layout.span() == layout.element_count();
  }
  [[nodiscard]] Region region() const { return {offset, layout, element_size}; }
};

/// Tells apart the values that one range has held.
struct Version {
  std::uint64_t overwrite = 0;  ///< Changes when new values replace some or all of them.
  std::uint64_t updates = 0;    ///< How often they have been changed in place since.
  std::uint64_t labels = 0;     ///< A bit for each function whose result they have become since.
};

/// What one allocation holds: which bytes are written, and the versions of the ranges that have
/// been asked about. Memory that is all written, and has no such range, costs a call no lock.
class Contents {
 public:
  Contents(std::size_t bytes, bool written) noexcept
      : bytes_(static_cast<std::int64_t>(bytes)), all_written_(written) {}

  [[nodiscard]] bool is_written(const Place& place, Use use = Use::read) {
    if (all_written_.load(std::memory_order_relaxed)) return true;
    const std::lock_guard<std::mutex> lock(mutex_);
    if (all_written_) return true;
    return use == Use::read_part ? written_.meets(place.region()) : written_.covers(place.region());
  }

  /// Whether no use of it could fail a check, or change this record.
  [[nodiscard]] bool is_settled() const noexcept {
    return all_written_.load(std::memory_order_relaxed) &&
           !is_watched_.load(std::memory_order_relaxed);
  }

  /// A copy of the written bytes.
  [[nodiscard]] ByteSet written() {
    const std::lock_guard<std::mutex> lock(mutex_);
    ByteSet bytes = written_;
    if (all_written_) bytes.add(Region({0, bytes_}));
    return bytes;
  }

  void mark_written(const Place& place) {
    if (all_written_.load(std::memory_order_relaxed)) return;
    const Region region = place.region();
    if (region.is_contiguous() && region.hull() == ByteRange{0, bytes_}) {
      all_written_ = true;
      return;
    }
    add(region);
  }

  void add(const Region& region) {
    const std::lock_guard<std::mutex> lock(mutex_);
    written_.add(region);
    if (written_.end_of_range(0) >= bytes_) all_written_ = true;
  }

  /// Moves on the versions of what meets `range`, which has new values.
  void overwrite(const ByteRange& range) {
    change(range, [](const ByteRange&) { return false; });
  }

  /// The same for a change in place. The ranges in the gaps of a strided tensor are not changed,
  /// so only a `dense` one counts as an update of those inside it.
  void update(const ByteRange& range, bool dense) {
    change(range, [&](const ByteRange& watched) {
      return dense ? range.begin <= watched.begin && watched.end <= range.end : watched == range;
    });
  }

  /// From now on, `range` has a version.
  [[nodiscard]] Version version(const ByteRange& range) {
    const std::lock_guard<std::mutex> lock(mutex_);
    return watch(range);
  }

  void set_labels(const ByteRange& range, std::uint64_t labels, bool on) {
    if (!on && (this->labels(range) & labels) == 0) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    std::uint64_t& all = watch(range).labels;
    all = on ? all | labels : all & ~labels;
  }

  [[nodiscard]] std::uint64_t labels(const ByteRange& range) {
    if (!is_watched_.load(std::memory_order_relaxed)) return 0;
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = find(range);
    return found != watches_.end() ? found->version.labels : 0;
  }

 private:
  struct Watch {
    ByteRange range;
    Version version;
  };

  /// Each write looks at them all. One that is evicted counts as overwritten.
  static constexpr std::size_t most_watches = 512;

  template <class Predicate>
  void change(const ByteRange& range, const Predicate& is_updated) {
    if (!is_watched_.load(std::memory_order_relaxed)) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    for (Watch& watch : watches_) {
      if (is_updated(watch.range)) {
        ++watch.version.updates;
      } else if (watch.range.meets(range)) {
        watch.version = {++overwrites_};
      }
    }
  }

  std::vector<Watch>::iterator find(const ByteRange& range) {
    return std::find_if(watches_.begin(), watches_.end(),
                        [&](const Watch& one) { return one.range == range; });
  }

  Version& watch(const ByteRange& range) {
    const auto found = find(range);
    if (found != watches_.end()) return found->version;
    if (watches_.size() == most_watches) watches_.erase(watches_.begin());
    watches_.push_back({range, {++overwrites_}});
    is_watched_ = true;
    return watches_.back().version;
  }

  std::int64_t bytes_;
  std::atomic<bool> all_written_, is_watched_{false};
  std::mutex mutex_;  // Threads with a context each may share a tensor.
  ByteSet written_;
  std::vector<Watch> watches_;
  std::uint64_t overwrites_ = 0;
};

}  // namespace safednn::detail
