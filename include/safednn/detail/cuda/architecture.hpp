#pragma once

// GPUs' architectures, as numbers: 90 is compute capability 9.0.

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "safednn/detail/core/text.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn::detail {

inline constexpr int oldest_architecture = 75;

/// The most that one block can have. An SM has 1 KiB more from Ampere on.
constexpr std::int64_t shared_bytes_of(int architecture) noexcept {
  if (architecture >= 90 && architecture < 120) return 227 << 10;
  return (architecture == 80 || architecture == 87 ? 163 : architecture >= 80 ? 99 : 64) << 10;
}

inline int hardware_of(int device) {
  return 10 * detail::device_attribute(cudaDevAttrComputeCapabilityMajor, device) +
         detail::device_attribute(cudaDevAttrComputeCapabilityMinor, device);
}

/// What a GPU is used as, if SAFEDNN_ARCHITECTURE holds `text`.
inline int held_architecture(int hardware, std::string_view text) {
  if (text.empty()) return hardware;
  std::string_view digits = text;
  take_prefix(digits, "sm_");
  const std::int64_t wanted = parse_integer(digits).value_or(0);
  const bool exists = wanted == 75 || wanted == 80 || wanted == 86 || wanted == 89;
  require(wanted == hardware ||
              (exists && wanted < hardware &&
               shared_bytes_of(static_cast<int>(wanted)) <= shared_bytes_of(hardware)),
          [&] {
            return message("SAFEDNN_ARCHITECTURE is \"", text, "\", which this sm_", hardware,
                           " cannot run as. Unset it, or give an older one of 75, 80, 86 and 89 "
                           "that has no more shared memory.");
          });
  return static_cast<int>(wanted);
}

/// What the library takes the device for.
inline int architecture_of(int device) {
  const char* const text = std::getenv("SAFEDNN_ARCHITECTURE");  // NOLINT(concurrency-mt-unsafe)
  return held_architecture(hardware_of(device), text != nullptr ? text : "");
}

/// `driver` and `runtime` are 12030 for CUDA 12.3. Throws `NoDevice` if either the GPU or its
/// driver is too old.
inline void require_recent(const std::string& gpu, int hardware, int driver, int runtime) {
  require<NoDevice>(hardware >= oldest_architecture, [&] {
    return message(
        "the ", gpu, " is too old: it has compute capability ", hardware / 10, '.', hardware % 10,
        ". Use a GPU of 7.5 (Turing) or later. CUDA_VISIBLE_DEVICES chooses among several.");
  });
  require<NoDevice>(driver / 1000 >= runtime / 1000,
                    [&] { return describe_old_driver(driver, runtime); });
}

inline void require_recent_device(int device) {
  require_recent(device_name(device), hardware_of(device), driver_version(), CUDART_VERSION);
}

}  // namespace safednn::detail
