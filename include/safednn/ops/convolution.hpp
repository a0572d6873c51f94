#pragma once

#include <type_traits>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/weighted_operation.hpp"
#include "safednn/ops/common/window_builder.hpp"
#include "safednn/ops/convolution/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ConvolutionSpec& spec, CallList& calls);

void bind_operands(ConvolutionArguments& arguments, const GivenOperands& given);

HostResults on_host(const ConvolutionSpec& spec, const HostOperands& given);
HostResults training_on_host(const ConvolutionSpec& spec, Call call, const HostOperands& given);

void add_chain_route(const ConvolutionSpec& spec, CallDefinition& call, const ChainSequel& chain);

}  // namespace detail

/// A planned convolution, ordinary or transposed. Its calls check their operands, throwing
/// `InvalidArgument` before any launch, and then enqueue on the context's stream. The backward
/// calls need `training()`; each overwrites its result, or adds to `sd::accumulate(result)`.
template <class T>
class Convolution : public detail::WeightedOperation<T, ConvolutionSpec> {
 public:
  using Arguments = detail::ConvolutionArguments;
  using detail::WeightedOperation<T, ConvolutionSpec>::WeightedOperation;

  void backward_filter(Input<T> x, OutputGradient<T> dy, ParameterGradient<T> dw,
                       const Extras<T>& extras = {}) const {
    this->weight_gradient(detail::Call::backward_filter, x, dy, dw, extras);
  }
};

/// `transposed` tells the two kinds apart, so that only one has `output_padding()`.
template <class T, bool transposed = false>
class ConvolutionBuilder
    : public detail::FusionBuilder<
          ConvolutionBuilder<T, transposed>,
          detail::WindowBuilder<ConvolutionBuilder<T, transposed>, Convolution<T>>> {
  using Arguments = detail::ConvolutionArguments;

 public:
  ConvolutionBuilder() : ConvolutionBuilder(data_type_of<T>) {}
  explicit ConvolutionBuilder(DataType type)
      : ConvolutionBuilder::FusionBuilder(
            type, detail::changed(Arguments(), &Arguments::transposed, transposed)) {}

  /// (K, C / groups, spatial...), or (C, K / groups, spatial...) if transposed.
  [[nodiscard]] ConvolutionBuilder filter(const Layout& layout) const {
    return this->with(&Arguments::filter, layout);
  }
  template <class U>
  [[nodiscard]] ConvolutionBuilder filter(const FilterDescriptor<U>& descriptor) const {
    return filter(this->layout_of(descriptor));
  }

  /// Needed only if it is not laid out as the filter is.
  [[nodiscard]] ConvolutionBuilder filter_gradient(const Layout& layout) const {
    return this->with(&Arguments::filter_gradient, layout);
  }

  [[nodiscard]] ConvolutionBuilder groups(Integer count) const {
    return this->with(&Arguments::groups, count);
  }

  /// True convolution. The default is cross-correlation, as in every framework.
  [[nodiscard]] ConvolutionBuilder flip_filter(bool on = true) const {
    return this->with(&Arguments::flip_filter, on);
  }

  /// Lengthens the output at its end, to choose among the sizes that a stride maps to the input's.
  [[nodiscard]] ConvolutionBuilder output_padding(const PerAxis& elements) const {
    static_assert(transposed, "safednn: only transposed_convolution has output_padding().");
    return this->with(&Arguments::output_padding, elements);
  }

  /// For raw cuDNN calls. Needs no GPU. Throws `Unsupported` for what a descriptor cannot express.
  [[nodiscard]] ConvolutionDescriptor<T> descriptor(
      SourceLocation where = SourceLocation::current()) const {
    static_assert(!std::is_void_v<T>,
                  "safednn: a ConvolutionDescriptor is typed. Use sd::convolution<T>(), inside "
                  "sd::with_float_type().");
    return this->template describe<ConvolutionDescriptor<T>>(where);
  }
};

/// Starts a convolution in one to three dimensions. It needs `input()` and `filter()`.
template <class T = void>
[[nodiscard]] ConvolutionBuilder<T> convolution(DataType type = data_type_of<T>) {
  return ConvolutionBuilder<T>(type);
}

/// Starts the transpose of a convolution, which a stride makes larger. Its padding crops.
template <class T = void>
[[nodiscard]] ConvolutionBuilder<T, true> transposed_convolution(DataType type = data_type_of<T>) {
  return ConvolutionBuilder<T, true>(type);
}

/// With the element type chosen at run time, and checked at each call.
using AnyConvolution = Convolution<void>;

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/convolution/calls-inl.hpp"
#endif
