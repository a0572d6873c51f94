#pragma once

#include "safednn/descriptors/convolution_calls.hpp"
#include "safednn/detail/cudnn/algorithm_choice.hpp"
#include "safednn/detail/cudnn/checked_convolution.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

SAFEDNN_INLINE ForwardAlgorithm select_forward(const Handle& handle,
                                               const DescribedConvolution& convolution,
                                               const Policy& policy) {
  return AlgorithmChoice<cudnnConvolutionFwdAlgo_t>(handle, convolution, policy).make();
}

SAFEDNN_INLINE BackwardDataAlgorithm select_backward_data(const Handle& handle,
                                                          const DescribedConvolution& convolution,
                                                          const Policy& policy) {
  return AlgorithmChoice<cudnnConvolutionBwdDataAlgo_t>(handle, convolution, policy).make();
}

SAFEDNN_INLINE BackwardFilterAlgorithm select_backward_filter(
    const Handle& handle, const DescribedConvolution& convolution, const Policy& policy) {
  return AlgorithmChoice<cudnnConvolutionBwdFilterAlgo_t>(handle, convolution, policy).make();
}

SAFEDNN_INLINE void run_forward(const Handle& handle, const DescribedConvolution& convolution,
                                const ForwardAlgorithm& algorithm, const Described& x,
                                const Described& w, const Described& y,
                                const Extras<void>& extras) {
  const ConvolutionSpec& spec = convolution.spec;
  checked_convolution("convolution_forward", handle, convolution, algorithm,
                      {{{"x", spec.input(), x}, {"w", spec.filter(), w}, {"y", spec.output(), y}}},
                      extras);
}

SAFEDNN_INLINE void run_backward_data(const Handle& handle, const DescribedConvolution& convolution,
                                      const BackwardDataAlgorithm& algorithm, const Described& dy,
                                      const Described& w, const Described& dx,
                                      const Extras<void>& extras) {
  const ConvolutionSpec& spec = convolution.spec;
  checked_convolution(
      "convolution_backward_data", handle, convolution, algorithm,
      {{{"w", spec.filter(), w}, {"dy", spec.output(), dy}, {"dx", spec.input(), dx}}}, extras);
}

SAFEDNN_INLINE void run_backward_filter(const Handle& handle,
                                        const DescribedConvolution& convolution,
                                        const BackwardFilterAlgorithm& algorithm,
                                        const Described& x, const Described& dy,
                                        const Described& dw, const Extras<void>& extras) {
  const ConvolutionSpec& spec = convolution.spec;
  checked_convolution(
      "convolution_backward_filter", handle, convolution, algorithm,
      {{{"x", spec.input(), x}, {"dy", spec.output(), dy}, {"dw", spec.filter(), dw}}}, extras);
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
