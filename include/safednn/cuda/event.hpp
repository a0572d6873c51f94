#pragma once

#include <cuda_runtime_api.h>

#include <chrono>

#include "safednn/cuda/owned.hpp"
#include "safednn/cuda/stream.hpp"

namespace safednn {

/// A point in a stream's work, to wait for or to time from.
class Event {
 public:
  /// Marks the end of what `stream` holds now.
  explicit Event(const Stream& stream) {
    const auto scope = stream.scope();
    cudaEvent_t event = nullptr;
    safednn::check(cudaEventCreate(&event), "cudaEventCreate");
    event_.reset(event);
    safednn::check(cudaEventRecord(event, stream.get()), "cudaEventRecord");
  }

  [[nodiscard]] cudaEvent_t get() const { return detail::alive(event_, "Event").get(); }

  /// Blocks the host until the GPU reaches this point.
  void synchronize() const { safednn::check(cudaEventSynchronize(get()), "cudaEventSynchronize"); }

  /// Makes later work on `stream` wait for this point, without blocking the host.
  void precede(const Stream& stream) const {
    const auto scope = stream.scope();
    safednn::check(cudaStreamWaitEvent(stream.get(), get(), 0), "cudaStreamWaitEvent");
  }

  /// The GPU's time from `start` to this point. Waits for both.
  [[nodiscard]] std::chrono::duration<double, std::micro> since(const Event& start) const {
    start.synchronize();
    synchronize();
    float milliseconds = 0;
    safednn::check(cudaEventElapsedTime(&milliseconds, start.get(), get()), "cudaEventElapsedTime");
    return std::chrono::duration<float, std::milli>(milliseconds);
  }

 private:
  detail::Owned<cudaEvent_t, cudaEventDestroy> event_;
};

}  // namespace safednn
