#pragma once

#include <cstddef>
#include <cstdint>

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/descriptors/handle.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {
namespace detail {
class CheckedAttention;
}

/// A move-only dropout descriptor that owns its random state, which is seeded once and moves on
/// with each call. Throws `InvalidArgument` unless the probability is at least 0 and below 1.
class DropoutDescriptor
    : public detail::Descriptor<cudnnDropoutDescriptor_t, cudnnCreateDropoutDescriptor,
                                cudnnDestroyDropoutDescriptor> {
 public:
  DropoutDescriptor(const Handle& handle, const Allocator& allocator, double probability,
                    std::uint64_t seed);

  [[nodiscard]] double probability() const noexcept { return probability_; }
  [[nodiscard]] const DeviceBuffer<std::byte>& state() const noexcept { return state_; }

 private:
  friend class detail::CheckedAttention;

  static std::size_t state_bytes(const Handle& handle);

  double probability_;
  mutable DeviceBuffer<std::byte> state_;  // cuDNN moves it on through a descriptor that is const.
};

}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/dropout_descriptor-inl.hpp"
#endif
