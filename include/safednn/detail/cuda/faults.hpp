#pragma once

// Mistakes that only a kernel can see, such as a label that is no class.

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "safednn/core/error.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn::detail {

/// The first such value on a stream. It is in host memory that kernels can write, so looking at it
/// takes no copy. `fault_source` is the device's side.
struct FaultRecord {
  enum State : int { clear, being_written, raised };

  std::atomic<int> state{clear};
  std::int64_t value = 0, least = 0, most = 0;
  std::array<char, 96> operand{};

  [[nodiscard]] bool is_raised() const noexcept {
    return state.load(std::memory_order_acquire) == raised;
  }

  /// `call` is how the message refers to the one that found it.
  [[nodiscard]] InvalidArgument error(const char* call) const {
    return InvalidArgument(message(
        call, " found the value ", value, " in ", operand.data(),
        value < least || value > most ? message(", which must be from ", least, " to ", most) : "",
        ". Its results are wrong: correct the values, and run it again."));
  }
};

inline constexpr const char* fault_source = R"cuda(
  struct FaultRecord {
    int state;
    int64_t value, least, most;
    char operand[96];
  };

  __noinline__ void record_fault(FaultRecord* record, const char* operand, int64_t value,
                                 int64_t least, int64_t most) {
    if (record == nullptr || *(volatile int*)&record->state != 0 ||
        atomicCAS(&record->state, 0, 1) != 0)
      return;
    record->value = value, record->least = least, record->most = most;
    int length = 0;
    for (; length < 95 && operand[length] != 0; ++length) record->operand[length] = operand[length];
    record->operand[length] = 0;
    __threadfence_system();
    *(volatile int*)&record->state = 2;
  }

  bool in_range(const Arguments& a, const char* operand, int64_t value, int64_t least, int64_t most,
                bool allowed = true) {
    if (allowed && value >= least && value <= most) return true;
    record_fault((FaultRecord*)a.faults, operand, value, least, most);
    return false;
  }
)cuda";

inline cudaError_t free_pinned(void* memory) noexcept {
  const RelaxedCaptureScope relaxed;
  return detail::succeeded(cudaFreeHost(memory)) ? cudaSuccess : cudaErrorUnknown;
}

using OwnedFaultRecord = Owned<FaultRecord*, free_pinned>;

inline OwnedFaultRecord new_fault_record() {
  const RelaxedCaptureScope relaxed;
  void* memory = nullptr;
  safednn::check(
      cudaHostAlloc(&memory, sizeof(FaultRecord), cudaHostAllocMapped | cudaHostAllocPortable),
      "cudaHostAlloc");
  return OwnedFaultRecord(new (memory) FaultRecord);
}

}  // namespace safednn::detail
