#pragma once

// The descriptor API on a route's tensors. It throws `Unsupported` for what its call does not take.

#include <memory>

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/ops/local_response/spec.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

inline CudnnCall cudnn_local_response(const LocalResponseSpec& spec, const TensorRef& x,
                                      const TensorRef& y) {
  require<Unsupported>(spec.size() <= CUDNN_LRN_MAX_N && spec.size() <= x.shape()[1] &&
                           spec.offset() >= CUDNN_LRN_MIN_K && spec.beta() >= CUDNN_LRN_MIN_BETA,
                       [] {
                         return "it takes a size up to 16 and the channels, an offset from 1e-5 "
                                "and a beta from 0.01";
                       });
  const DescribedRef in = around_axis(x, 1), out = around_axis(y, 1);
  const auto owner = std::make_shared<
      Descriptor<cudnnLRNDescriptor_t, cudnnCreateLRNDescriptor, cudnnDestroyLRNDescriptor>>();
  safednn::check(cudnnSetLRNDescriptor(owner->get(), static_cast<unsigned>(spec.size()),
                                       spec.alpha(), spec.beta(), spec.offset()),
                 "cudnnSetLRNDescriptor");
  return {"cudnnLRNCrossChannelForward", [=](const CudnnLaunch& on) {
            return cudnnLRNCrossChannelForward(
                on.handle, owner->get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, in.factor(true), in.get(),
                in.at(on), in.factor(false), out.get(), out.at(on));
          }};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
