#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "safednn/detail/core/blend.hpp"
#include "safednn/detail/cudnn/expression_graph.hpp"
#include "safednn/detail/cudnn/installation.hpp"
#include "safednn/ops/convolution/spec.hpp"
#include "safednn/ops/pooling/spec.hpp"

namespace safednn::detail {

/// The padding after the input that gives cuDNN exactly `axis.output` windows. Of those that do,
/// the nearest to symmetric, which more engines take.
inline std::int64_t padding_after(const WindowAxis& axis) {
  return std::clamp(axis.before, axis.overhang(), axis.overhang() + axis.stride - 1);
}

/// The words that routes write cuDNN graphs in: arithmetic, and the operations over windows.
class CudnnGraph : public ExpressionGraph {
 public:
  /// More work on a value before it is stored in `result`.
  using Sequel = std::function<Value(CudnnGraph&, Value, const TensorRef& result)>;

  /// Stores `value`, after the `sequel` if there is one.
  void finish(Value value, const Sequel& sequel, const TensorRef& result) {
    output(sequel ? sequel(*this, value, result) : value, result);
  }

  /// One pass of a convolution, from its two other tensors in the order x, w, y. Throws
  /// `Unsupported` if cuDNN is JIT-only.
  [[nodiscard]] Value convolution(Pass pass, const ConvolutionGeometry& geometry, Value first,
                                  Value second, const Layout& result, const Blend& blend = {}) {
    // Its engines then have other numbers than those that the errata and the costs know, each takes
    // a second to compile, and the heuristics of 9.8 to 9.14 divide by zero on some problems.
    require<Unsupported>(!is_jit_only(),
                         [] { return "a JIT-only cuDNN is given no convolutions"; });
    // A full cuDNN that has lost one of these falls back to the same engines, in silence.
    if (!installed_parts().has("engines_precompiled") || !installed_parts().has("heuristic"))
      require_complete_cudnn();
    const ConvolutionNames names = convolution_names(pass);
    const DataType sum = accumulator_of(type(first));
    const Layout& w = pass == Pass::backward_filter ? result
                      : pass == Pass::forward       ? layout(second)
                                                    : layout(first);
    const Layout& y = pass == Pass::forward ? result : layout(second);
    set_job(convolution_job(pass, type(first), geometry, w.shape(), y.shape()));
    const auto configure = [=](BackendDescriptor& node) {
      node.set(names.descriptor, convolution_node(geometry, sum));
      if (sum == DataType::float64) {
        node.set(names.alpha, blend.alpha).set(names.beta, blend.beta);
      } else {
        node.set(names.alpha, static_cast<float>(blend.alpha))
            .set(names.beta, static_cast<float>(blend.beta));
      }
    };
    return record({names.type, {{names.first, first}, {names.second, second}}, configure},
                  names.result, sum, result);
  }

  [[nodiscard]] Value pooling(PoolingMode mode, const Window& window, Value x,
                              const Layout& result) {
    const DataType sum = accumulator_of(type(x));
    set_job(PoolingJob{mode, window, sums_may_overflow(type(x))});
    const auto configure = [=](BackendDescriptor& node) {
      node.set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, resample_node(mode, window, sum));
    };
    return record({CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR,
                   {{CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, x}},
                   configure},
                  CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, sum, result);
  }

 private:
  struct ConvolutionNames {
    cudnnBackendDescriptorType_t type;
    Attribute first, second, result, descriptor, alpha, beta;
  };

  static ConvolutionNames convolution_names(Pass pass) {
    constexpr std::array<ConvolutionNames, 3> names{
        {{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
         {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
         {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}}};
    return names.at(static_cast<std::size_t>(pass));
  }

  static Integers paddings_after(const Window& window) {
    Integers after;
    for (const WindowAxis& axis : window) after.push_back(padding_after(axis));
    return after;
  }

  /// cuDNN infers the groups from the channels of the input and the filter.
  static BackendDescriptor convolution_node(const ConvolutionGeometry& geometry, DataType sum) {
    const Window& window = geometry.window;
    return BackendDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, sum)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, convolution_mode(geometry.flips_filter))
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<std::int64_t>(window.size()))
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, collect(window, &WindowAxis::before))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, paddings_after(window))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, collect(window, &WindowAxis::stride))
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, collect(window, &WindowAxis::dilation))
        .finalize("describing the convolution");
  }

  static BackendDescriptor resample_node(PoolingMode mode, const Window& window, DataType sum) {
    const auto fractions = [](const Integers& values) {
      std::vector<cudnnFraction_t> result;
      for (const std::int64_t value : values) result.push_back({value, 1});
      return result;
    };
    const bool max = mode == PoolingMode::max;
    const auto average = mode == PoolingMode::average ? CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING
                                                      : CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING;
    return BackendDescriptor(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR)
        .set(CUDNN_ATTR_RESAMPLE_MODE, max ? CUDNN_RESAMPLE_MAXPOOL : average)
        .set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, sum)
        .set(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, propagate_nan)
        .set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, max ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD)
        .set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, static_cast<std::int64_t>(window.size()))
        .set(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, fractions(collect(window, &WindowAxis::size)))
        .set(CUDNN_ATTR_RESAMPLE_STRIDES, fractions(collect(window, &WindowAxis::stride)))
        .set(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, fractions(collect(window, &WindowAxis::before)))
        .set(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, fractions(paddings_after(window)))
        .finalize("describing the pooling");
  }
};

}  // namespace safednn::detail
