#pragma once

#include <algorithm>
#include <cstddef>
#include <gsl/narrow>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "safednn/descriptors/common.hpp"
#include "safednn/descriptors/filter_descriptor.hpp"
#include "safednn/ops/convolution/spec.hpp"
#include "safednn/specs/policy.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {
namespace detail {

inline void describe_convolution(cudnnConvolutionDescriptor_t descriptor,
                                 const ConvolutionSpec& spec, const Policy& policy) {
  const bool fused = spec.bias() || spec.residual() || !spec.activation().is_identity();
  require<Unsupported>(!fused && !spec.is_transposed(), [] {
    return "a cuDNN descriptor holds no bias, residual or activation, and is never transposed. Use "
           "build() instead of descriptor().";
  });
  const Window window = at_least_2d(spec.window());
  require<Unsupported>(std::all_of(window.begin(), window.end(), pads_symmetrically), [&] {
    return message("a cuDNN descriptor pads both sides alike, but the padding is ",
                   collect(spec.window(), &WindowAxis::before), " before and ",
                   collect(spec.window(), &WindowAxis::after),
                   " after. Use build() instead of descriptor().");
  });
  safednn::check(cudnnSetConvolutionNdDescriptor(
                     descriptor, static_cast<int>(window.size()),
                     to_ints(collect(window, &WindowAxis::before)).data(),
                     to_ints(collect(window, &WindowAxis::stride)).data(),
                     to_ints(collect(window, &WindowAxis::dilation)).data(),
                     convolution_mode(spec.flips_filter()), to_cudnn(accumulator_of(spec.type()))),
                 "cudnnSetConvolutionNdDescriptor");
  safednn::check(cudnnSetConvolutionGroupCount(descriptor, gsl::narrow<int>(spec.groups())),
                 "cudnnSetConvolutionGroupCount");
  safednn::check(cudnnSetConvolutionMathType(descriptor, math_type(spec.type(), policy)),
                 "cudnnSetConvolutionMathType");
}

class ExecutionPlan;

/// What the checked calls have found out about one descriptor.
struct StandIns {
  /// The device, the pass, the alignment, the engine if one is named, and whether alpha is 1 and
  /// beta 0.
  using Case = std::tuple<int, Pass, std::size_t, std::string, bool, bool>;

  struct Found {
    std::shared_ptr<const ExecutionPlan> plan;  ///< Null if cuDNN's own choice of engine will do.
    double alpha, beta;                         ///< A plan has them built in.
  };

  std::mutex mutex;
  std::map<Case, Found> plans;
};

/// A `ConvolutionDescriptor` of any element type, borrowed for one call.
struct DescribedConvolution {
  const ConvolutionSpec& spec;
  const Policy& policy;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t input;
  cudnnFilterDescriptor_t filter;
  cudnnTensorDescriptor_t output;
  StandIns& stand_ins;
};

}  // namespace detail

/// A move-only convolution descriptor, with descriptors of the three tensors that it was validated
/// against. Made by `convolution<T>()...descriptor()`. Throws `Unsupported` for what cuDNN's
/// descriptors cannot express.
template <class T>
class ConvolutionDescriptor
    : public detail::Descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
                                cudnnDestroyConvolutionDescriptor> {
 public:
  explicit ConvolutionDescriptor(const ConvolutionSpec& spec, const Policy& policy = {})
      : spec_(spec),
        policy_(policy),
        input_(spec.input()),
        filter_(spec.filter(),
                detail::has_channels_innermost(spec.input())
                    .value_or(detail::has_channels_innermost(spec.output()).value_or(false))),
        output_(spec.output()) {
    detail::require_same_type("the spec", spec.type(), "the descriptor", data_type_of<T>);
    detail::describe_convolution(get(), spec, policy);
  }

  [[nodiscard]] const ConvolutionSpec& spec() const noexcept { return spec_; }
  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }
  [[nodiscard]] const TensorDescriptor<T>& input() const noexcept { return input_; }
  [[nodiscard]] const FilterDescriptor<T>& filter() const noexcept { return filter_; }
  [[nodiscard]] const TensorDescriptor<T>& output() const noexcept { return output_; }

  /// For the checked calls.
  [[nodiscard]] detail::DescribedConvolution described() const {
    return {spec_, policy_, get(), input_.get(), filter_.get(), output_.get(), *stand_ins_};
  }

 private:
  std::shared_ptr<detail::StandIns> stand_ins_ = std::make_shared<detail::StandIns>();
  ConvolutionSpec spec_;
  Policy policy_;
  TensorDescriptor<T> input_;
  FilterDescriptor<T> filter_;
  TensorDescriptor<T> output_;
};

}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS
