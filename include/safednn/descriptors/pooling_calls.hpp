#pragma once

// The checked calls of a pooling.

#include "safednn/descriptors/described.hpp"
#include "safednn/descriptors/pooling_descriptor.hpp"
#include "safednn/descriptors/scaling.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn {

/// `cudnnPoolingForward`, checked as `convolution_forward` is, and with its `extras`.
/// Where that has an erratum, as for any maximum, a kernel
/// of the library's runs instead. That kernel also mends the averages whose sums overflowed.
void pooling_forward(const Handle& handle, const PoolingDescriptor& pooling, const Described& x,
                     const Described& y, const Extras<void>& extras = {});

/// `cudnnPoolingBackward`, checked likewise. `y` is what `pooling_forward` made of `x`, with
/// no alpha or beta.
void pooling_backward(const Handle& handle, const PoolingDescriptor& pooling, const Described& x,
                      const Described& y, const Described& dy, const Described& dx,
                      const Extras<void>& extras = {});

}  // namespace safednn

SAFEDNN_END_DEPRECATED_CALLS

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/pooling_calls-inl.hpp"
#endif
