#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/cuda/memory_resource.hpp"
#include "safednn/cuda/stream.hpp"
#include "safednn/detail/cuda/foreign_graphs.hpp"
#include "safednn/detail/cuda/stream_order.hpp"

namespace safednn::detail {

/// A resource bound to a stream.
class Heap {
 public:
  struct Block {
    void* memory;
    std::size_t bytes;
    std::vector<Visit> visits;
    std::shared_ptr<void> lender;  ///< If another library allocated it, what gives it back.
  };

  Heap(Stream stream, std::shared_ptr<MemoryResource> resource)
      : stream_(std::move(stream)),
        resource_(resource ? std::move(resource) : default_resource(stream_.device())) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap() {
    if (deferred_.empty()) return;
    Timeline& timeline = stream_.timeline();
    const auto scope = timeline.scope();
    if (timeline.may_vanish()) {
      timeline.drain();
      for (Block& block : deferred_) release(block, cudaStreamPerThread);
    } else {
      release_deferred();
    }
  }

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  [[nodiscard]] void* allocate(std::size_t bytes) {
    const auto scope = stream_.scope();
    stream_.require_not_capturing("allocating device memory");
    collect();
    if (bytes == 0) return nullptr;
    const RelaxedCaptureScope relaxed;
    void* memory = nullptr;
    try {
      memory = resource_->allocate(bytes, stream_.get());
    } catch (const std::bad_alloc&) {
      memory = nullptr;
    }
    require<OutOfMemory>(memory != nullptr, [&] {
      return message("could not allocate ", bytes, " bytes on device ", stream_.device(),
                     ". Free some tensors, use a smaller batch, or set ",
                     "Policy().workspace_limit().");
    });
    if (!is_aligned(memory, allocation_alignment)) {
      resource_->deallocate(memory, bytes, stream_.get());
      throw InvalidArgument(message("the memory resource returned ", memory, ". Make it align to ",
                                    allocation_alignment, " bytes."));
    }
    return memory;
  }

  /// Frees what had to wait. Only for the caller's own calls, during which the stream exists.
  void collect() noexcept {
    GraphHoldings::release_abandoned();
    release_deferred();
  }

  void release_unused() {
    stream_.require_not_capturing("releasing memory");
    if (before_release) before_release();
    collect();
    stream_.wait();
    const auto scope = stream_.scope();
    resource_->release_unused();
  }

  /// The block waits for `collect()` if it is to go `later`, if the stream may be gone, or if a
  /// capture would record the free instead of doing it.
  void deallocate(Block block, bool later) noexcept {
    if (block.memory == nullptr) return;
    if (!later && !stream_.timeline().may_vanish()) {
      const auto scope = stream_.scope();
      release_deferred();
      if (!stream_.is_capturing()) return release(block, stream_.get());
    }
    try {
      const std::lock_guard<std::mutex> lock(mutex_);
      deferred_.push_back(std::move(block));
    } catch (const std::bad_alloc&) {  // Losing the block is better than ending the program.
    }
  }

  /// Lets the context give up the workspace that it no longer needs.
  std::function<void()> before_release;

 private:
  /// Not under the lock: a lender may free a tensor of this heap in turn.
  void release(Block& block, cudaStream_t stream) noexcept {
    const RelaxedCaptureScope relaxed;
    for (const Visit& visit : block.visits) visit.last.precede(stream);
    if (!block.lender) return resource_->deallocate(block.memory, block.bytes, stream);
    detail::succeeded(
        cudaStreamSynchronize(stream));  // It may reuse the memory at once, on any stream.
    block.lender.reset();
  }

  void release_deferred() noexcept {
    std::unique_lock<std::mutex> lock(mutex_);
    if (deferred_.empty()) return;
    const auto scope = stream_.scope();
    if (stream_.is_capturing()) return;
    std::vector<Block> blocks = std::exchange(deferred_, {});
    lock.unlock();
    for (Block& block : blocks) release(block, stream_.get());
  }

  Stream stream_;
  std::shared_ptr<MemoryResource> resource_;
  std::mutex mutex_;  // A tensor may die on any thread.
  std::vector<Block> deferred_;
};

}  // namespace safednn::detail
