#pragma once

#include <cstdint>
#include <vector>

#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/split/spec.hpp"

namespace safednn {

namespace detail {

void describe_calls(const SplitSpec& spec, CallList& calls);

void bind_operands(SplitArguments& arguments, const GivenOperands& given);

HostResults on_host(const SplitSpec& spec, const HostOperands& given);
HostResults training_on_host(const SplitSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned split, which copies. For views instead, use `slice()`.
template <class T>
class Split : public detail::OperationOn<SplitSpec> {
 public:
  using Arguments = detail::SplitArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  /// Allocates the results, and no other device memory.
  [[nodiscard]] std::vector<Tensor<T>> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    std::vector<Tensor<T>> outputs;
    for (const Layout& layout : spec().outputs())
      outputs.emplace_back(allocate(spec().type(), layout));
    forward(x, outputs, extras);
    return outputs;
  }

  /// Allocates nothing.
  void forward(Input<T> x, const OutputList<T>& outputs, const Extras<T>& extras = {}) const {
    require_count(detail::Call::forward, "output(s)", outputs, spec().outputs().size());
    run(detail::Call::forward, {x, outputs}, extras);
  }

  /// Needs `training()`, and the gradient of each output. Overwrites `dx`, or adds to
  /// `sd::accumulate(dx)`.
  void backward(const InputList<T>& gradients, Gradient<T> dx, const Extras<T>& extras = {}) const {
    require_count(detail::Call::backward, "gradient(s)", gradients, spec().outputs().size());
    run(detail::Call::backward, {gradients, dx}, extras);
  }
};

template <class T>
class SplitBuilder : public detail::Builder<SplitBuilder<T>, Split<T>> {
  using Arguments = detail::SplitArguments;

 public:
  using detail::Builder<SplitBuilder, Split<T>>::Builder;

  [[nodiscard]] SplitBuilder input(const Layout& layout) const {
    return this->with(&Arguments::input, layout);
  }

  /// A negative one counts from the end.
  [[nodiscard]] SplitBuilder axis(Integer which) const {
    return this->with(&Arguments::axis, +which);
  }

  /// So many equal parts.
  [[nodiscard]] SplitBuilder parts(Integer count) const {
    return this->with(&Arguments::parts, +count);
  }

  /// Instead: the extent of each part.
  [[nodiscard]] SplitBuilder sizes(const std::vector<std::int64_t>& extents) const {
    return this->with(&Arguments::sizes, extents);
  }

  /// Needed only to choose the outputs' strides. It implies their sizes.
  [[nodiscard]] SplitBuilder outputs(const std::vector<Layout>& layouts) const {
    return this->with(&Arguments::outputs, layouts);
  }

  /// Plans the gradient too.
  [[nodiscard]] SplitBuilder training(bool on = true) const {
    return this->with(&Arguments::training, on);
  }

  /// Needed only if it is not laid out as the input is.
  [[nodiscard]] SplitBuilder input_gradient(const Layout& layout) const {
    return this->with(&Arguments::input_gradient, layout);
  }
};

/// Starts a split, in any element type. It needs `input()`, `axis()`, and `parts()` or `sizes()`.
template <class T = void>
[[nodiscard]] SplitBuilder<T> split(DataType type = data_type_of<T>) {
  return SplitBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/split/calls-inl.hpp"
#endif
