#pragma once

// What the library asks of a device, and the scopes that set a thread up for one.

#include <cuda_runtime_api.h>

#include <string>

#include "safednn/cuda/device.hpp"
#include "safednn/detail/cuda/driver.hpp"

namespace safednn::detail {

inline int existing_device(int device) {
  int count = 0;
  safednn::check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  require<NoDevice>(device >= 0 && device < count, [&] {
    return message("there is no device ", device, ": ", count, " GPU(s) are visible. Use 0 to ",
                   count - 1, ", or check CUDA_VISIBLE_DEVICES.");
  });
  return device;
}

/// 12030 for a driver of CUDA 12.3.
inline int driver_version() {
  int version = 0;
  safednn::check(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  return version;
}

inline int device_attribute(cudaDeviceAttr attribute, int device) {
  int value = 0;
  safednn::check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
  return value;
}

inline std::string device_name(int device) {
  cudaDeviceProp properties{};
  safednn::check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  return properties.name;
}

/// Makes `device` current for a scope. Destructors use it, so it does not throw: if it fails,
/// the call that it guards fails too, and says why.
class DeviceScope {
 public:
  explicit DeviceScope(int device) noexcept {
    if (!detail::succeeded(cudaGetDevice(&previous_)) || previous_ == device) return;
    context_ = current_cuda_context();
    switched_ = detail::succeeded(cudaSetDevice(device));
  }
  ~DeviceScope() {
    if (!switched_) return;
    if (context_ != nullptr) {
      driver().set_context(context_);  // It may be the caller's own.
    } else {
      detail::succeeded(cudaSetDevice(previous_));
    }
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_ = 0;
  CUcontext context_ = nullptr;
  bool switched_ = false;
};

/// Lets this thread make calls, such as freeing, that a stream capture elsewhere would forbid.
class RelaxedCaptureScope {
 public:
  RelaxedCaptureScope() noexcept { detail::succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~RelaxedCaptureScope() { detail::succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCaptureScope(const RelaxedCaptureScope&) = delete;
  RelaxedCaptureScope& operator=(const RelaxedCaptureScope&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// The thread's CUDA context. One that has none gets its device's primary context, which the driver
/// API, unlike the runtime, does not see to. Throws `NoDevice`.
inline CUcontext bind_cuda_context() {
  const int device = current_device();
  if (current_cuda_context() == nullptr) safednn::check(cudaSetDevice(device), "cudaSetDevice");
  return current_cuda_context();
}

}  // namespace safednn::detail
