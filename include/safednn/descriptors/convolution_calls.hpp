#pragma once

// The checked calls of a convolution, and what `cudnnGetConvolution*Algorithm` did until cuDNN 8
// removed it: the best algorithm under a workspace limit.

#include <optional>

#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/algorithms.hpp"
#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/described.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn {

namespace detail {

ForwardAlgorithm select_forward(const Handle& handle, const DescribedConvolution& convolution,
                                const Policy& policy);

BackwardDataAlgorithm select_backward_data(const Handle& handle,
                                           const DescribedConvolution& convolution,
                                           const Policy& policy);

BackwardFilterAlgorithm select_backward_filter(const Handle& handle,
                                               const DescribedConvolution& convolution,
                                               const Policy& policy);

void run_forward(const Handle& handle, const DescribedConvolution& convolution,
                 cudnnConvolutionFwdAlgo_t algorithm, const Described& x, const Described& w,
                 const Described& y, const std::optional<Extra<void>>& workspace);

void run_backward_data(const Handle& handle, const DescribedConvolution& convolution,
                       cudnnConvolutionBwdDataAlgo_t algorithm, const Described& dy,
                       const Described& w, const Described& dx,
                       const std::optional<Extra<void>>& workspace);

void run_backward_filter(const Handle& handle, const DescribedConvolution& convolution,
                         cudnnConvolutionBwdFilterAlgo_t algorithm, const Described& x,
                         const Described& dy, const Described& dw,
                         const std::optional<Extra<void>>& workspace);

}  // namespace detail

/// The best algorithm under the workspace limit and the determinism of both `policy` and the
/// descriptor's. A tuned policy lets cuDNN time them, on memory that it allocates itself.
/// Throws `Unsupported` if none fits.
template <class T>
[[nodiscard]] ForwardAlgorithm forward_algorithm(const Handle& handle,
                                                 const ConvolutionDescriptor<T>& convolution,
                                                 const Policy& policy = {}) {
  return detail::select_forward(handle, convolution.described(), policy);
}

template <class T>
[[nodiscard]] BackwardDataAlgorithm backward_data_algorithm(
    const Handle& handle, const ConvolutionDescriptor<T>& convolution, const Policy& policy = {}) {
  return detail::select_backward_data(handle, convolution.described(), policy);
}

template <class T>
[[nodiscard]] BackwardFilterAlgorithm backward_filter_algorithm(
    const Handle& handle, const ConvolutionDescriptor<T>& convolution, const Policy& policy = {}) {
  return detail::select_backward_filter(handle, convolution.described(), policy);
}

/// `cudnnConvolutionForward`. Throws `InvalidArgument` for a descriptor that is not this
/// problem's, and for memory that is short, unwritten, overlapping or on another device.
template <class T>
void convolution_forward(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                         const ForwardAlgorithm& algorithm, const Described& x, const Described& w,
                         const Described& y, const std::optional<Extra<void>>& workspace = {}) {
  detail::run_forward(handle, convolution.described(), algorithm.id, x, w, y, workspace);
}

/// `cudnnConvolutionBackwardData`, checked likewise.
template <class T>
void convolution_backward_data(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                               const BackwardDataAlgorithm& algorithm, const Described& dy,
                               const Described& w, const Described& dx,
                               const std::optional<Extra<void>>& workspace = {}) {
  detail::run_backward_data(handle, convolution.described(), algorithm.id, dy, w, dx, workspace);
}

/// `cudnnConvolutionBackwardFilter`, checked likewise.
template <class T>
void convolution_backward_filter(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                                 const BackwardFilterAlgorithm& algorithm, const Described& x,
                                 const Described& dy, const Described& dw,
                                 const std::optional<Extra<void>>& workspace = {}) {
  detail::run_backward_filter(handle, convolution.described(), algorithm.id, x, dy, dw, workspace);
}

}  // namespace safednn

SAFEDNN_END_DEPRECATED_CALLS

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/convolution_calls-inl.hpp"
#endif
