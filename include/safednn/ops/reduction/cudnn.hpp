#pragma once

// The descriptor API on a route's tensors. It throws `Unsupported` for what its call does not take.

#include <memory>

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/ops/reduction/spec.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

inline cudnnReduceTensorOp_t reduction_mode(Reducer kind) {
  switch (kind) {
    case Reducer::sum: return CUDNN_REDUCE_TENSOR_ADD;
    case Reducer::mean: return CUDNN_REDUCE_TENSOR_AVG;
    case Reducer::product: return CUDNN_REDUCE_TENSOR_MUL;
    case Reducer::norm1: return CUDNN_REDUCE_TENSOR_NORM1;
    case Reducer::norm2: return CUDNN_REDUCE_TENSOR_NORM2;
    default: throw Unsupported("it is not used for extremes");
  }
}

/// `y` has the rank of `x`.
inline CudnnCall cudnn_reduction(Reducer kind, const TensorRef& x, const TensorRef& y) {
  require<Unsupported>(x.shape() != y.shape(),
                       [] { return "it needs an axis of more than one element to reduce"; });
  const DescribedRef in(all_packed(x)), out(all_packed(y));
  const auto owner =
      std::make_shared<Descriptor<cudnnReduceTensorDescriptor_t, cudnnCreateReduceTensorDescriptor,
                                  cudnnDestroyReduceTensorDescriptor>>();
  safednn::check(cudnnSetReduceTensorDescriptor(
                     owner->get(), reduction_mode(kind), to_cudnn(accumulator_of(x.type)),
                     propagate_nan, CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_32BIT_INDICES),
                 "cudnnSetReduceTensorDescriptor");
  return {"cudnnReduceTensor",
          [=](const CudnnLaunch& on) {
            return cudnnReduceTensor(on.handle, owner->get(), nullptr, 0, on.workspace,
                                     on.workspace_bytes, in.factor(true), in.get(), in.at(on),
                                     in.factor(false), out.get(), out.at(on));
          },
          [=](cudnnHandle_t handle, std::size_t* bytes) {
            return cudnnGetReductionWorkspaceSize(handle, owner->get(), in.get(), out.get(), bytes);
          }};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
