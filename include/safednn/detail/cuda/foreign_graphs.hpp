#pragma once

// The caller's own CUDA graphs keep alive what they captured, through CUDA's user objects.

#include <cuda_runtime_api.h>

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/cuda/error.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn::detail {

/// What one captured call needs for as long as its graph, or an executable of that, exists.
class GraphHoldings {
 public:
  /// New ones, of the graph that `stream` is capturing. Null if that capture has failed.
  [[nodiscard]] static GraphHoldings* of(cudaStream_t stream) {
    const RelaxedCaptureScope relaxed;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    safednn::check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph),
                   "cudaStreamGetCaptureInfo");
    if (status != cudaStreamCaptureStatusActive) return nullptr;
    auto holdings = std::make_unique<GraphHoldings>();
    cudaUserObject_t object = nullptr;
    safednn::check(
        cudaUserObjectCreate(&object, holdings.get(), abandon, 1, cudaUserObjectNoDestructorSync),
        "cudaUserObjectCreate");
    GraphHoldings* const result = holdings.release();
    const cudaError_t retained = cudaGraphRetainUserObject(graph, object, 1, 0);
    detail::succeeded(cudaUserObjectRelease(object, 1));
    safednn::check(retained, "cudaGraphRetainUserObject");
    return result;
  }

  void keep(std::shared_ptr<const void> thing) { things_.push_back(std::move(thing)); }

  /// Lets go of what the graphs that are gone were holding.
  static void release_abandoned() noexcept {
    if (abandoned().load(std::memory_order_relaxed) == nullptr) return;
    for (GraphHoldings* next = abandoned().exchange(nullptr); next != nullptr;)
      delete std::exchange(next, next->next_);
  }

 private:
  /// They are global, because a graph may outlive every object of the library's.
  static std::atomic<GraphHoldings*>& abandoned() noexcept {
    static std::atomic<GraphHoldings*> first{nullptr};
    return first;
  }

  /// CUDA calls this on a thread of its own, which must not call CUDA.
  static void CUDART_CB abandon(void* pointer) {
    auto* const holdings = static_cast<GraphHoldings*>(pointer);
    holdings->next_ = abandoned().load();
    while (!abandoned().compare_exchange_weak(holdings->next_, holdings)) {
    }
  }

  std::vector<std::shared_ptr<const void>> things_;
  GraphHoldings* next_ = nullptr;
};

}  // namespace safednn::detail
