#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "safednn/detail/core/byte_set.hpp"
#include "safednn/detail/cuda/timeline.hpp"

namespace safednn::detail {

/// The reads, or the writes, of one allocation on one stream.
struct Visit {
  std::uint64_t stream;  ///< Its id. A handle may be reused while its last stream is still busy.
  bool writes;
  ByteRange range;  ///< Empty once they are known to be over.
  Marker last;
};

/// Orders the streams that use one allocation: a read waits for other streams' writes, and a write
/// for their reads too. The stream that allocated it is its home, where a use only notes the epoch.
/// Once another stream could be waiting for it, each use records an event, so that the other waits
/// for no more than it needs.
class StreamOrder {
 public:
  explicit StreamOrder(Timeline& home) noexcept
      : home_(home), has_home_(!detail::is_per_thread(home.get())) {}

  /// Whether no other stream has used it.
  [[nodiscard]] bool is_private_to(const Timeline& timeline) const noexcept {
    return &timeline == &home_ && has_home_ && !has_guests_.load();
  }

  /// Before work on `range` is enqueued.
  void await(cudaStream_t stream, const ByteRange& range, bool writes) {
    if (is_alone(stream, writes)) return;
    if (!is_home(stream))
      home_.precede(std::max(last_write_.load(), writes ? last_read_.load() : 0), stream);
    const std::uint64_t id = id_of(stream);
    const std::lock_guard<std::mutex> lock(mutex_);
    for (Visit& visit : visits_) {
      if (visit.stream == id || !(writes || visit.writes) || !visit.range.meets(range)) continue;
      if (visit.last.is_passed()) {
        visit.range = {};
      } else {
        visit.last.precede(stream);
      }
    }
  }

  /// After it is.
  void note(cudaStream_t stream, const ByteRange& range, bool writes) {
    if (is_alone(stream, writes)) return note_at_home(writes);
    const std::uint64_t id = id_of(stream);
    const std::lock_guard<std::mutex> lock(mutex_);
    auto visit = std::find_if(visits_.begin(), visits_.end(), [&](const Visit& one) {
      return one.stream == id && one.writes == writes;
    });
    if (visit == visits_.end()) {
      const auto is_over = [](const Visit& one) { return one.last.is_passed(); };
      visit = std::find_if(visits_.begin(), visits_.end(), is_over);
      if (visit == visits_.end()) visit = visits_.insert(visit, Visit{});
      *visit = {id, writes, {}, std::move(visit->last)};
    }
    visit->last.record(stream);
    visit->range.widen(range);
    if (is_home(stream)) return;
    has_guests_ = true;
    if (writes) has_guest_writers_ = true;
  }

  /// For the caller's own work, which is about to be enqueued at home.
  void expect_at_home(const ByteRange& range, bool writes) {
    if ((writes ? has_guests_ : has_guest_writers_).load() && detail::can_run_on(home_.get())) {
      const CudaContextScope scope = home_.scope();
      await(home_.get(), range, writes);
    }
    note_at_home(writes);
  }

  void note_at_home(bool writes) noexcept {
    (writes ? last_write_ : last_read_).store(home_.epoch(), std::memory_order_relaxed);
  }

  /// What freeing the memory has to wait for.
  [[nodiscard]] std::vector<Visit> take_visits() noexcept { return std::move(visits_); }

 private:
  [[nodiscard]] bool is_home(cudaStream_t stream) const noexcept {
    return has_home_ && stream == home_.get();
  }
  [[nodiscard]] bool is_alone(cudaStream_t stream, bool writes) const noexcept {
    return is_home(stream) && !(writes ? has_guests_ : has_guest_writers_).load();
  }

  /// Each thread's own default stream has another.
  static std::uint64_t id_of(cudaStream_t stream) {
    unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA's type.
    safednn::check(cudaStreamGetId(stream, &id), "cudaStreamGetId");
    return id;
  }

  Timeline& home_;
  bool has_home_;  // No other thread could record an event on a per-thread stream.
  std::atomic<bool> has_guests_{false}, has_guest_writers_{false};
  std::atomic<std::uint64_t> last_read_{0}, last_write_{0};
  std::mutex mutex_;
  std::vector<Visit> visits_;
};

}  // namespace safednn::detail
