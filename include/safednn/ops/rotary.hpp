#pragma once

#include <utility>
#include <vector>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/rotary/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const RotarySpec& spec, CallList& calls);

void bind_operands(RotaryArguments& arguments, const GivenOperands& given);

HostResults on_host(const RotarySpec& spec, const HostOperands& given);
HostResults training_on_host(const RotarySpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned rotary position embedding (RoPE). It may work in place.
template <class T>
class Rotary : public detail::UnaryOperation<T, RotarySpec> {
 public:
  using Arguments = detail::RotaryArguments;
  using detail::UnaryOperation<T, RotarySpec>::UnaryOperation;

  /// Needs `training()`, and forward's positions. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward, {dy, dx}, extras);
  }
};

/// Of the three scalings and `frequencies()`, the last that is called counts.
template <class T>
class RotaryBuilder : public detail::UnaryBuilder<RotaryBuilder<T>, Rotary<T>> {
  using Arguments = detail::RotaryArguments;

 public:
  using detail::UnaryBuilder<RotaryBuilder, Rotary<T>>::UnaryBuilder;

  /// Each call takes `sd::positions`, as `int32_t`: (batch) for each sequence's first token, or
  /// (batch, tokens) or (1, tokens) for every token. Otherwise each sequence starts at 0.
  [[nodiscard]] RotaryBuilder positions(const Layout& layout) const {
    return this->with(&Arguments::positions, layout);
  }

  /// Pair `i` of `n` has the frequency `base^(-i / n)`. It is 10000 by default.
  [[nodiscard]] RotaryBuilder base(double value) const {
    return this->with(&Arguments::base, value);
  }

  /// Pairs are neighbours, as in GPT-J. By default they are an element of each half, as in Llama.
  [[nodiscard]] RotaryBuilder interleaved(bool on = true) const {
    return this->with(&Arguments::interleaved, on);
  }

  /// Rotates only the first `count` elements of each head, and copies the rest.
  [[nodiscard]] RotaryBuilder rotated(Integer count) const {
    return this->with(&Arguments::rotated, +count);
  }

  /// Divides every frequency by `factor`.
  [[nodiscard]] RotaryBuilder linear_scaling(double factor) const {
    return this->with(&Arguments::rule, detail::LinearScaling{factor});
  }

  /// Divides by `factor` the frequencies that make under `low` turns in `original_length`
  /// positions, keeps those that make over `high`, and blends those between.
  [[nodiscard]] RotaryBuilder llama3_scaling(double factor, double low, double high,
                                             Integer original_length) const {
    return this->with(&Arguments::rule, detail::Llama3Scaling{factor, low, high, original_length});
  }

  /// YaRN, with the parameters of transformers. The amplitude becomes `1 + 0.1 ln(factor)`.
  [[nodiscard]] RotaryBuilder yarn_scaling(double factor, Integer original_length,
                                           double beta_fast = 32, double beta_slow = 1,
                                           bool truncate = true) const {
    return this->with(&Arguments::rule,
                      detail::YarnScaling{factor, original_length, beta_fast, beta_slow, truncate});
  }

  /// For any other rule: radians per position, for each pair.
  [[nodiscard]] RotaryBuilder frequencies(std::vector<double> values) const {
    return this->with(&Arguments::rule, detail::GivenFrequencies{std::move(values)});
  }

  /// Multiplies the rotated elements, in place of 1 or of YaRN's amplitude.
  [[nodiscard]] RotaryBuilder amplitude(double factor) const {
    return this->with(&Arguments::amplitude, factor);
  }
};

/// Starts a rotary position embedding. It needs an `input()` of (batch, heads, tokens, width).
template <class T = void>
[[nodiscard]] RotaryBuilder<T> rotary(DataType type = data_type_of<T>) {
  return RotaryBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/rotary/calls-inl.hpp"
#endif
