#pragma once

#include <array>
#include <cstdint>

#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/ops/dropout/spec.hpp"

namespace safednn {

/// A stream of random numbers for dropout. Its state lives on the device and moves on with each
/// call, so the replays of a `CudaGraph` differ. Copies share the stream.
class Generator {
 public:
  Generator(const Allocator& allocator, std::uint64_t seed)
      : stream_(allocator.stream()),
        state_(detail::ViewAccess::allocate(allocator, DataType::int64, {2})) {
    restore({seed, 0});
  }

  /// Where the next call will draw. Waits for the stream.
  [[nodiscard]] RandomState state() const {
    std::array<std::uint64_t, 2> words{};
    detail::copy_to_host(stream_, state_, words.data());
    return {words[0], words[1]};
  }

  /// Goes back to what `state()` gave, or to `{seed}`.
  void restore(const RandomState& state) const {
    detail::require(state.offset % 4 == 0, [&] {
      return detail::message("Generator: the offset ", state.offset,
                             " is no multiple of 4. Use one from state(), or 0.");
    });
    const std::array words{state.seed, state.offset};
    detail::copy_from_host(stream_, words.data(), state_);
  }

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  /// The seed and the offset, on the device.
  [[nodiscard]] const AnyView& view() const noexcept { return state_; }

 private:
  Stream stream_;
  AnyView state_;
};

}  // namespace safednn
