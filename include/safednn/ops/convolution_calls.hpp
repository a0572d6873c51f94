#pragma once

// The calls of a convolution: their operands, and which pass computes each.

#include <cstdint>
#include <memory>
#include <vector>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/ops/convolution_routes.hpp"
#include "safednn/ops/reduction_routes.hpp"
#include "safednn/specs/convolution.hpp"

namespace safednn::detail {

class ConvolutionCalls {
 public:
  /// Where each call is in `all()`. A gradient's is followed by its accumulating twin.
  enum Index : std::uint8_t {
    forward,
    backward_data,
    backward_filter = 3,
    backward_bias = 5,
    backward_activation = 7
  };

  static std::vector<Problem> all(const ConvolutionSpec& spec) {
    const ConvolutionCalls of(spec);
    std::vector<Problem> calls{of.output()};
    if (!spec.trains()) return calls;
    for (const auto gradient :
         {&ConvolutionCalls::input_gradient, &ConvolutionCalls::filter_gradient,
          &ConvolutionCalls::bias_gradient}) {
      calls.push_back((of.*gradient)(Access::write));
      calls.push_back((of.*gradient)(Access::accumulate));
    }
    if (!spec.activation().is_identity()) calls.push_back(of.activation_gradient());
    return calls;
  }

 private:
  explicit ConvolutionCalls(const ConvolutionSpec& spec) noexcept : spec_(spec) {}

  [[nodiscard]] Problem start(const char* call, Access result = Access::write) const {
    return {call, spec_.type(), spec_.alignment(), result};
  }

  [[nodiscard]] Problem output() const {
    Problem call = start("forward");
    const TensorRef x = call.input("x", spec_.input(), "input");
    const TensorRef w = call.input("w", spec_.filter(), "filter");
    const TensorRef y = call.result("y", spec_.output(), "output");
    Epilogue epilogue;
    if (spec_.bias()) epilogue.bias = per_channel(call.input("bias", *spec_.bias()));
    if (spec_.residual())
      epilogue.residual = call.input_or_result("residual", *spec_.residual(), "residual");
    epilogue.activation = spec_.activation();
    add_routes(call, Pass::forward, x, w, y, epilogue);
    return call;
  }

  [[nodiscard]] Problem input_gradient(Access access) const {
    Problem call = start("backward_data", access);
    const TensorRef dy = sum_gradient(call);
    const TensorRef w = call.input("w", spec_.filter(), "filter");
    const TensorRef dx = call.result("dx", spec_.input_gradient(), "input_gradient");
    add_routes(call, Pass::backward_data, dx, w, dy, {call.accumulates()});
    return call;
  }

  [[nodiscard]] Problem filter_gradient(Access access) const {
    Problem call = start("backward_filter", access);
    const TensorRef x = call.input("x", spec_.input(), "input");
    const TensorRef dy = sum_gradient(call);
    const TensorRef dw = call.result("dw", spec_.filter_gradient(), "filter_gradient");
    add_routes(call, Pass::backward_filter, x, dw, dy, {call.accumulates()});
    return call;
  }

  [[nodiscard]] Problem bias_gradient(Access access) const {
    Problem call = start("backward_bias", access);
    const TensorRef dy = sum_gradient(call);
    const TensorRef db = per_channel(call.result("db", {spec_.output().shape()[1]}));
    const bool accumulates = call.accumulates();
    if (dy.shape().empty()) {
      add_empty_route(call, db);
      return call;
    }
    add_reduction_route(call, {/*maximum=*/false, 1, accumulates}, dy, db);
    // Slow, and it has no bfloat16, but it works without NVRTC.
    if (dy.type != DataType::bfloat16 && ImageFormat::nearest({dy}).holds_all({dy, db})) {
      call.last_resort("cuDNN's descriptor API",
                       [=](Route& route) { route.add(bias_gradient_step(dy, db, accumulates)); });
    }
    return call;
  }

  [[nodiscard]] Problem activation_gradient() const {
    Problem call = start("backward_activation");
    const TensorRef y = call.input("y", spec_.output(), "output");
    const TensorRef dy = call.input_or_result("dy", spec_.output_gradient(), "output_gradient");
    const TensorRef dz = call.result("dz", spec_.output(), "output");
    add_map_route(call, dz, gradient_from_result(spec_.activation(), spec_.type()), {y, dy});
    return call;
  }

  /// The gradient that the linear passes take: after an activation, what `backward_activation`
  /// wrote.
  [[nodiscard]] TensorRef sum_gradient(Problem& call) const {
    if (spec_.activation().is_identity())
      return call.input("dy", spec_.output_gradient(), "output_gradient");
    return call.input("dz", spec_.output(), "output");
  }

  /// A vector (K) as (1, K, 1...).
  [[nodiscard]] TensorRef per_channel(const TensorRef& vector) const {
    return vector.as(Shape(Integers::filled(spec_.output().rank(), 1)).with(1, vector.shape()[0]));
  }

  /// A transposed convolution is an ordinary one with the input and the output exchanged.
  void add_routes(Problem& call, Pass pass, const TensorRef& input, const TensorRef& w,
                  const TensorRef& output, const Epilogue& epilogue) const {
    const ConvolutionGeometry geometry{spec_.window(), spec_.groups(), spec_.flips_filter()};
    if (!spec_.is_transposed())
      return add_convolution_routes(call, {pass, geometry, input, w, output, epilogue});
    if (pass != Pass::backward_filter)
      pass = pass == Pass::forward ? Pass::backward_data : Pass::forward;
    add_convolution_routes(call, {pass, geometry, output, w, input, epilogue});
  }

  static SharedStep bias_gradient_step(const TensorRef& dy, const TensorRef& db, bool accumulates) {
    const auto from = std::make_shared<const AnyTensorDescriptor>(dy.type, dy.layout);
    const auto to = std::make_shared<const AnyTensorDescriptor>(db.type, db.layout);
    return descriptor_step("backward_bias", "cudnnConvolutionBackwardBias", [=](const Launch& on) {
      enqueue_bias_gradient(on.handle, *from, on.addresses.of(dy), *to, on.addresses.of(db),
                            accumulates);
    });
  }

  const ConvolutionSpec& spec_;
};

}  // namespace safednn::detail
