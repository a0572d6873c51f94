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
  explicit Event(const Stream& stream);

  [[nodiscard]] cudaEvent_t get() const { return detail::alive(event_, "Event").get(); }

  /// Blocks the host until the GPU reaches this point.
  void synchronize() const { safednn::check(cudaEventSynchronize(get()), "cudaEventSynchronize"); }

  /// Makes later work on `stream` wait for this point, without blocking the host.
  void precede(const Stream& stream) const;

  /// The GPU's time from `start` to this point. Waits for both.
  [[nodiscard]] std::chrono::duration<double, std::micro> since(const Event& start) const;

 private:
  detail::Owned<cudaEvent_t, cudaEventDestroy> event_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/event-inl.hpp"
#endif
