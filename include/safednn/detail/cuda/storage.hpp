#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "safednn/cuda/allocator.hpp"
#include "safednn/detail/cuda/contents.hpp"
#include "safednn/detail/cuda/heap.hpp"
#include "safednn/detail/cuda/stream_order.hpp"

namespace safednn::detail {

/// One allocation, and the record of its use. Tensors, their views and CUDA graphs share it, so
/// that none of them can dangle.
class Storage {
 public:
  Storage(Allocator allocator, std::size_t bytes)
      : Storage(std::move(allocator), bytes, nullptr, nullptr) {
    data_ = allocator_.heap().allocate(bytes);
    note_arrival();
  }

  /// Memory of another library's, which is already written, and is kept while `lender` is.
  Storage(Allocator allocator, std::size_t bytes, void* data, std::shared_ptr<void> lender)
      : allocator_(std::move(allocator)),
        bytes_(bytes),
        data_(data),
        lender_(std::move(lender)),
        contents_(bytes, /*written=*/lender_ != nullptr),
        order_(allocator_.stream().timeline()) {
    if (!lender_) return;
    allocator_.heap().collect();
    order_.note_at_home(/*writes=*/true);
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    allocator_.heap_->deallocate({data_, bytes_, order_.take_visits(), std::move(lender_)},
                                 /*later=*/in_foreign_graph);
  }

  [[nodiscard]] const Allocator& allocator() const noexcept { return allocator_; }
  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] Contents& contents() noexcept { return contents_; }
  [[nodiscard]] StreamOrder& order() noexcept { return order_; }

  /// Whether a call on that stream has nothing to wait for, and only `note_at_home` to do.
  [[nodiscard]] bool is_routine_for(const Timeline& timeline) const noexcept {
    return contents_.is_settled() && order_.is_private_to(timeline) &&
           !has_guest_writer_.load(std::memory_order_relaxed);
  }

  /// Remembers where the faults of the kernels that write it go.
  void note_writer(const Stream& stream) {
    if (&stream.timeline() == &allocator_.stream().timeline()) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    guest_writer_ = stream.timeline().weak_from_this();
    has_guest_writer_ = true;
  }

  /// Has `reader` heed the faults of its own stream, and of the last other that wrote it.
  void note_reader(Timeline& reader) {
    reader.heed(allocator_.stream().timeline());
    if (!has_guest_writer_.load(std::memory_order_relaxed)) return;
    std::unique_lock<std::mutex> lock(mutex_);
    const std::shared_ptr<Timeline> writer = guest_writer_.lock();
    lock.unlock();
    if (writer) reader.heed(*writer);
  }

  /// Whether a `CudaGraph` has recorded a write to it, which may never have run.
  std::atomic<bool> has_recorded_write{false};

  /// Then any thread may be the last to let go of it.
  std::atomic<bool> in_foreign_graph{false};

 private:
  /// The stream may still be working on the memory's last owner.
  void note_arrival() {
    const Stream& stream = allocator_.stream();
    const auto scope = stream.scope();
    order_.note(stream.get(), {0, static_cast<std::int64_t>(bytes_)}, /*writes=*/true);
  }

  Allocator allocator_;
  std::size_t bytes_;
  void* data_;
  std::shared_ptr<void> lender_;
  Contents contents_;
  StreamOrder order_;
  std::mutex mutex_;
  std::weak_ptr<Timeline> guest_writer_;
  std::atomic<bool> has_guest_writer_{false};
};

}  // namespace safednn::detail
