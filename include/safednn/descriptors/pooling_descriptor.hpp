#pragma once

#include <algorithm>

#include "safednn/descriptors/common.hpp"
#include "safednn/descriptors/tensor_descriptor.hpp"
#include "safednn/ops/pooling/spec.hpp"
#include "safednn/specs/policy.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {
namespace detail {

/// Whether any of cuDNN's pooling has these windows. It has no dilation, and in ceil mode it would
/// count the overhang of a last window as padding.
inline bool fits_cudnn(const PoolingSpec& spec) {
  return std::all_of(spec.window().begin(), spec.window().end(), [&](const WindowAxis& axis) {
    const bool counts_alike =
        spec.mode() != PoolingMode::average_counting_padding || axis.overhang() <= axis.after;
    return axis.reach() == axis.size && std::max(axis.before, axis.overhang()) < axis.size &&
           counts_alike;
  });
}

inline bool fits_descriptor(const PoolingSpec& spec) {
  return fits_cudnn(spec) &&
         std::all_of(spec.window().begin(), spec.window().end(), pads_symmetrically);
}

}  // namespace detail

/// A move-only pooling descriptor, with descriptors of the two tensors that it was validated
/// against. Made by a pooling builder's `descriptor()`. Throws `Unsupported` for what cuDNN's
/// descriptors cannot express.
class PoolingDescriptor
    : public detail::Descriptor<cudnnPoolingDescriptor_t, cudnnCreatePoolingDescriptor,
                                cudnnDestroyPoolingDescriptor> {
 public:
  explicit PoolingDescriptor(const PoolingSpec& spec, const Policy& policy = {})
      : spec_(spec), input_(spec.type(), spec.input()), output_(spec.type(), spec.output()) {
    const Window window = detail::at_least_2d(spec.window());
    detail::require<Unsupported>(detail::fits_descriptor(spec), [&] {
      return detail::message(
          "a cuDNN descriptor has no dilation, no ceil mode, and only symmetric ",
          "padding that is smaller than the window, but this is ", spec,
          ". Use build() instead of descriptor().");
    });
    safednn::check(cudnnSetPoolingNdDescriptor(
                       get(), mode(policy), detail::propagate_nan, static_cast<int>(window.size()),
                       detail::to_ints(detail::collect(window, &WindowAxis::size)).data(),
                       detail::to_ints(detail::collect(window, &WindowAxis::before)).data(),
                       detail::to_ints(detail::collect(window, &WindowAxis::stride)).data()),
                   "cudnnSetPoolingNdDescriptor");
  }

  [[nodiscard]] const PoolingSpec& spec() const noexcept { return spec_; }
  [[nodiscard]] const AnyTensorDescriptor& input() const noexcept { return input_; }
  [[nodiscard]] const AnyTensorDescriptor& output() const noexcept { return output_; }

 private:
  [[nodiscard]] cudnnPoolingMode_t mode(const Policy& policy) const noexcept {
    if (spec_.mode() == PoolingMode::max) {
      return policy.is_deterministic() ? CUDNN_POOLING_MAX_DETERMINISTIC : CUDNN_POOLING_MAX;
    }
    return spec_.mode() == PoolingMode::average ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                                : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  }

  PoolingSpec spec_;
  AnyTensorDescriptor input_;
  AnyTensorDescriptor output_;
};

namespace detail {

[[nodiscard]] inline cudnnStatus_t enqueue_pooling(cudnnHandle_t handle,
                                                   const PoolingDescriptor& pooling, const void* x,
                                                   void* y) {
  const DataType type = pooling.spec().type();
  return cudnnPoolingForward(handle, pooling.get(), scaling(true, type), pooling.input().get(), x,
                             scaling(false, type), pooling.output().get(), y);
}

}  // namespace detail
}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS
