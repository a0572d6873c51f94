#pragma once

#include <array>
#include <cstdint>

namespace safednn::detail {

/// Number `position` in the stream of Philox 4x32-10 (Salmon et al., 2011) under the key `seed`.
/// The generic kernels draw the same stream.
inline std::uint32_t philox(std::uint64_t seed, std::uint64_t position) noexcept {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  std::array<std::uint32_t, 4> x{low(position >> 2), low(position >> 34), 0, 0};
  std::array<std::uint32_t, 2> key{low(seed), low(seed >> 32)};
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * x[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * x[2];
    x = {low(second >> 32) ^ x[1] ^ key[0], low(second), low(first >> 32) ^ x[3] ^ key[1],
         low(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return x[position & 3];
}

}  // namespace safednn::detail
