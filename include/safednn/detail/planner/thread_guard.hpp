#pragma once

#include <atomic>
#include <thread>

#include "safednn/core/error.hpp"

namespace safednn::detail {

/// A thread's use of a context, for the length of a call. Unlike a lock, it refuses a second thread
/// instead of making it wait: the calls of two threads would interleave on one stream and one
/// workspace in no defined order. The same thread may take another, as a callback does.
class ThreadGuard {
 public:
  /// The thread that is using it, if any.
  using Holder = std::atomic<std::thread::id>;

  explicit ThreadGuard(Holder& holder) {
    const std::thread::id self = std::this_thread::get_id();
    std::thread::id current{};
    if (holder.compare_exchange_strong(current, self, std::memory_order_acquire)) {
      held_ = &holder;
      return;
    }
    require(current == self, [] {
      return "another thread is using this Context, or an operation built on it. Give each thread "
             "a Context and operations of its own, which may share a PlanCache and tensors.";
    });
  }
  ThreadGuard(const ThreadGuard&) = delete;
  ThreadGuard& operator=(const ThreadGuard&) = delete;
  ~ThreadGuard() {
    if (held_ != nullptr) held_->store({}, std::memory_order_release);
  }

 private:
  Holder* held_ = nullptr;  // Null in an inner guard.
};

}  // namespace safednn::detail
