#pragma once

// What only the driver API can do: name the current CUDA context, and find an allocation's end.

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace safednn::detail {

/// The driver's functions, through the runtime, so that a program starts without a driver. They are
/// null if there is none: call them only after the runtime has found a device.
struct Driver {
  template <class Function>
  static Function* find(const char* name) noexcept {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
#else
    cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr);
#endif
    return reinterpret_cast<Function*>(function);
  }

  decltype(cuCtxGetCurrent)* get_context = find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_context = find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  decltype(cuStreamGetCtx)* stream_context = find<decltype(cuStreamGetCtx)>("cuStreamGetCtx");
  decltype(cuPointerGetAttributes)* pointer_attributes =
      find<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
};

inline const Driver& driver() noexcept {
  static const Driver functions;
  return functions;
}

/// Null on a thread that has not used CUDA yet.
inline CUcontext current_cuda_context() noexcept {
  CUcontext context = nullptr;
  driver().get_context(&context);
  return context;
}

/// Makes a CUDA context, and so its device, current for a scope.
class CudaContextScope {
 public:
  explicit CudaContextScope(CUcontext context) noexcept
      : switched_(context != previous_ && driver().set_context(context) == CUDA_SUCCESS) {}
  ~CudaContextScope() {
    if (switched_) driver().set_context(previous_);
  }
  CudaContextScope(const CudaContextScope&) = delete;
  CudaContextScope& operator=(const CudaContextScope&) = delete;

 private:
  CUcontext previous_ = current_cuda_context();
  bool switched_;
};

}  // namespace safednn::detail
