#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "safednn/cuda/device.hpp"
#include "safednn/descriptors/cudnn.hpp"

namespace safednn {
namespace detail {
class BackendDescriptor;
struct Capacity;
}  // namespace detail

/// cuDNN's description of a GPU, with which it can plan for that GPU on a machine that has none.
class GpuProfile {
 public:
  /// Reads what `save()` wrote. Throws `FileError`.
  [[nodiscard]] static GpuProfile load(const std::filesystem::path& path);

  /// Throws `NoDevice`.
  [[nodiscard]] static GpuProfile of_device(int device);

  /// An H100 SXM with 80 GB.
  [[nodiscard]] static GpuProfile h100();

  /// Throws `FileError`, and then leaves an existing file whole.
  void save(const std::filesystem::path& path) const;

  [[nodiscard]] const std::string& json() const;

  /// Such as "NVIDIA H200".
  [[nodiscard]] std::string name() const;

  /// 90 for compute capability 9.0.
  [[nodiscard]] int architecture() const { return number("deviceVer") / 10; }
  [[nodiscard]] int multiprocessors() const { return number("multiProcessorCount"); }

  [[nodiscard]] const detail::BackendDescriptor& node() const;
  [[nodiscard]] detail::Capacity capacity() const;

 private:
  static constexpr std::size_t size_limit = 1 << 16;
  static constexpr auto json_attribute = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;

  explicit GpuProfile(const std::string& json);

  void require_alive() const { detail::alive(!json_.empty(), "GpuProfile"); }

  /// The text from the value of `key` on, or none if there is no such field.
  [[nodiscard]] std::string_view value_of(const char* key) const;

  [[nodiscard]] int number(const char* key) const {
    return static_cast<int>(std::strtol(value_of(key).data(), nullptr, 10));
  }

  /// With another number in a field that it has.
  [[nodiscard]] GpuProfile with(const char* key, std::int64_t value) const;

  /// Newer cuDNNs refuse a profile without these fields. One from an older cuDNN gets an H100's.
  static std::string with_later_fields(std::string json);

  std::shared_ptr<const detail::BackendDescriptor> node_;
  std::string json_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/gpu_profile-inl.hpp"
#endif
