#pragma once

// cuBLASLt, which is loaded when it is first needed.

#include <cublasLt.h>

#include <cstddef>
#include <string>

#include "safednn/cuda/device.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/detail/cuda/device_queries.hpp"
#include "safednn/detail/platform/loaded_libraries.hpp"
#include "safednn/detail/platform/shared_library.hpp"

namespace safednn::detail {

inline SharedLibrary open_cublas() { return SharedLibrary(cublas_lt_file(CUDART_VERSION / 1000)); }

inline bool is_cublas_loaded() {
  return !loaded_libraries("libcublasLt", CUDART_VERSION / 1000).empty();
}

/// 130601 for 13.6.1. Needs no GPU. Throws `Unsupported` if there is none.
inline std::size_t installed_cublas_version() {
  return open_cublas().find<decltype(cublasLtGetVersion)>("cublasLtGetVersion")();
}

/// The library, and a handle on the device that was current when it was made.
class Blas {
 public:
  Blas() {
    cublasLtHandle_t handle = nullptr;
    check(find<decltype(cublasLtCreate)>("cublasLtCreate")(&handle), "cublasLtCreate");
    handle_ = detail::shared(handle, [destroy = find<decltype(cublasLtDestroy)>("cublasLtDestroy"),
                                      device = current_device()](cublasLtHandle_t finished) {
      const DeviceScope scope(device);
      const RelaxedCaptureScope relaxed;
      destroy(finished);
    });
  }

  template <class Function>
  [[nodiscard]] Function* find(const char* symbol) const {
    return library_.find<Function>(symbol);
  }
  [[nodiscard]] cublasLtHandle_t handle() const noexcept { return handle_.get(); }

  void check(cublasStatus_t status, const char* call) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    const std::string text =
        message(call, " failed with ",
                find<decltype(cublasLtGetStatusName)>("cublasLtGetStatusName")(status));
    if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(text);
    throw Unsupported(text);
  }

 private:
  SharedLibrary library_ = open_cublas();
  Shared<cublasLtHandle_t> handle_;
};

}  // namespace safednn::detail
