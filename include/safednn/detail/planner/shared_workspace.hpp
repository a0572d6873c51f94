#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <set>

#include "safednn/detail/cuda/storage.hpp"

namespace safednn::detail {

/// The scratch memory that the operations of one context use in turn. It grows as they are built,
/// and shrinks only when asked. What it lets go of is freed in stream order, unless a graph has it.
class SharedWorkspace {
 public:
  /// An operation's need, for as long as it lives.
  class Claim {
   public:
    Claim(SharedWorkspace& workspace, std::size_t bytes) : workspace_(workspace) {
      const std::lock_guard<std::mutex> lock(workspace.mutex_);
      entry_ = workspace.claims_.insert(bytes);
    }
    ~Claim() {
      const std::lock_guard<std::mutex> lock(workspace_.mutex_);
      workspace_.claims_.erase(entry_);
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

   private:
    SharedWorkspace& workspace_;
    std::multiset<std::size_t>::iterator entry_;
  };

  [[nodiscard]] std::size_t bytes() const noexcept { return memory_ ? memory_->bytes() : 0; }
  [[nodiscard]] const std::shared_ptr<Storage>& memory() const noexcept { return memory_; }

  void reserve(const Allocator& allocator, std::size_t needed) {
    if (needed > bytes()) memory_ = std::make_shared<Storage>(allocator, needed);
  }

  /// To the largest claim. With no room for that beside the old memory, it stays as it is.
  void shrink(const Allocator& allocator) {
    std::unique_lock<std::mutex> lock(mutex_);
    const std::size_t needed = claims_.empty() ? 0 : *claims_.rbegin();
    lock.unlock();
    if (needed >= bytes()) return;
    try {
      memory_ = needed > 0 ? std::make_shared<Storage>(allocator, needed) : nullptr;
    } catch (const OutOfMemory&) {
    }
  }

 private:
  std::shared_ptr<Storage> memory_;
  std::mutex mutex_;  // An operation may die on any thread.
  std::multiset<std::size_t> claims_;
};

}  // namespace safednn::detail
