#pragma once

#include <vector>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/ops/common/weighted_calls.hpp"
#include "safednn/ops/convolution/routes.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn::detail {

/// Slow, and it has no bfloat16, but it works without NVRTC.
inline void add_cudnn_bias_route(CallDefinition& call, const TensorRef& dy, const TensorRef& db) {
  if (dy.type == DataType::bfloat16 || db.type != dy.type ||
      !ImageFormat::nearest({dy}).holds_all({dy, db}))
    return;
  call.last_resort("cuDNN's descriptor API", [=, adds = call.accumulates()](Route& route) {
    require_sound(route.platform(), reduction_job(dy, db.shape()));
    route.add(descriptor_step(cudnn_bias_gradient(dy, db, adds)));
  });
}

inline std::vector<CallDefinition> convolution_calls(const ConvolutionSpec& spec) {
  const ConvolutionGeometry geometry{spec.window(), spec.groups(), spec.flips_filter()};
  // A transposed convolution is an ordinary one with the input and the output exchanged.
  const auto add_routes = [&](CallDefinition& call, Pass pass, const TensorRef& input,
                              const TensorRef& w, const TensorRef& output,
                              const Epilogue& epilogue) {
    if (!spec.is_transposed())
      return add_convolution_routes(call, {pass, geometry, input, w, output, epilogue});
    if (pass != Pass::backward_filter)
      pass = pass == Pass::forward ? Pass::backward_data : Pass::forward;
    add_convolution_routes(call, {pass, geometry, output, w, input, epilogue});
  };
  return weighted_calls(spec, spec,
                        {"backward_filter", "filter", "filter_gradient", spec.filter(),
                         spec.filter_gradient(), 1, add_routes, add_cudnn_bias_route});
}

}  // namespace safednn::detail
