#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "safednn/cuda/device.hpp"
#include "safednn/cuda/error.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/detail/cuda/architecture.hpp"
#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/platform/shared_library.hpp"

namespace safednn::detail {

/// A compiled kernel, loaded in the CUDA context that was current when it was made.
class Kernel {
 public:
  /// For any call with the source of `call`. Goes through the driver, because the runtime loads
  /// code only from CUDA 12.8 on.
  Kernel(std::string key, std::string image, const KernelCall& call)
      : key_(std::move(key)), image_(std::move(image)) {
    CUcontext context = bind_cuda_context();
    const auto unload = driver_.find<decltype(cuModuleUnload)>("cuModuleUnload");
    CUmodule module = nullptr;
    call_driver<decltype(cuModuleLoadData)>("cuModuleLoadData", &module, image_.data());
    module_ = detail::shared(module, [unload, context](CUmodule finished) {
      const CudaContextScope scope(context);
      const RelaxedCaptureScope relaxed;
      unload(finished);
    });
    call_driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction", &function_, module,
                                               call.entry_point().c_str());
    if (call.block_shape().shared_bytes > 0) allow_all_shared_memory();
    if (call.is_persistent())
      most_blocks_ = detail::device_attribute(cudaDevAttrMultiProcessorCount, current_device());
    if (!call.maps().empty()) {
      encoders_ = {driver_.find<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled"),
                   driver_.find<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col")};
    }
  }

  /// For a `CodeStore`.
  [[nodiscard]] const std::string& key() const noexcept { return key_; }
  [[nodiscard]] const std::string& image() const noexcept { return image_; }

  /// Whether the GPU has the shared memory that `call` asks for, beside the kernel's fixed share.
  [[nodiscard]] bool has_room_for(const KernelCall& call) const noexcept {
    return call.block_shape().shared_bytes <= most_shared_bytes_;
  }

  void launch(const KernelCall& call, const Addresses& addresses, cudaStream_t stream) const {
    CUresult result = try_launch(call, addresses, stream);
    if (result == CUDA_ERROR_INVALID_CONTEXT) {  // A thread that has not used CUDA yet.
      bind_cuda_context();
      result = try_launch(call, addresses, stream);
    }
    check_driver(result, "launching a kernel");
  }

 private:
  [[nodiscard]] CUresult try_launch(const KernelCall& call, const Addresses& addresses,
                                    cudaStream_t stream) const {
    KernelCall::Packed packed;
    call.pack(addresses, packed);
    for (std::size_t i = 0; i < call.maps().size(); ++i) {
      const CUresult result = call.maps()[i].encode(encoders_, addresses, packed.maps[i]);
      if (result != CUDA_SUCCESS) return result;
    }

    const BlockShape block = call.block_shape();
    std::array<CUlaunchAttribute, 2> attributes{};
    attributes[0].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[0].value.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[1].value.clusterDim = {static_cast<unsigned>(block.cluster), 1, 1};
    CUlaunchConfig launch{};
    launch.gridDimX = static_cast<unsigned>(std::min(call.blocks()[0], most_blocks_));
    launch.gridDimY = static_cast<unsigned>(call.blocks()[1]);
    launch.blockDimX = static_cast<unsigned>(block.threads);
    launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1;
    launch.sharedMemBytes = static_cast<unsigned>(block.shared_bytes);
    launch.hStream = stream;
    launch.attrs = &attributes[starts_early_ ? 0 : 1];
    launch.numAttrs = (starts_early_ ? 1U : 0U) + (block.cluster > 1 ? 1U : 0U);
    void* arguments = &packed;
    return launch_(&launch, function_, &arguments, nullptr);
  }

  /// The driver and the runtime number their errors alike.
  static void check_driver(CUresult result, const char* call) {
    if (result != CUDA_SUCCESS) detail::throw_cuda_error(static_cast<cudaError_t>(result), call);
  }

  template <class Function, class... Arguments>
  void call_driver(const char* name, Arguments... arguments) const {
    check_driver(driver_.find<Function>(name)(arguments...), name);
  }

  void allow_all_shared_memory() {
    int fixed = 0;
    call_driver<decltype(cuFuncGetAttribute)>("cuFuncGetAttribute", &fixed,
                                              CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function_);
    const int device = current_device();
    most_shared_bytes_ =
        std::min<std::int64_t>(
            shared_bytes_of(architecture_of(device)),
            detail::device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)) -
        fixed;
    call_driver<decltype(cuFuncSetAttribute)>("cuFuncSetAttribute", function_,
                                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                              static_cast<int>(most_shared_bytes_));
  }

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  static constexpr const char* launch_symbol = "cuLaunchKernelEx_ptsz";
#else
  static constexpr const char* launch_symbol = "cuLaunchKernelEx";
#endif

  std::string key_;
  std::string image_;
  SharedLibrary driver_{driver_file};
  decltype(cuLaunchKernelEx)* launch_ = driver_.find<decltype(cuLaunchKernelEx)>(launch_symbol);
  // Drivers before CUDA 12.3 cannot capture an early start.
  bool starts_early_ = architecture_of(current_device()) >= 90 && driver_version() >= 12030;
  MapEncoders encoders_;
  Shared<CUmodule> module_;
  CUfunction function_ = nullptr;
  std::int64_t most_shared_bytes_ = 0;
  std::int64_t most_blocks_ = std::numeric_limits<std::int64_t>::max();
};

}  // namespace safednn::detail
