#pragma once

#include <optional>

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/ops/normalization/spec.hpp"

namespace safednn::detail {

/// One pass of a norm, on tensors that a route has placed. All have the spec's `grouped` shapes.
struct NormPass {
  TensorRef x;
  TensorRef result;  ///< The output, or the input's gradient.
  std::optional<TensorRef> scale{}, bias{}, running_mean{}, running_variance{};
  std::optional<TensorRef> mean{}, inverse_deviation{};  ///< What is saved.
  std::optional<TensorRef> dy{}, scale_gradient{}, bias_gradient{};
  bool adds_to_result = false;
  bool adds_to_parameters = false;
};

/// Throws `Unsupported` for what cuDNN's batch norm does not take.
inline CudnnCall cudnn_batch_norm(const NormSpec& spec, const NormPass& pass) {
  const Layout& layout = pass.x.layout;
  require<Unsupported>(spec.has_scale() && spec.has_bias() && (spec.measures() || !pass.mean),
                       [] { return "it needs a scale and a bias, and has no frozen gradient"; });
  require<Unsupported>((layout.is_packed() || layout.is_channels_last()) &&
                           pass.result.layout == layout &&
                           (!pass.dy || pass.dy->layout == layout) && layout.rank() <= 5 &&
                           layout.shape()[0] <= 65535,
                       [] {
                         return "it needs all tensors packed or all channels last, up to rank 5, "
                                "and a batch of up to 65,535";
                       });
  const DescribedRef x(pass.x), result(pass.result), scale(*pass.scale);
  constexpr auto mode = CUDNN_BATCHNORM_SPATIAL;
  const double epsilon = spec.epsilon();
  SAFEDNN_BEGIN_DEPRECATED_CALLS
  if (pass.dy) {
    return {"cudnnBatchNormalizationBackward", [=](const CudnnLaunch& on) {
              return cudnnBatchNormalizationBackward(
                  on.handle, mode, x.factor(true), x.factor(pass.adds_to_result), x.factor(true),
                  x.factor(pass.adds_to_parameters), x.get(), x.at(on), x.get(), on.of(pass.dy),
                  x.get(), result.at(on), scale.get(), scale.at(on), on.of(pass.scale_gradient),
                  on.of(pass.bias_gradient), epsilon, on.of(pass.mean),
                  on.of(pass.inverse_deviation));
            }};
  }
  if (spec.measures()) {
    return {"cudnnBatchNormalizationForwardTraining",
            [=, momentum = spec.momentum()](const CudnnLaunch& on) {
              return cudnnBatchNormalizationForwardTraining(
                  on.handle, mode, x.factor(true), x.factor(false), x.get(), x.at(on), x.get(),
                  result.at(on), scale.get(), scale.at(on), on.of(pass.bias),
                  on.addresses.number != nullptr ? *on.addresses.number : momentum,
                  on.of(pass.running_mean), on.of(pass.running_variance), epsilon, on.of(pass.mean),
                  on.of(pass.inverse_deviation));
            }};
  }
  return {"cudnnBatchNormalizationForwardInference", [=](const CudnnLaunch& on) {
            return cudnnBatchNormalizationForwardInference(
                on.handle, mode, x.factor(true), x.factor(false), x.get(), x.at(on), x.get(),
                result.at(on), scale.get(), scale.at(on), on.of(pass.bias),
                on.of(pass.running_mean), on.of(pass.running_variance), epsilon);
          }};
  SAFEDNN_END_DEPRECATED_CALLS
}

}  // namespace safednn::detail
