#pragma once

#include <cuda_runtime_api.h>

#include <utility>

#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn {

SAFEDNN_INLINE Handle::Handle(Stream stream) : stream_(std::move(stream)) {
  detail::require_compatible_cudnn();
  const auto scope = stream_.scope();
  stream_.require_not_capturing("creating a cuDNN handle");
  cudnnHandle_t handle = nullptr;
  safednn::check(cudnnCreate(&handle), "cudnnCreate");
  handle_ = detail::shared(handle, [stream = stream_](cudnnHandle_t finished) {
    const auto its_context = stream.scope();
    const detail::RelaxedCaptureScope relaxed;
    cudnnDestroy(finished);
  });
  safednn::check(cudnnSetStream(handle, stream_.get()), "cudnnSetStream");
}

SAFEDNN_INLINE Handle Handle::wrap(cudnnHandle_t handle) {
  detail::require(handle != nullptr, [] {
    return "the cuDNN handle is null. Pass one from cudnnCreate, or let the library make one.";
  });
  detail::require_compatible_cudnn();
  return {Stream::wrap(stream_of(handle)), detail::lent(handle)};
}

SAFEDNN_INLINE cudaStream_t Handle::stream_of(cudnnHandle_t handle) {
  cudaStream_t stream = nullptr;
  safednn::check(cudnnGetStream(handle, &stream), "cudnnGetStream");
  return stream;
}

namespace detail {

SAFEDNN_INLINE void require_same_device(const char* name, int device, const Handle& handle) {
  require(device == handle.device(), [&] {
    return message(name, " is on device ", device, ", but the handle on device ", handle.device(),
                   ". Make both on one device.");
  });
}

}  // namespace detail

}  // namespace safednn
