#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "safednn/descriptors/gpu_profile.hpp"
#include "safednn/detail/cuda/architecture.hpp"
#include "safednn/detail/cuda/capacity.hpp"
#include "safednn/detail/cudnn/backend_descriptor.hpp"
#include "safednn/detail/platform/output_file.hpp"

namespace safednn {

SAFEDNN_INLINE GpuProfile GpuProfile::load(const std::filesystem::path& path) {
  detail::require_compatible_cudnn();
  const std::string json = detail::read_text_file(path, size_limit);
  return detail::naming_file("read", path, [&] {
    try {
      return GpuProfile(json);
    } catch (const CudnnError& error) {
      throw FileError(detail::message("it is no GPU profile (", error.what(), "). Make one on ",
                                      "the GPU's machine, with GpuProfile::of_device(0).save()."));
    }
  });
}

SAFEDNN_INLINE GpuProfile GpuProfile::of_device(int device) {
  detail::require_compatible_cudnn();
  detail::BackendDescriptor node(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  node.set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, detail::existing_device(device))
      .finalize("describing the GPU");
  GpuProfile real(node.text(json_attribute));
  const int architecture = detail::architecture_of(device);
  if (architecture == real.architecture()) return real;
  return real.with("deviceVer", std::int64_t{10} * architecture)
      .with("maxSharedMemoryPerBlockOptin", detail::shared_bytes_of(architecture));
}

SAFEDNN_INLINE GpuProfile GpuProfile::h100() {
  detail::require_compatible_cudnn();
  return GpuProfile(
      R"({"maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],)"
      R"("regsPerBlock":65536,"multiProcessorCount":132,"warpSize":32,)"
      R"("maxSharedMemoryPerBlock":49152,"maxSharedMemoryPerBlockOptin":232448,)"
      R"("reservedSharedMemoryPerBlock":1024,"maxRegistersPerSM":65536,"maxCtasPerSM":32,)"
      R"("maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"pciDeviceId":6,"isTccDriver":0,)"
      R"("supportCoopLaunch":1,"totalGlobalMem":85017493504,"smClockRateKHz":1980000,)"
      R"("memClockRateKHz":2619000,"l2CacheSize":52428800,"cudaDeviceId":0,"deviceVer":900,)"
      R"("driverVer":13000,"deviceName":"NVIDIA H100 80GB HBM3"})");
}

SAFEDNN_INLINE void GpuProfile::save(const std::filesystem::path& path) const {
  detail::replace_file(path, json());
}

SAFEDNN_INLINE const std::string& GpuProfile::json() const {
  require_alive();
  return json_;
}

SAFEDNN_INLINE detail::Capacity GpuProfile::capacity() const {
  // A profile does not tell the width of the memory's bus. These GPUs have HBM.
  const bool is_wide = architecture() >= 80 && architecture() <= 100 && architecture() % 10 == 0;
  return detail::Capacity::of(multiprocessors(), number("smClockRateKHz"),
                              number("memClockRateKHz"), is_wide ? 5120 : 256,
                              number("l2CacheSize"));
}

SAFEDNN_INLINE std::string GpuProfile::name() const {
  const std::string_view text = value_of("deviceName");
  if (text.empty()) return "an unnamed GPU";
  return std::string(text.substr(1, text.find('"', 1) - 1));
}

SAFEDNN_INLINE const detail::BackendDescriptor& GpuProfile::node() const {
  require_alive();
  return *node_;
}

SAFEDNN_INLINE GpuProfile::GpuProfile(const std::string& json) : json_(json) {
  const auto node =
      std::make_shared<detail::BackendDescriptor>(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  node->set(json_attribute, with_later_fields(json)).finalize("reading the profile");
  node_ = node;
}

SAFEDNN_INLINE std::string_view GpuProfile::value_of(const char* key) const {
  const std::size_t colon = json().find(':', json().find(detail::message('"', key, '"')));
  const std::size_t value = json_.find_first_not_of(": \t\r\n", colon);
  return std::string_view(json_).substr(std::min(value, json_.size()));
}

SAFEDNN_INLINE GpuProfile GpuProfile::with(const char* key, std::int64_t value) const {
  const std::string_view old = value_of(key);
  return GpuProfile(detail::message(json_.substr(0, json_.size() - old.size()), value,
                                    old.substr(old.find_first_not_of("0123456789"))));
}

SAFEDNN_INLINE std::string GpuProfile::with_later_fields(std::string json) {
  const std::size_t brace = json.find('{');
  for (const auto& [key, value] :
       {std::pair{"\"smCountOrigin\"", 0}, std::pair{"\"oversizedSharedMemoryPerBlock\"", 0},
        std::pair{"\"memoryBusWidth\"", 5120}}) {
    if (brace != std::string::npos && json.find(key) == std::string::npos) {
      json.insert(brace + 1, detail::message(key, ':', value, ','));
    }
  }
  return json;
}

}  // namespace safednn
