#pragma once

#include <cuda.h>

#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "safednn/core/owned.hpp"
#include "safednn/cuda/device.hpp"
#include "safednn/cuda/error.hpp"
#include "safednn/kernels/blas.hpp"
#include "safednn/kernels/compiler.hpp"
#include "safednn/kernels/kernel_call.hpp"
#include "safednn/kernels/shared_library.hpp"

namespace safednn::detail {

/// A compiled kernel, loaded on the device that was current when it was made.
class Kernel {
 public:
  /// Goes through the driver, because the runtime loads code only from CUDA 12.8 on.
  Kernel(const std::string& image, const std::string& entry_point) {
    check(cudaSetDevice(current_device()), "cudaSetDevice");  // Binds its context to this thread.
    const auto unload = driver_.find<decltype(cuModuleUnload)>("cuModuleUnload");
    CUmodule module = nullptr;
    check_driver(
        driver_.find<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module, image.data()),
        "cuModuleLoadData");
    module_.reset(module, [unload, device = current_device()](CUmodule finished) {
      const DeviceScope scope(device);
      const RelaxedCaptureScope relaxed;
      unload(finished);
    });
    check_driver(driver_.find<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(
                     &function_, module, entry_point.c_str()),
                 "cuModuleGetFunction");
  }

  void launch(const KernelCall& call, const Addresses& addresses, cudaStream_t stream) const {
    KernelCall::Words words;
    call.pack(addresses, words);
    void* arguments = words.data();
    check_driver(launch_(function_, static_cast<unsigned>(call.blocks()[0]),
                         static_cast<unsigned>(call.blocks()[1]), 1, block_threads, 1, 1, 0, stream,
                         &arguments, nullptr),
                 "cuLaunchKernel");
  }

 private:
  /// The driver and the runtime number their errors alike.
  static void check_driver(CUresult result, const char* call) {
    if (result != CUDA_SUCCESS) throw_cuda_error(static_cast<cudaError_t>(result), call);
  }

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  static constexpr const char* launch_symbol = "cuLaunchKernel_ptsz";
#else
  static constexpr const char* launch_symbol = "cuLaunchKernel";
#endif

  SharedLibrary driver_{"libcuda.so.1"};
  decltype(cuLaunchKernel)* launch_ = driver_.find<decltype(cuLaunchKernel)>(launch_symbol);
  Shared<CUmodule> module_;
  CUfunction function_ = nullptr;
};

/// The kernels of one device, each compiled once. NVRTC and cuBLASLt are loaded when first needed.
class KernelCache {
 public:
  explicit KernelCache(int device) noexcept : device_(device) {}

  [[nodiscard]] const std::shared_ptr<const Blas>& blas() {
    const DeviceScope scope(device_);
    if (!blas_) blas_ = std::make_shared<const Blas>();
    return blas_;
  }

  [[nodiscard]] bool empty() const noexcept { return kernels_.empty(); }

  /// Throws `Unsupported` if NVRTC is missing, or the grid is too large.
  [[nodiscard]] std::shared_ptr<const Kernel> get(const KernelCall& call) {
    require<Unsupported>(call.blocks()[0] <= std::numeric_limits<int>::max(), [&] {
      return message("the ", call.name(), " kernel would need ", call.blocks()[0], " blocks");
    });
    std::string source = call.source();
    const auto found = kernels_.find(source);
    if (found != kernels_.end()) return found->second;
    if (!compiler_) compiler_.emplace();
    const DeviceScope scope(device_);
    auto kernel = std::make_shared<const Kernel>(
        compiler_->compile(source, architecture_of(device_)), call.entry_point());
    return kernels_.emplace(std::move(source), std::move(kernel)).first->second;
  }

 private:
  int device_;
  std::optional<Compiler> compiler_;
  std::shared_ptr<const Blas> blas_;
  std::map<std::string, std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace safednn::detail
