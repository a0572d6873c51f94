#pragma once

// The checked calls of a convolution, and what `cudnnGetConvolution*Algorithm` did until cuDNN 8
// removed it: the best algorithm under a workspace limit.

#include "safednn/descriptors/algorithms.hpp"
#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/described.hpp"
#include "safednn/descriptors/scaling.hpp"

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
                 const ForwardAlgorithm& algorithm, const Described& x, const Described& w,
                 const Described& y, const Extras<void>& extras);

void run_backward_data(const Handle& handle, const DescribedConvolution& convolution,
                       const BackwardDataAlgorithm& algorithm, const Described& dy,
                       const Described& w, const Described& dx, const Extras<void>& extras);

void run_backward_filter(const Handle& handle, const DescribedConvolution& convolution,
                         const BackwardFilterAlgorithm& algorithm, const Described& x,
                         const Described& dy, const Described& dw, const Extras<void>& extras);

}  // namespace detail

/// The best algorithm under the workspace limit, the determinism, the pins and the exclusions of
/// both `policy` and the descriptor's. A tuned policy lets cuDNN time them, on memory that it
/// allocates itself. The handle's cache, if it has one, keeps the choice. Throws `Unsupported` if
/// none fits.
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

/// `cudnnConvolutionForward`. `extras` may have `sd::workspace`, `sd::alpha`, `sd::beta` and
/// `sd::on_stream`. Throws `InvalidArgument` for a descriptor that is not this
/// problem's, and for memory that is short, unwritten, overlapping or on another device.
template <class T>
void convolution_forward(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                         const ForwardAlgorithm& algorithm, const Described& x, const Described& w,
                         const Described& y, const Extras<void>& extras = {}) {
  detail::run_forward(handle, convolution.described(), algorithm, x, w, y, extras);
}

/// `cudnnConvolutionBackwardData`, checked likewise.
template <class T>
void convolution_backward_data(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                               const BackwardDataAlgorithm& algorithm, const Described& dy,
                               const Described& w, const Described& dx,
                               const Extras<void>& extras = {}) {
  detail::run_backward_data(handle, convolution.described(), algorithm, dy, w, dx, extras);
}

/// `cudnnConvolutionBackwardFilter`, checked likewise.
template <class T>
void convolution_backward_filter(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                                 const BackwardFilterAlgorithm& algorithm, const Described& x,
                                 const Described& dy, const Described& dw,
                                 const Extras<void>& extras = {}) {
  detail::run_backward_filter(handle, convolution.described(), algorithm, x, dy, dw, extras);
}

}  // namespace safednn

SAFEDNN_END_DEPRECATED_CALLS

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/convolution_calls-inl.hpp"
#endif
