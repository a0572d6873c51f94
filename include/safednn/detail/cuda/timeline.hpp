#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/cuda/device.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/detail/cuda/device_queries.hpp"
#include "safednn/detail/cuda/driver.hpp"
#include "safednn/detail/cuda/faults.hpp"

namespace safednn::detail {

inline bool is_capturing(cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return detail::succeeded(cudaStreamIsCapturing(stream, &status)) &&
         status != cudaStreamCaptureStatusNone;
}

/// Not during its capture, nor on the default stream during that of a blocking stream.
inline bool can_run_on(cudaStream_t stream) noexcept {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return detail::succeeded(cudaStreamIsCapturing(stream, &status)) &&
         status == cudaStreamCaptureStatusNone;
}

/// Whether this handle names another stream on each thread.
inline bool is_per_thread(cudaStream_t stream) noexcept {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (stream == nullptr) return true;
#endif
  return stream == cudaStreamPerThread;
}

/// Waits for all the streams of the current CUDA context. Unlike `cudaDeviceSynchronize`, it spoils
/// no capture.
inline bool wait_for_device() noexcept {
  const RelaxedCaptureScope relaxed;
  void* memory = nullptr;
  return detail::succeeded(cudaMallocHost(&memory, 1)) && detail::succeeded(cudaFreeHost(memory));
}

/// An event that only orders streams. It is made when it is first recorded.
class Marker {
 public:
  void record(cudaStream_t stream) {
    if (!event_) {
      cudaEvent_t event = nullptr;
      safednn::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming),
                     "cudaEventCreateWithFlags");
      event_.reset(event);
    }
    safednn::check(cudaEventRecord(event_.get(), stream), "cudaEventRecord");
  }

  [[nodiscard]] bool is_passed() const noexcept {
    const RelaxedCaptureScope relaxed;
    return !event_ || cudaEventQuery(event_.get()) == cudaSuccess;
  }

  void precede(cudaStream_t waiting) const noexcept {
    if (event_) detail::succeeded(cudaStreamWaitEvent(waiting, event_.get(), 0));
  }

  void wait() const noexcept {
    const RelaxedCaptureScope relaxed;
    if (event_) detail::succeeded(cudaEventSynchronize(event_.get()));
  }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

/// A stream, and how far its work has got. An event after every call would cost a third of a
/// launch. So a call only notes the `epoch()`, and an event ends that when another stream needs it.
class Timeline : public std::enable_shared_from_this<Timeline> {
 public:
  /// `stream` belongs to the current CUDA context. A `lent` one is the caller's.
  Timeline(Shared<cudaStream_t> stream, bool lent)
      : stream_(std::move(stream)),
        may_vanish_(lent && get() != nullptr && get() != cudaStreamLegacy &&
                    !detail::is_per_thread(get())) {}
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline() {
    if (!uploads_.empty() && !is_exiting()) marker_.wait();
  }

  [[nodiscard]] cudaStream_t get() const noexcept { return stream_.get(); }
  [[nodiscard]] int device() const noexcept { return device_; }
  [[nodiscard]] CudaContextScope scope() const noexcept { return CudaContextScope(context_); }

  /// Whether the caller may have destroyed the stream by now. CUDA cannot be asked, so no
  /// destructor may touch such a stream.
  [[nodiscard]] bool may_vanish() const noexcept { return may_vanish_; }

  /// That of all the work enqueued so far. Never 0.
  [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_.load(); }

  /// Makes later work on `waiting` wait for the work of `epoch`.
  void precede(std::uint64_t epoch, cudaStream_t waiting) {
    if (epoch <= finished_.load()) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    if (epoch > marked_) {
      mark();
    } else if (marker_.is_passed()) {
      return finish(marked_);
    }
    marker_.precede(waiting);
  }

  /// Blocks the host until the stream is idle.
  void wait() {
    const CudaContextScope scope(context_);
    const std::uint64_t last = epoch_++;
    safednn::check(cudaStreamSynchronize(get()), "cudaStreamSynchronize");
    finish(last);
    const std::lock_guard<std::mutex> lock(mutex_);
    forget_finished_uploads();
  }

  /// The same for a destructor.
  void drain() noexcept {
    const CudaContextScope scope(context_);
    const RelaxedCaptureScope relaxed;
    const std::uint64_t last = epoch_++;
    if (may_vanish_) {
      if (wait_for_device()) finish(last);
    } else if (!detail::is_capturing(get()) && detail::succeeded(cudaStreamSynchronize(get()))) {
      finish(last);
    }
  }

  /// No event can be recorded during a capture, so this marks the work before it.
  void begin_capture() {
    const std::lock_guard<std::mutex> lock(mutex_);
    mark();
    // Thread-local mode leaves other threads free to allocate meanwhile.
    safednn::check(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal),
                   "cudaStreamBeginCapture");
  }

  /// Enqueues a copy to the device, and keeps `bytes` for as long as CUDA may read them.
  void upload(std::vector<std::byte> bytes, void* to) {
    constexpr std::size_t most_kept = 64 << 20;
    std::unique_lock<std::mutex> lock(mutex_);
    if (marker_.is_passed()) finish(marked_);
    forget_finished_uploads();
    const Upload& next = uploads_.emplace_back(Upload{std::move(bytes), epoch()});
    upload_bytes_ += next.bytes.size();
    safednn::check(
        cudaMemcpyAsync(to, next.bytes.data(), next.bytes.size(), cudaMemcpyHostToDevice, get()),
        "cudaMemcpyAsync");
    uploads_.back().epoch = epoch();  // Another thread's wait may have ended one meanwhile.
    mark();
    const bool is_full = upload_bytes_ > most_kept;
    lock.unlock();
    if (is_full) wait();
  }

  /// Where this stream's kernels report. The first call allocates it.
  [[nodiscard]] FaultRecord* faults() {
    const std::lock_guard<std::mutex> lock(mutex_);
    const CudaContextScope scope(context_);
    if (!faults_) faults_ = new_fault_record();
    return faults_.get();
  }

  /// This stream reads what `other` wrote, so the faults of `other`, and of those that it heeds,
  /// spoil its results too.
  void heed(Timeline& other) {
    if (&other == this) return;
    std::unique_lock<std::mutex> theirs(other.mutex_);
    std::vector<Source> sources = other.sources_;
    theirs.unlock();
    sources.push_back({other.weak_from_this()});
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto is_gone = [](const Source& one) { return one.timeline.expired(); };
    sources_.erase(std::remove_if(sources_.begin(), sources_.end(), is_gone), sources_.end());
    for (const Source& source : sources) {
      const std::shared_ptr<Timeline> timeline = source.timeline.lock();
      const auto is_it = [&](const Source& one) { return one.timeline.lock() == timeline; };
      if (timeline && timeline.get() != this &&
          std::none_of(sources_.begin(), sources_.end(), is_it))
        sources_.push_back({timeline});
    }
  }

  /// Throws `InvalidArgument`, once, for a fault of this stream or of one that it heeds. Only its
  /// own stream clears a fault, so that no other can keep it from there.
  void throw_faults() {
    std::unique_lock<std::mutex> lock(mutex_);
    if (faults_ && faults_->is_raised()) {
      const InvalidArgument error = faults_->error("an earlier call");
      faults_->state = FaultRecord::clear;
      ++fault_number_;
      throw InvalidArgument(error);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): it may grow while the lock is released.
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const Source source = sources_[i];
      lock.unlock();
      const std::shared_ptr<Timeline> timeline = source.timeline.lock();
      const auto fault = timeline ? timeline->fault_after(source.reported) : std::nullopt;
      lock.lock();
      if (!fault) continue;
      for (Source& each : sources_) {
        if (each.timeline.lock() == timeline) each.reported = fault->first;
      }
      throw InvalidArgument(fault->second);
    }
  }

 private:
  struct Upload {
    std::vector<std::byte> bytes;
    std::uint64_t epoch;
  };

  struct Source {
    std::weak_ptr<Timeline> timeline;
    std::uint64_t reported = 0;  ///< The number of its last fault that was thrown here.
  };

  std::optional<std::pair<std::uint64_t, InvalidArgument>> fault_after(std::uint64_t reported) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (!faults_ || !faults_->is_raised() || fault_number_ == reported) return std::nullopt;
    return std::pair{fault_number_, faults_->error("a call on another context")};
  }

  void forget_finished_uploads() noexcept {
    for (; !uploads_.empty() && uploads_.front().epoch <= finished_; uploads_.pop_front())
      upload_bytes_ -= uploads_.front().bytes.size();
  }

  /// Ends the epoch, unless a capture is in the way: the caller's own, which the caller orders.
  void mark() {
    const CudaContextScope scope(context_);
    if (!detail::can_run_on(get())) return;
    const std::uint64_t last = epoch_++;
    marker_.record(get());
    marked_ = last;
  }

  void finish(std::uint64_t epoch) noexcept {
    for (std::uint64_t known = finished_.load();
         known < epoch && !finished_.compare_exchange_weak(known, epoch);) {
    }
  }

  Shared<cudaStream_t> stream_;
  bool may_vanish_;
  int device_ = current_device();
  CUcontext context_ = current_cuda_context();
  std::atomic<std::uint64_t> epoch_{1}, finished_{0};

  std::mutex mutex_;  // Other threads' contexts wait for this one's tensors.
  std::uint64_t marked_ = 0;
  Marker marker_;
  std::deque<Upload> uploads_;
  std::size_t upload_bytes_ = 0;
  OwnedFaultRecord faults_;
  std::uint64_t fault_number_ = 1;
  std::vector<Source> sources_;
};

}  // namespace safednn::detail
