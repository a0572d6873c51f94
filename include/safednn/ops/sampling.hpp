#pragma once

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/sampling/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const SamplingSpec& spec, CallList& calls);

HostResults on_host(const SamplingSpec& spec, const HostOperands& given);

}  // namespace detail

/// A planned choice of tokens. Unless it is greedy, each call and each replay draws anew.
template <class T>
class Sampling : public detail::RandomOperation<T, SamplingSpec> {
 public:
  using Arguments = detail::WithGenerator<detail::SamplingArguments>;

  Sampling(const Context& gpu, const SamplingSpec& spec, const detail::BuildRequest& request,
           const Arguments& arguments)
      : detail::RandomOperation<T, SamplingSpec>(gpu, spec, request,
                                                 arguments.generator_on(gpu, spec.draws())) {}

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<std::int32_t> operator()(Input<T> logits,
                                                const Extras<T>& extras = {}) const {
    return this->template new_output<std::int32_t>(
        DataType::int32, [&](Tensor<std::int32_t>& ids) { forward(logits, ids, extras); });
  }

  /// A logit of -infinity is never chosen. A row with NaN, +infinity or no finite logit gets 0,
  /// and the next download or `synchronize()` throws `InvalidArgument`.
  void forward(Input<T> logits, Output<std::int32_t> ids, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {logits, ids, this->held_generator()}, extras);
  }
};

/// The temperature applies first, then top-k, and then top-p, as in transformers. Any of them needs
/// `seed()` or `generator()`.
template <class T>
class SamplingBuilder : public detail::RandomBuilder<SamplingBuilder<T>, Sampling<T>> {
  using Arguments = detail::SamplingArguments;

 public:
  using detail::RandomBuilder<SamplingBuilder, Sampling<T>>::RandomBuilder;

  /// The logits: (..., vocabulary).
  [[nodiscard]] SamplingBuilder input(const Layout& layout) const {
    return this->with(&Arguments::input, layout);
  }

  /// Needed only to choose the strides of the ids.
  [[nodiscard]] SamplingBuilder output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }

  /// Draws from `softmax(logits / value)`. 0 is greedy, and is the default; with `top_k()` or
  /// `top_p()`, the default is 1.
  [[nodiscard]] SamplingBuilder temperature(double value) const {
    return this->with(&Arguments::temperature, value);
  }

  /// Keeps the `count` largest logits, and any that tie with the last of those.
  [[nodiscard]] SamplingBuilder top_k(Integer count) const {
    return this->with(&Arguments::top_k, +count);
  }

  /// Keeps the fewest likeliest tokens whose probabilities add up to `mass`, and at least one.
  [[nodiscard]] SamplingBuilder top_p(double mass) const {
    return this->with(&Arguments::top_p, mass);
  }
};

/// Starts a sampling of token ids from logits. It needs `input()`, and is greedy by default.
template <class T = void>
[[nodiscard]] SamplingBuilder<T> sampling(DataType type = data_type_of<T>) {
  return SamplingBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/sampling/calls-inl.hpp"
#endif
