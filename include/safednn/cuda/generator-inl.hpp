#pragma once

#include <array>
#include <cstdint>

#include "safednn/cuda/generator.hpp"
#include "safednn/detail/cuda/transfer.hpp"

namespace safednn {

SAFEDNN_INLINE Generator::Generator(const Allocator& allocator, std::uint64_t seed)
    : stream_(allocator.stream()),
      state_(detail::ViewAccess::allocate(allocator, DataType::int64, {2})) {
  restore({seed, 0});
}

SAFEDNN_INLINE RandomState Generator::state() const {
  std::array<std::uint64_t, 2> words{};
  detail::copy_to_host(stream_, state_, words.data());
  return {words[0], words[1]};
}

SAFEDNN_INLINE void Generator::restore(const RandomState& state) const {
  detail::require(state.offset % 4 == 0, [&] {
    return detail::message("Generator: the offset ", state.offset,
                           " is no multiple of 4. Use one from state(), or 0.");
  });
  const std::array words{state.seed, state.offset};
  detail::copy_from_host(stream_, words.data(), state_);
}

}  // namespace safednn
