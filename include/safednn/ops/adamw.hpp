#pragma once

#include <cstdint>

#include "safednn/ops/adamw/spec.hpp"
#include "safednn/ops/common/optimizer_builder.hpp"

namespace safednn {
namespace detail {

void describe_calls(const AdamWSpec& spec, CallList& calls);

void bind_operands(AdamWArguments& arguments, const GivenOperands& given);

HostResults on_host(const AdamWSpec& spec, const HostOperands& given);

}  // namespace detail

/// A planned step of AdamW, for one tensor. With the parameters of a whole network as views of one
/// buffer, one step serves them all.
template <class T>
class AdamW : public detail::TypedOperation<T, AdamWSpec> {
 public:
  using Arguments = detail::AdamWArguments;
  using detail::TypedOperation<T, AdamWSpec>::TypedOperation;

  /// Updates all but the gradient in place. The two averages and the scalar `steps` start as zeros.
  void step(Output<T> parameter, Input<T> gradient, Output<T> mean, Output<T> mean_square,
            Output<std::int64_t> steps, const Extras<T>& extras = {}) const {
    this->run(detail::Call::step, {parameter, gradient, mean, mean_square, steps}, extras);
  }
};

template <class T>
class AdamWBuilder : public detail::OptimizerBuilder<AdamWBuilder<T>, AdamW<T>> {
  using Arguments = detail::AdamWArguments;

 public:
  using detail::OptimizerBuilder<AdamWBuilder, AdamW<T>>::OptimizerBuilder;

  /// 0.9 and 0.999 by default.
  [[nodiscard]] AdamWBuilder betas(double first, double second) const {
    return this->with(&Arguments::first_beta, first).with(&Arguments::second_beta, second);
  }

  /// 1e-8 by default.
  [[nodiscard]] AdamWBuilder epsilon(double value) const {
    return this->with(&Arguments::epsilon, value);
  }
};

/// Starts a step of AdamW. It needs `parameter()` and `learning_rate()`.
template <class T = void>
[[nodiscard]] AdamWBuilder<T> adamw(DataType type = data_type_of<T>) {
  return AdamWBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/adamw/calls-inl.hpp"
#endif
