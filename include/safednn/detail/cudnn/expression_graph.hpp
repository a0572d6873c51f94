#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <gsl/assert>
#include <optional>
#include <utility>

#include "safednn/detail/cudnn/graph_recorder.hpp"
#include "safednn/specs/activation.hpp"

namespace safednn::detail {

/// Arithmetic on the tensors of a cuDNN graph. A second operand is broadcast along its axes of
/// extent 1, and the result has the first one's shape.
class ExpressionGraph : public GraphRecorder {
 public:
  [[nodiscard]] Value add(Value a, Value b) { return arithmetic(CUDNN_POINTWISE_ADD, a, b); }
  [[nodiscard]] Value subtract(Value a, Value b) { return arithmetic(CUDNN_POINTWISE_SUB, a, b); }
  [[nodiscard]] Value multiply(Value a, Value b) { return arithmetic(CUDNN_POINTWISE_MUL, a, b); }
  [[nodiscard]] Value divide(Value a, Value b) { return arithmetic(CUDNN_POINTWISE_DIV, a, b); }
  [[nodiscard]] Value exp(Value x) { return function(CUDNN_POINTWISE_EXP, x); }
  [[nodiscard]] Value log(Value x) { return function(CUDNN_POINTWISE_LOG, x); }
  [[nodiscard]] Value identity(Value x) { return function(CUDNN_POINTWISE_IDENTITY, x); }

  [[nodiscard]] Value less(Value a, Value b) {
    return pointwise(CUDNN_POINTWISE_CMP_LT, boolean, {a, b});
  }
  [[nodiscard]] Value greater(Value a, Value b) {
    return pointwise(CUDNN_POINTWISE_CMP_GT, boolean, {a, b});
  }
  [[nodiscard]] Value at_least(Value a, Value b) {
    return pointwise(CUDNN_POINTWISE_CMP_GE, boolean, {a, b});
  }
  [[nodiscard]] Value both(Value a, Value b) {
    return pointwise(CUDNN_POINTWISE_LOGICAL_AND, boolean, {a, b});
  }

  [[nodiscard]] Value select(Value condition, Value if_true, Value if_false) {
    return pointwise(CUDNN_POINTWISE_BINARY_SELECT, type(if_true), {if_true, if_false, condition});
  }

  /// Each element's index along `axis`.
  [[nodiscard]] Value index_along(std::int64_t axis, Value x) {
    return pointwise(CUDNN_POINTWISE_GEN_INDEX, DataType::int32, {x},
                     [=](BackendDescriptor& node) { node.set(CUDNN_ATTR_POINTWISE_AXIS, axis); });
  }

  [[nodiscard]] static bool has(const Activation& activation) noexcept {
    return activation.kind() != Activation::Kind::mish;
  }

  [[nodiscard]] Value activate(const Activation& activation, Value x) {
    using Kind = Activation::Kind;
    Expects(has(activation));
    const auto with = [&](cudnnPointwiseMode_t mode, Attribute parameter) {
      return function(mode, x,
                      [parameter, value = activation.parameter()](BackendDescriptor& node) {
                        node.set(parameter, value);
                      });
    };
    switch (activation.kind()) {
      case Kind::relu: return function(CUDNN_POINTWISE_RELU_FWD, x);
      case Kind::leaky_relu:
        return with(CUDNN_POINTWISE_RELU_FWD, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE);
      case Kind::clipped_relu:
        return with(CUDNN_POINTWISE_RELU_FWD, CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP);
      case Kind::sigmoid: return function(CUDNN_POINTWISE_SIGMOID_FWD, x);
      case Kind::tanh: return function(CUDNN_POINTWISE_TANH_FWD, x);
      case Kind::elu: return with(CUDNN_POINTWISE_ELU_FWD, CUDNN_ATTR_POINTWISE_ELU_ALPHA);
      case Kind::softplus: return function(CUDNN_POINTWISE_SOFTPLUS_FWD, x);
      case Kind::gelu: return function(CUDNN_POINTWISE_GELU_FWD, x);
      case Kind::gelu_tanh: return function(CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, x);
      case Kind::swish: return function(CUDNN_POINTWISE_SWISH_FWD, x);
      default: return x;
    }
  }

  /// Over the axes on which `result` has extent 1, or a fraction of the input's.
  [[nodiscard]] Value sum(Value x, const Shape& result) {
    return reduce(CUDNN_REDUCE_TENSOR_ADD, x, result);
  }
  [[nodiscard]] Value maximum(Value x, const Shape& result) {
    return reduce(CUDNN_REDUCE_TENSOR_MAX, x, result);
  }

  /// How much of each matrix in a batch holds values, where not all of it does.
  struct Extents {
    std::optional<Value> rows, columns, depth;
  };

  /// Over the last two axes. `b` may have fewer heads than `a`.
  [[nodiscard]] Value matmul(Value a, Value b, const Extents& used = {}) {
    const DataType math = accumulator_of(type(a));
    Operation operation{
        CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
        {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, a}, {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b}},
        [=](BackendDescriptor& node) {
          node.set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
                   BackendDescriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                       .set(CUDNN_ATTR_MATMUL_COMP_TYPE, math)
                       .set(CUDNN_ATTR_MATMUL_PADDING_VALUE, 0.0)
                       .finalize("describing a matrix product"));
        }};
    if (used.rows)
      operation.tensors.emplace_back(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, *used.rows);
    if (used.columns)
      operation.tensors.emplace_back(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
                                     *used.columns);
    if (used.depth)
      operation.tensors.emplace_back(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, *used.depth);
    const std::size_t last = layout(a).rank() - 1;
    return record(std::move(operation), CUDNN_ATTR_OPERATION_MATMUL_CDESC, math,
                  shape(a).with(last, shape(b)[last]));
  }

  /// A layer norm of (rows, width, 1, 1); or if it does not `center`, an RMS norm.
  [[nodiscard]] Value normalize_rows(bool center, Value x, Value scale, std::optional<Value> bias,
                                     double epsilon) {
    set_job(NormJob{type(x)});
    Operation operation{
        CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR,
        {{CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, x},
         {CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, scale},
         {CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, constant(static_cast<float>(epsilon), 4)}},
        [=](BackendDescriptor& node) {
          node.set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, center ? CUDNN_LAYER_NORM : CUDNN_RMS_NORM)
              .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_NORM_FWD_INFERENCE);
        }};
    if (bias) operation.tensors.emplace_back(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, *bias);
    return record(std::move(operation), CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, type(x), layout(x));
  }

  /// The last two axes exchanged.
  [[nodiscard]] Value transposed(Value x) {
    return record({CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
                   {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x}},
                   [](BackendDescriptor&) {}},
                  CUDNN_ATTR_OPERATION_RESHAPE_YDESC, accumulator_of(type(x)),
                  layout(x).transposed());
  }

  /// Ones with `probability`, and zeros.
  [[nodiscard]] Value bernoulli(double probability, Value seed, Value offset, const Shape& result) {
    const auto configure = [=](BackendDescriptor& node) {
      node.set(CUDNN_ATTR_OPERATION_RNG_DESC,
               BackendDescriptor(CUDNN_BACKEND_RNG_DESCRIPTOR)
                   .set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI)
                   .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, probability)
                   .finalize("describing random numbers"));
    };
    return record(
        {CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR,
         {{CUDNN_ATTR_OPERATION_RNG_SEED, seed}, {CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset}},
         configure},
        CUDNN_ATTR_OPERATION_RNG_YDESC, DataType::float32, result);
  }

 private:
  struct Operands {
    Value first;
    std::optional<Value> second{}, third{};
  };
  using Configure = std::function<void(BackendDescriptor&)>;

  Value function(cudnnPointwiseMode_t mode, Value x, const Configure& more = nullptr) {
    return pointwise(mode, accumulator_of(type(x)), {x}, more);
  }

  Value arithmetic(cudnnPointwiseMode_t mode, Value a, Value b) {
    return pointwise(mode, accumulator_of(type(is_floating_point(type(a)) ? a : b)), {a, b});
  }

  Value pointwise(cudnnPointwiseMode_t mode, DataType math, const Operands& operands,
                  const Configure& more = nullptr) {
    const auto configure = [=](BackendDescriptor& node) {
      BackendDescriptor described(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
      described.set(CUDNN_ATTR_POINTWISE_MODE, mode)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, graph_type(math));
      if (mode == CUDNN_POINTWISE_RELU_FWD) described.set(pointwise_nan_attribute, propagate_nan);
      if (more) more(described);
      node.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
               described.finalize("describing a pointwise function"));
    };
    Operation operation{CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                        {{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operands.first}},
                        configure};
    if (operands.second)
      operation.tensors.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *operands.second);
    if (operands.third)
      operation.tensors.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, *operands.third);
    return record(std::move(operation), CUDNN_ATTR_OPERATION_POINTWISE_YDESC, math,
                  layout(operands.first));
  }

  Value reduce(cudnnReduceTensorOp_t how, Value x, const Shape& result) {
    const DataType math = accumulator_of(type(x));
    const auto configure = [=](BackendDescriptor& node) {
      node.set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
               BackendDescriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                   .set(CUDNN_ATTR_REDUCTION_OPERATOR, how)
                   .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, math)
                   .finalize("describing a reduction"));
    };
    return record({CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                   {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x}},
                   configure},
                  CUDNN_ATTR_OPERATION_REDUCTION_YDESC, math, result);
  }
};

}  // namespace safednn::detail
