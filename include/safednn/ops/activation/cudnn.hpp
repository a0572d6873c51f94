#pragma once

// The descriptor API on a route's tensors. It throws `Unsupported` for what its call does not take.

#include <memory>

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/specs/activation.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

inline cudnnActivationMode_t activation_mode(Activation::Kind kind) {
  switch (kind) {
    case Activation::Kind::relu: return CUDNN_ACTIVATION_RELU;
    case Activation::Kind::sigmoid: return CUDNN_ACTIVATION_SIGMOID;
    case Activation::Kind::tanh: return CUDNN_ACTIVATION_TANH;
    case Activation::Kind::elu: return CUDNN_ACTIVATION_ELU;
    default: throw Unsupported("it has only relu, sigmoid, tanh and elu");
  }
}

inline CudnnCall cudnn_activation(const Activation& function, const TensorRef& x,
                                  const TensorRef& y) {
  require<Unsupported>(x.layout == y.layout && x.layout.is_dense(),
                       [] { return "it needs one layout, without gaps"; });
  const Shape flat{1, 1, 1, x.layout.element_count()};
  const DescribedRef in(x.as(flat)), out(y.as(flat));
  const auto owner =
      std::make_shared<Descriptor<cudnnActivationDescriptor_t, cudnnCreateActivationDescriptor,
                                  cudnnDestroyActivationDescriptor>>();
  safednn::check(cudnnSetActivationDescriptor(owner->get(), activation_mode(function.kind()),
                                              propagate_nan, function.parameter()),
                 "cudnnSetActivationDescriptor");
  return {"cudnnActivationForward", [=](const CudnnLaunch& on) {
            return cudnnActivationForward(on.handle, owner->get(), in.factor(true), in.get(),
                                          in.at(on), in.factor(false), out.get(), out.at(on));
          }};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
