#pragma once

#include "safednn/detail/cudnn/planned_call.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

inline CudnnCall cudnn_bias_gradient(const TensorRef& dy, const TensorRef& db, bool accumulates) {
  require_cudnn_part("cnn");  // Its descriptors are those of another part.
  const DescribedRef from(dy), to(db);
  return {"cudnnConvolutionBackwardBias", [=](const CudnnLaunch& on) {
            return cudnnConvolutionBackwardBias(on.handle, from.factor(true), from.get(),
                                                from.at(on), from.factor(accumulates), to.get(),
                                                to.at(on));
          }};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
