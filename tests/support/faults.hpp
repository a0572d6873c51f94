#pragma once

// Failures on demand. The linker sends the test program's own calls of operator new, and of what
// creates cuDNN's and CUDA's objects, through faults.cpp. Calls inside other libraries are spared.

#include <cstddef>
#include <cstdint>

#include "support/system.hpp"

namespace test {

enum class Fault : std::uint8_t {
  host_allocation,  ///< Throws `std::bad_alloc`.
  object_creation,  ///< Of a descriptor, a handle, a stream, an event or a pool.
};

/// While this lives, call number `index` of its kind fails on this thread. The others succeed.
class FailingCall {
 public:
  FailingCall(Fault kind, std::int64_t index) noexcept;
  FailingCall(const FailingCall&) = delete;
  FailingCall& operator=(const FailingCall&) = delete;
  ~FailingCall();

  [[nodiscard]] bool was_reached() const noexcept { return calls_to_go_ < 0; }

  /// Counts a call, and tells whether it is the one.
  [[nodiscard]] static bool strikes(Fault kind) noexcept;

 private:
  Fault kind_;
  std::int64_t calls_to_go_;
};

/// While this lives, `cudnnGetVersion()` gives `version` on this thread.
class PretendedCudnn {
 public:
  explicit PretendedCudnn(std::size_t version) noexcept;
  PretendedCudnn(const PretendedCudnn&) = delete;
  PretendedCudnn& operator=(const PretendedCudnn&) = delete;
  ~PretendedCudnn();
};

/// Descriptors, handles, streams, events and pools that were created and not yet destroyed.
[[nodiscard]] std::int64_t live_objects() noexcept;

}  // namespace test
