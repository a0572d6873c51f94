#pragma once

#include <cstddef>

#include "safednn/ops/attention/spec.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/common/score_builder.hpp"

namespace safednn {
namespace detail {

void describe_calls(const AttentionSpec& spec, CallList& calls);

void bind_operands(AttentionArguments& arguments, const GivenOperands& given);

HostResults on_host(const AttentionSpec& spec, const HostOperands& given);
HostResults training_on_host(const AttentionSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned scaled dot-product attention. Its calls check their operands, throwing
/// `InvalidArgument` before any launch. `extras` has the named operands that the builder
/// announced; backward needs the same ones as its forward.
template <class T>
class Attention : public detail::RandomOperation<T, AttentionSpec> {
 public:
  using Arguments = detail::WithGenerator<detail::AttentionArguments>;

  Attention(const Context& gpu, const AttentionSpec& spec, const detail::BuildRequest& request,
            const Arguments& arguments)
      : detail::RandomOperation<T, AttentionSpec>(
            gpu, spec, request, arguments.generator_on(gpu, spec.scores().dropout() > 0)) {}

  /// Needs `training()`, as `Saved` and `backward` do.
  [[nodiscard]] std::size_t saved_bytes() const {
    this->require_training("saved_bytes");
    return this->bytes_to_save();
  }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> q, Input<T> k, Input<T> v,
                                     const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& o) { forward(q, k, v, o, extras); });
  }

  void forward(Input<T> q, Input<T> k, Input<T> v, Output<T> o,
               const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {q, k, v, o, this->held_generator()}, extras);
  }

  void forward(Input<T> q, Input<T> k, Input<T> v, Output<T> o, Saved<Attention>& saved,
               const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward_saving, {q, k, v, o, saved, this->held_generator()}, extras);
  }

  /// From forward's own arguments and the gradient of `o`. Each gradient is laid out as its tensor.
  /// If the three are marked with `sd::accumulate`, any named ones are added to as well.
  void backward(Input<T> q, Input<T> k, Input<T> v, Input<T> o, const Saved<Attention>& saved,
                Input<T> d_o, Gradient<T> dq, Gradient<T> dk, Gradient<T> dv,
                const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward, {q, k, v, o, saved, d_o, GradientList<T>{dq, dk, dv}},
              extras);
  }
};

template <class T>
class AttentionBuilder : public detail::ScoreBuilder<AttentionBuilder<T>, Attention<T>> {
 public:
  using detail::ScoreBuilder<AttentionBuilder, Attention<T>>::ScoreBuilder;

  /// The scaled products become `bound * tanh(product / bound)`, before anything is added.
  [[nodiscard]] AttentionBuilder soft_cap(double bound) const {
    return this->with(&detail::ScoreArguments::soft_cap, bound);
  }

  /// Each call has `sd::slopes(s)`, a float for each head. A score loses that much for each
  /// position between its key and its query's own.
  [[nodiscard]] AttentionBuilder alibi(bool on = true) const {
    return this->with(&detail::ScoreArguments::alibi, on);
  }

  /// Each call has `sd::sinks(s)`: for each head, one more score in every softmax, with no value.
  /// Backward also writes an `sd::sinks_gradient(d)`.
  [[nodiscard]] AttentionBuilder sinks(bool on = true) const {
    return this->with(&detail::ScoreArguments::sinks, on);
  }

  /// Backward also writes an `sd::bias_gradient(d)`, of the bias's shape.
  [[nodiscard]] AttentionBuilder bias_gradient(bool on = true) const {
    return this->with(&detail::ScoreArguments::bias_gradient, on);
  }

  /// The query, or the key and the value, are (1, H, tokens, D), and hold that many `sequences` end
  /// to end. Each call has `sd::query_offsets(o)` or `sd::key_offsets(o)`, with one entry more.
  [[nodiscard]] AttentionBuilder query_offsets(Integer sequences) const {
    return this->with(&detail::ScoreArguments::packed_queries, +sequences);
  }
  [[nodiscard]] AttentionBuilder key_offsets(Integer sequences) const {
    return this->with(&detail::ScoreArguments::packed_keys, +sequences);
  }

  /// The key and the value are (pages, G, page size, D). Each call has `sd::pages(t)`, a `table` of
  /// (sequences, pages for each). Needs `key_lengths()`.
  [[nodiscard]] AttentionBuilder pages(const Layout& table) const {
    return this->with(&detail::ScoreArguments::pages, table);
  }
};

/// For an attention that was built with `.alibi()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> slopes(const Tensor& tensor) {
  return {"slopes", tensor};
}

/// For one with `.sinks()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> sinks(const Tensor& tensor) {
  return {"sinks", tensor};
}

/// For its backward call.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> sinks_gradient(Tensor&& tensor) {
  return {"sinks_gradient", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> bias_gradient(Tensor&& tensor) {
  return {"bias_gradient", tensor};
}

/// Starts a scaled dot-product attention. It needs `query()`, `key()` and `value()`, each (B, H, S,
/// D).
template <class T = void>
[[nodiscard]] AttentionBuilder<T> attention(DataType type = data_type_of<T>) {
  return AttentionBuilder<T>(type);
}

/// With the element type chosen at run time, and checked at each call.
using AnyAttention = Attention<void>;

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/attention/calls-inl.hpp"
#endif
