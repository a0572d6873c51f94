#pragma once

// How long a launch takes, from what it asks of a GPU and what that GPU can do.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn::detail {

/// What one launch asks of a GPU.
struct Effort {
  double bytes = 0;  ///< That it reads or writes, each counted once.
  double blocks = 1;
  double cycles = 0;    ///< For which a block keeps the busiest unit of its SM at work.
  double waits = 1;     ///< A block's trips to memory, of which each needs the one before.
  double resident = 8;  ///< The blocks that an SM holds at once.
};

/// A number of things as a factor of an estimate.
constexpr double counted(std::int64_t count) noexcept { return static_cast<double>(count); }

/// A GPU's peak rates. The defaults are those of a mid-sized one.
struct Capacity {
  std::int64_t multiprocessors = 64;
  double cycles_per_microsecond = 1500;
  double bytes_per_microsecond = 1e6;
  double cache_bytes = 6 << 20;

  static constexpr double bytes_per_cycle = 36;  ///< That one SM can read.

  /// The clocks are in kHz, as CUDA tells them.
  [[nodiscard]] static Capacity of(int multiprocessors, int clock, int memory_clock, int bus_bits,
                                   int cache_bytes) noexcept {
    return {std::max(multiprocessors, 1), std::max(clock, 1) / 1e3,
            std::max(memory_clock, 1) / 1e3 * std::max(bus_bits, 1) / 4, counted(cache_bytes)};
  }

  /// Asking for the clocks takes about a millisecond.
  [[nodiscard]] static Capacity of_device(int device) {
    const auto ask = [&](cudaDeviceAttr attribute) {
      return detail::device_attribute(attribute, device);
    };
    return of(ask(cudaDevAttrMultiProcessorCount), ask(cudaDevAttrClockRate),
              ask(cudaDevAttrMemoryClockRate), ask(cudaDevAttrGlobalMemoryBusWidth),
              ask(cudaDevAttrL2CacheSize));
  }

  /// Tensors that fit half of the L2 cache are taken to be there.
  [[nodiscard]] double microseconds_to_move(double bytes) const noexcept {
    constexpr double share_of_peak = 0.88, from_cache_per_cycle = 20;
    const double from_memory = share_of_peak * bytes_per_microsecond;
    const double from_cache =
        from_cache_per_cycle * counted(multiprocessors) * cycles_per_microsecond;
    const double missing = std::clamp(2 * bytes / std::max(cache_bytes, 1.0) - 1, 0.0, 1.0);
    return bytes * (missing / from_memory + (1 - missing) / std::max(from_cache, from_memory));
  }

  /// Memory, arithmetic and waiting overlap, but not perfectly.
  [[nodiscard]] double microseconds(const Effort& effort) const noexcept {
    constexpr double launch = 0.8, cycles_per_wait = 900;
    const double each = std::ceil(effort.blocks / counted(multiprocessors));
    const double moving = microseconds_to_move(effort.bytes);
    const double working = each * effort.cycles / cycles_per_microsecond;
    const double waiting = std::max(each / effort.resident, 1.0) * effort.waits * cycles_per_wait /
                           cycles_per_microsecond;
    return launch + std::sqrt(moving * moving + working * working + waiting * waiting);
  }
};

/// By their estimated `microseconds`. Equal ones keep their order.
template <class Way>
std::vector<Way> fastest_first(std::vector<Way> ways) {
  std::stable_sort(ways.begin(), ways.end(),
                   [](const Way& a, const Way& b) { return a.microseconds < b.microseconds; });
  return ways;
}

}  // namespace safednn::detail
