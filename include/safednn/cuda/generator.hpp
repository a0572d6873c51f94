#pragma once

#include <cstdint>

#include "safednn/cuda/any_view.hpp"
#include "safednn/ops/dropout/spec.hpp"

namespace safednn {

/// A stream of random numbers for dropout and sampling. Its state lives on the device and moves on
/// with each call, so the replays of a `CudaGraph` differ. Copies share the stream.
class Generator {
 public:
  Generator(const Allocator& allocator, std::uint64_t seed);

  /// Where the next call will draw. Waits for the stream.
  [[nodiscard]] RandomState state() const;

  /// Goes back to what `state()` gave, or to `{seed}`.
  void restore(const RandomState& state) const;

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  /// The seed and the offset, on the device.
  [[nodiscard]] const AnyView& view() const noexcept { return state_; }

 private:
  Stream stream_;
  AnyView state_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/generator-inl.hpp"
#endif
