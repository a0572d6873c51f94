#pragma once

#include "safednn/cuda/event.hpp"
#include "safednn/detail/cuda/driver.hpp"

namespace safednn {

SAFEDNN_INLINE Event::Event(const Stream& stream) {
  const auto scope = stream.scope();
  cudaEvent_t event = nullptr;
  safednn::check(cudaEventCreate(&event), "cudaEventCreate");
  event_.reset(event);
  safednn::check(cudaEventRecord(event, stream.get()), "cudaEventRecord");
}

SAFEDNN_INLINE void Event::precede(const Stream& stream) const {
  const auto scope = stream.scope();
  safednn::check(cudaStreamWaitEvent(stream.get(), get(), 0), "cudaStreamWaitEvent");
}

SAFEDNN_INLINE std::chrono::duration<double, std::micro> Event::since(const Event& start) const {
  start.synchronize();
  synchronize();
  float milliseconds = 0;
  safednn::check(cudaEventElapsedTime(&milliseconds, start.get(), get()), "cudaEventElapsedTime");
  return std::chrono::duration<float, std::milli>(milliseconds);
}

}  // namespace safednn
