#pragma once

// The descriptor API on a route's tensors. It throws `Unsupported` for what its call does not take.

#include <memory>

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/specs/operator.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

inline CudnnCall cudnn_arithmetic(Operator kind, const TensorRef& a, const TensorRef& b,
                                  const TensorRef& y) {
  require<Unsupported>(kind == Operator::add || kind == Operator::multiply,
                       [] { return "it is used only to add and to multiply"; });
  require<Unsupported>(a.shape() == y.shape() && a.shape().rank() <= 5,
                       [] { return "it broadcasts only the right side, up to rank 5"; });
  const DescribedRef left(all_packed(a)),
      right(all_packed(b.as(of_rank(b.layout, y.shape().rank())))), out(all_packed(y));
  const auto owner =
      std::make_shared<Descriptor<cudnnOpTensorDescriptor_t, cudnnCreateOpTensorDescriptor,
                                  cudnnDestroyOpTensorDescriptor>>();
  safednn::check(
      cudnnSetOpTensorDescriptor(owner->get(),
                                 kind == Operator::add ? CUDNN_OP_TENSOR_ADD : CUDNN_OP_TENSOR_MUL,
                                 to_cudnn(accumulator_of(y.type)), propagate_nan),
      "cudnnSetOpTensorDescriptor");
  return {"cudnnOpTensor", [=](const CudnnLaunch& on) {
            // Only its first operand may be the result. Both then have one shape, and commute.
            const bool swaps = right.at(on) == out.at(on);
            return cudnnOpTensor(on.handle, owner->get(), out.factor(true), left.get(),
                                 (swaps ? right : left).at(on), out.factor(true), right.get(),
                                 (swaps ? left : right).at(on), out.factor(false), out.get(),
                                 out.at(on));
          }};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
