#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "safednn/ops/attention/routes.hpp"
#include "safednn/ops/attention/spec.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/common/score_builder.hpp"

namespace safednn {
namespace detail {

/// What attention's forward pass keeps for backward, laid out in an arena.
struct AttentionMemory {
  AttentionMemory(Arena& arena, const SequenceSpec& spec)
      : random(arena.take(DataType::int64, {2})),
        statistics(arena.take(accumulator_of(spec.type()), spec.scores().shape().with(3, 1))) {
    if (spec.scores().has_offsets())
      swamped = arena.take(statistics.type, statistics.shape().with(3, 2));
  }

  TensorRef random;
  TensorRef statistics;
  std::optional<TensorRef> swamped;
};

inline std::size_t attention_saved_bytes(const AttentionSpec& spec) {
  Arena arena(0, 0);
  const AttentionMemory memory(arena, spec);
  return arena.used();
}

inline CallDefinition attention_call(const AttentionSpec& spec, bool saving, bool backward) {
  CallDefinition call(backward ? "backward"
                      : saving ? "forward (saving)"
                               : "forward",
                      spec.type(), spec.alignment());
  AttentionPass pass{{},
                     spec.scores(),
                     declare_rows(call, spec, Rows::queries, "Q", spec.query(), "query"),
                     declare_rows(call, spec, Rows::keys, "K", spec.key(), "key"),
                     declare_rows(call, spec, Rows::keys, "V", spec.value(), "value"),
                     backward ? call.input("O", spec.output(), "output")
                              : call.result("O", spec.output(), "output")};
  std::optional<TensorRef> saved_random;
  if (saving) {
    Arena arena =
        declare_saved(call, backward ? Access::read : Access::write, attention_saved_bytes(spec));
    const AttentionMemory memory(arena, spec);
    pass.statistics = memory.statistics;
    pass.swamped = memory.swamped;
    pass.random = saved_random = memory.random;
  }
  const bool draws = !backward && spec.scores().dropout() > 0;
  if (draws) pass.random = declare_generator(call);
  if (backward) {
    pass.gradients = {
        declare_rows(call, spec, Rows::queries, "dO", spec.output_gradient(), "output_gradient"),
        call.result("dQ", AttentionSpec::gradient_of(spec.query())),
        call.result("dK", AttentionSpec::gradient_of(spec.key())),
        call.result("dV", AttentionSpec::gradient_of(spec.value()))};
  }
  declare_named_operands(call, spec.scores(), pass);

  if (pass.o.shape().empty()) {
    add_empty_route(call, pass.o);
    return call;
  }
  add_attention_routes(
      call, pass.scores, needs_head_padding(pass.k.shape()[3], pass.v.shape()[3]),
      [=](Route& route, AttentionWriter attend) {
        attend(route, pass);
        if (!draws) return;
        route.add(kernel_step("move the generator on",
                              advance_kernel(*pass.random, saved_random, pass.scores.draws())));
      });
  return call;
}

/// Forward; then, for training, forward with a `Saved`, and backward.
inline std::vector<CallDefinition> attention_calls(const AttentionSpec& spec) {
  if (!spec.trains()) return {attention_call(spec, false, false)};
  return {attention_call(spec, false, false), attention_call(spec, true, false),
          attention_call(spec, true, true)};
}

}  // namespace detail

/// A planned scaled dot-product attention. Its calls check their operands, throwing
/// `InvalidArgument` before any launch. `extras` has the bias, the mask and the lengths that the
/// builder had; backward needs the same ones as its forward.
template <class T>
class Attention : public detail::RandomOperation<T, AttentionSpec> {
 public:
  using Arguments = detail::WithGenerator<detail::AttentionArguments>;
  static constexpr auto calls_of = detail::attention_calls;

  Attention(const Context& gpu, const AttentionSpec& spec, const detail::Request& request,
            const Arguments& arguments)
      : detail::RandomOperation<T, AttentionSpec>(
            gpu, spec, request, arguments.generator_on(gpu, spec.scores().dropout() > 0)) {}

  /// Needs `training()`, as `Saved` and `backward` do.
  [[nodiscard]] std::size_t saved_bytes() const {
    this->require_training("saved_bytes");
    return detail::attention_saved_bytes(this->spec());
  }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> q, Input<T> k, Input<T> v,
                                     const Extras<T>& extras = {}) const {
    Tensor<T> o = this->new_output();
    forward(q, k, v, o, extras);
    return o;
  }

  void forward(Input<T> q, Input<T> k, Input<T> v, Output<T> o,
               const Extras<T>& extras = {}) const {
    this->run(0, this->with_generator({&q.get(), &k.get(), &v.get(), &o.get()}), extras);
  }

  void forward(Input<T> q, Input<T> k, Input<T> v, Output<T> o, Saved<Attention>& saved,
               const Extras<T>& extras = {}) const {
    this->run(
        1,
        this->with_generator({&q.get(), &k.get(), &v.get(), &o.get(), &saved.for_forward(*this)}),
        extras);
    saved.filled_ = true;
  }

  /// From forward's own arguments and the gradient of `o`. Each gradient is laid out as its tensor.
  void backward(Input<T> q, Input<T> k, Input<T> v, Input<T> o, const Saved<Attention>& saved,
                Input<T> d_o, Output<T> dq, Output<T> dk, Output<T> dv,
                const Extras<T>& extras = {}) const {
    this->run(2,
              {&q.get(), &k.get(), &v.get(), &o.get(), &saved.for_backward(*this), &d_o.get(),
               &dq.get(), &dk.get(), &dv.get()},
              extras);
  }
};

template <class T>
class AttentionBuilder : public detail::ScoreBuilder<AttentionBuilder<T>, Attention<T>> {
 public:
  using detail::ScoreBuilder<AttentionBuilder, Attention<T>>::ScoreBuilder;
};

/// Starts a scaled dot-product attention. It needs `query()`, `key()` and `value()`, each (B, H, S,
/// D).
template <class T>
[[nodiscard]] AttentionBuilder<T> attention() {
  return AttentionBuilder<T>();
}

/// With the element type chosen at run time, and checked at each call.
using AnyAttention = Attention<void>;

[[nodiscard]] inline auto attention(DataType type) { return AttentionBuilder<void>(type); }

}  // namespace safednn
