#pragma once

#include <string>

#include "safednn/core/error.hpp"
#include "safednn/descriptors/cudnn.hpp"

namespace safednn {

/// A cuDNN call failed. The message holds cuDNN's own reason.
class CudnnError : public Error {
 public:
  CudnnError(cudnnStatus_t status, const std::string& text) : Error(text), status_(status) {}

  [[nodiscard]] cudnnStatus_t status() const noexcept { return status_; }

 private:
  cudnnStatus_t status_;
};

namespace detail {

/// Whether `status` says nothing of the engine that was tried. Going on to another would settle
/// for a slower one, which a cache would then keep.
bool ends_planning(cudnnStatus_t status) noexcept;

/// cuDNN's last error text on this thread, on one line.
std::string last_cudnn_reason();

[[noreturn, SAFEDNN_COLD]] void throw_cudnn_error(cudnnStatus_t status, const char* call);

/// Comes before any use of cuDNN. Covers the sub-libraries loaded so far, so planning, which loads
/// more, asks again.
void require_compatible_cudnn();

/// For when cuDNN has offered no engine: a broken installation must not pass for a hard problem,
/// and be served by a slow route. The JIT-only package is not broken.
void require_complete_cudnn();

/// Comes before any call into the sub-library `part`: "ops", "cnn" or "adv". Throws `Unsupported`
/// if cuDNN is JIT-only, and `CudnnError` if the full package has lost that file.
void require_cudnn_part(const char* part, const char* user = "the descriptor API");

}  // namespace detail

/// For your own cuDNN calls too. Throws `OutOfMemory`, or `CudnnError` with cuDNN's own reason.
inline void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) detail::throw_cudnn_error(status, call);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/error-inl.hpp"
#endif
