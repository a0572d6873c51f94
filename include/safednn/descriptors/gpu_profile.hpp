#pragma once

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <utility>

#include "safednn/cuda/device.hpp"
#include "safednn/detail/cudnn/backend_descriptor.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/output_file.hpp"

namespace safednn {

/// cuDNN's description of a GPU, with which it can plan for that GPU on a machine that has none.
class GpuProfile {
 public:
  /// Reads what `save()` wrote. Throws `FileError`.
  [[nodiscard]] static GpuProfile load(const std::filesystem::path& path) {
    detail::require_compatible_cudnn();
    const std::string json = detail::read_text_file(path, size_limit);
    return detail::naming_file("read", path, [&] {
      try {
        return GpuProfile(json);
      } catch (const CudnnError& error) {
        throw FileError(
            detail::message("it is no GPU profile (", error.what(), "). Make one on ",
                            "the GPU's machine, with GpuProfile::of_device(0).save()."));
      }
    });
  }

  /// Throws `NoDevice`.
  [[nodiscard]] static GpuProfile of_device(int device) {
    detail::require_compatible_cudnn();
    detail::BackendDescriptor node(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    node.set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, detail::existing_device(device))
        .finalize("describing the GPU");
    return GpuProfile(node.text(json_attribute));
  }

  /// An H100 SXM with 80 GB.
  [[nodiscard]] static GpuProfile h100() {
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

  /// Throws `FileError`, and then leaves an existing file whole.
  void save(const std::filesystem::path& path) const { detail::replace_file(path, json()); }

  [[nodiscard]] const std::string& json() const {
    require_alive();
    return json_;
  }

  /// Such as "NVIDIA H200".
  [[nodiscard]] std::string name() const {
    const std::size_t key = json().find("\"deviceName\"");
    if (key == std::string::npos) return "an unnamed GPU";
    const std::size_t begin = json_.find('"', json_.find(':', key)) + 1;
    return json_.substr(begin, json_.find('"', begin) - begin);
  }

  /// 90 for compute capability 9.0.
  [[nodiscard]] int architecture() const { return number("\"deviceVer\"") / 10; }
  [[nodiscard]] int multiprocessors() const { return number("\"multiProcessorCount\""); }

  [[nodiscard]] const detail::BackendDescriptor& node() const {
    require_alive();
    return node_;
  }

 private:
  static constexpr std::size_t size_limit = 1 << 16;
  static constexpr auto json_attribute = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;

  explicit GpuProfile(const std::string& json) : json_(json) {
    node_.set(json_attribute, with_later_fields(json)).finalize("reading the profile");
  }

  void require_alive() const { detail::alive(!json_.empty(), "GpuProfile"); }

  /// 0 if there is no such field.
  [[nodiscard]] int number(const char* key) const {
    const std::size_t colon = json().find(':', json().find(key));
    return colon == std::string::npos
               ? 0
               : static_cast<int>(std::strtol(&json_[colon + 1], nullptr, 10));
  }

  /// Newer cuDNNs refuse a profile without these fields. One from an older cuDNN gets an H100's.
  static std::string with_later_fields(std::string json) {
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

  detail::BackendDescriptor node_{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR};
  std::string json_;
};

}  // namespace safednn
