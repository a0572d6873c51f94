#pragma once

// The descriptor API on a route's tensors. It throws `Unsupported` for what its call does not take.

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/ops/softmax/spec.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

inline cudnnSoftmaxAlgorithm_t softmax_algorithm(const SoftmaxSpec& spec) noexcept {
  return spec.is_log() ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
}

inline CudnnCall cudnn_softmax(const SoftmaxSpec& spec, const TensorRef& x, const TensorRef& y) {
  const DescribedRef in = around_axis(x, spec.axis()), out = around_axis(y, spec.axis());
  return {"cudnnSoftmaxForward", [=, algorithm = softmax_algorithm(spec)](const CudnnLaunch& on) {
            return cudnnSoftmaxForward(on.handle, algorithm, CUDNN_SOFTMAX_MODE_CHANNEL,
                                       in.factor(true), in.get(), in.at(on), in.factor(false),
                                       out.get(), out.at(on));
          }};
}

inline CudnnCall cudnn_softmax_backward(const SoftmaxSpec& spec, const TensorRef& y,
                                        const TensorRef& dy, const TensorRef& dx,
                                        bool accumulates) {
  const DescribedRef out = around_axis(y, spec.axis()), d_out = around_axis(dy, spec.axis()),
                     d_in = around_axis(dx, spec.axis());
  return {"cudnnSoftmaxBackward", [=, algorithm = softmax_algorithm(spec)](const CudnnLaunch& on) {
            return cudnnSoftmaxBackward(on.handle, algorithm, CUDNN_SOFTMAX_MODE_CHANNEL,
                                        out.factor(true), out.get(), out.at(on), d_out.get(),
                                        d_out.at(on), out.factor(accumulates), d_in.get(),
                                        d_in.at(on));
          }};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
