#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/core/byte_set.hpp"
#include "safednn/detail/cuda/storage.hpp"

namespace safednn::detail {

/// What a `CudaGraph` recorded: all that it keeps alive, and what a replay does to memory.
class Capture {
 public:
  /// The one that this thread is recording, if any.
  static Capture*& current() noexcept {
    thread_local Capture* capture = nullptr;
    return capture;
  }

  void keep(std::shared_ptr<const void> thing) { things_.insert(std::move(thing)); }

  void record(const std::shared_ptr<Storage>& storage, const Place& place, Use use) {
    Uses& uses = memory_[storage];
    (changes(use) ? uses.changed : uses.read).widen(place.hull());
    if (use == Use::update) {
      uses.updates.push_back({place.hull(), place.has_no_gaps()});
    } else if (changes(use)) {
      uses.overwrites = true;
    }
    const bool reads = use == Use::read || use == Use::update;
    const bool writes = use == Use::write || use == Use::update;
    if (writes) uses.results.push_back({place.hull(), 0});
    if (storage->contents().is_written(place)) return;
    if (reads || writes) uses.unsettled.push_back({place.layout.shape(), place.region(), reads});
    if (writes) storage->has_recorded_write = true;
  }

  /// Ends the recording. Each replay leaves the labels that it has left.
  void close() {
    for (auto& [storage, uses] : memory_) {
      for (Result& result : uses.results) result.labels = storage->contents().labels(result.range);
      const auto is_plain = [](const Result& result) { return result.labels == 0; };
      uses.results.erase(std::remove_if(uses.results.begin(), uses.results.end(), is_plain),
                         uses.results.end());
    }
  }

  /// Throws `InvalidArgument` if the replay would read what nothing has written.
  void before_replay(cudaStream_t stream) const {
    for (const auto& [storage, uses] : memory_) {
      if (!replayed_ && !uses.unsettled.empty()) require_written(*storage, uses);
      if (!uses.read.empty()) storage->order().await(stream, uses.read, /*writes=*/false);
      if (!uses.changed.empty()) storage->order().await(stream, uses.changed, /*writes=*/true);
    }
  }

  void after_replay(const Stream& on) const {
    cudaStream_t stream = on.get();
    for (const auto& [storage, uses] : memory_) {
      if (!uses.read.empty()) storage->order().note(stream, uses.read, /*writes=*/false);
      if (uses.changed.empty()) continue;
      storage->order().note(stream, uses.changed, /*writes=*/true);
      storage->note_writer(on);
      if (uses.overwrites) {
        storage->contents().overwrite(uses.changed);
      } else {
        for (const Update& one : uses.updates) storage->contents().update(one.range, one.dense);
      }
      for (const Result& result : uses.results)
        storage->contents().set_labels(result.range, result.labels, true);
      if (replayed_) continue;
      for (const Unsettled& use : uses.unsettled) storage->contents().add(use.region);
    }
    replayed_ = true;
  }

 private:
  /// A use of memory that was not written when it was recorded.
  struct Unsettled {
    Shape shape;
    Region region;
    bool reads;
  };

  struct Result {
    ByteRange range;
    std::uint64_t labels;
  };

  struct Update {
    ByteRange range;
    bool dense;
  };

  struct Uses {
    ByteRange read, changed;
    bool overwrites = false;  ///< Or else all its changes are `updates`.
    std::vector<Update> updates;
    std::vector<Unsettled> unsettled;  ///< In the order of the calls.
    std::vector<Result> results;
  };

  static void require_written(Storage& storage, const Uses& uses) {
    ByteSet written = storage.contents().written();
    for (const Unsettled& use : uses.unsettled) {
      require(!use.reads || written.covers(use.region), [&] {
        return message("the graph reads a tensor ", use.shape, ", but nothing has written all of ",
                       "it. Replay the graph that writes it first, or fill it.");
      });
      written.add(use.region);
    }
  }

  std::map<std::shared_ptr<Storage>, Uses> memory_;
  std::set<std::shared_ptr<const void>> things_;
  mutable bool replayed_ = false;
};

}  // namespace safednn::detail
