#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/ops/common/score_builder.hpp"
#include "safednn/ops/multi_head_attention/calls.hpp"
#include "safednn/ops/multi_head_attention/weights.hpp"

namespace safednn {
namespace detail {

/// A parameter for a layer's inputs or their gradients: `x`, `{query, memory}` or `{query, key,
/// value}`.
template <class T, bool written>
class Sequences {
  using One = Operand<T, written>;

 public:
  template <class Tensor, std::enable_if_t<std::is_convertible_v<Tensor, One>, int> = 0>
  Sequences(Tensor&& only,
            ViewHolder&& holder = {})  // NOLINT(bugprone-forwarding-reference-overload)
      : views_{&holder.view.emplace(One(std::forward<Tensor>(only)).get())}, count_(1) {}
  Sequences(One query, One key) noexcept : views_{&query.get(), &key.get()}, count_(2) {}
  Sequences(One query, One key, One value) noexcept
      : views_{&query.get(), &key.get(), &value.get()}, count_(3) {}

  /// Adds the `expected` ones. An input may also be repeated in the places where it is the default.
  void add_to(Positional& operands, std::size_t expected) const {
    bool fits = count_ >= expected;
    for (std::size_t i = expected; i < count_; ++i) {
      const AnyView& usual = *views_[expected - 1];
      fits = fits && !written && views_[i]->data() == usual.data() &&
             views_[i]->layout() == usual.layout();
    }
    require(fits, [&] {
      return message("multi_head_attention: the layer takes ", expected,
                     " input(s), but the call has ", count_,
                     written ? " gradient(s)" : " different one(s)",
                     ". Build with .key(layout) for cross attention, ",
                     "and with .value(layout) if that is another tensor again.");
    });
    for (std::size_t i = 0; i < expected; ++i) operands.add(*views_[i]);
  }

 private:
  std::array<const AnyView*, 3> views_;
  std::size_t count_;
};

template <class T>
struct MultiHeadBuild : WithGenerator<MultiHeadAttentionArguments> {
  std::variant<std::monostate, Initializer, AttentionWeights<T>,
               std::shared_ptr<const HostAttentionWeights<HostElement<T>>>>
      weights;
  bool loads_weights_later = false;

  /// `descriptor()` finds the lengths in the descriptors of each call, but a built layer cannot.
  void require_lengths_kept() const {
    const bool keys_are_padded = key ? key_is_padded : query_is_padded;
    const auto require_kept = [](bool padded, bool kept, const char* role) {
      require(!padded || kept, [&] {
        return message("the seq-data descriptor of the ", role,
                       " has lengths, which a built layer ", "takes at each call. Build with .",
                       role, "_lengths(), and pass sd::", role,
                       "_lengths(descriptor.device_lengths()); or give descriptor.layout(), to ",
                       "attend to the padding too.");
      });
    };
    require_kept(query_is_padded, query_lengths, "query");
    require_kept(keys_are_padded || value_is_padded, key_lengths, "key");
  }

  /// What `build()` checks of tensors that were given, beyond the spec.
  void check_given(const Context& gpu, const MultiHeadAttentionSpec& spec) const {
    const auto* const given = std::get_if<AttentionWeights<T>>(&weights);
    if (given != nullptr && !loads_weights_later) given->check_values(gpu, spec);
  }

  [[nodiscard]] AttentionWeights<T> weights_on(const Context& gpu,
                                               const MultiHeadAttentionSpec& spec) const {
    require_lengths_kept();
    AttentionWeights<T> tensors = place_weights(gpu, spec);
    if (!loads_weights_later) tensors.check_values(gpu, spec);
    return tensors;
  }

 private:
  [[nodiscard]] AttentionWeights<T> place_weights(const Context& gpu,
                                                  const MultiHeadAttentionSpec& spec) const {
    if (const auto* given = std::get_if<AttentionWeights<T>>(&weights)) return *given;
    if (const auto* initializer = std::get_if<Initializer>(&weights)) {
      return AttentionWeights<T>::upload(gpu, spec,
                                         initializer->template weights<HostElement<T>>(spec));
    }
    return AttentionWeights<T>::upload(gpu, spec, *std::get<3>(weights));
  }
};

}  // namespace detail

/// A planned attention layer, with its weights. Its calls check their operands, throwing
/// `InvalidArgument` before any launch. `extras` are as for `Attention`.
template <class T>
class MultiHeadAttention : public detail::RandomOperation<T, MultiHeadAttentionSpec> {
 public:
  using Arguments = detail::MultiHeadBuild<T>;
  using Inputs = detail::Sequences<T, false>;
  using InputGradients = detail::Sequences<T, true>;
  static constexpr auto calls_of = detail::multi_head_calls;

  MultiHeadAttention(const Context& gpu, const MultiHeadAttentionSpec& spec,
                     const detail::Request& request, const Arguments& arguments)
      : MultiHeadAttention(gpu, spec, request, arguments.weights_on(gpu, spec),
                           arguments.generator_on(gpu, spec.has_dropout())) {}

  [[nodiscard]] const AttentionWeights<T>& weights() const noexcept { return weights_; }

  /// Unwritten tensors for `backward` to fill, stored as `weights()` are. After
  /// `float_parameter_gradients()`, call `new_gradients<float>()`.
  template <class G = T>
  [[nodiscard]] AttentionWeights<G> new_gradients() const {
    const DataType type = this->spec().parameter_gradient_type();
    if constexpr (!std::is_void_v<G>) {
      detail::require(data_type_of<G> == type, [&] {
        return detail::message("multi_head_attention.new_gradients: the layer writes ", type,
                               " gradients, not ", data_type_of<G>, ". Call new_gradients<", type,
                               ">(); .float_parameter_gradients() decides the type.");
      });
    }
    return AttentionWeights<G>::allocate(this->allocator(), this->spec(), type);
  }

  /// Needs `training()`, as `Saved` and `backward` do.
  [[nodiscard]] std::size_t saved_bytes() const {
    this->require_training("saved_bytes");
    return detail::multi_head_saved_bytes(this->spec());
  }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(const Inputs& inputs, const Extras<T>& extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(inputs, y, extras);
    return y;
  }
  [[nodiscard]] Tensor<T> operator()(Input<T> query, Input<T> key, Input<T> value,
                                     const Extras<T>& extras = {}) const {
    return (*this)({query, key, value}, extras);
  }

  void forward(const Inputs& inputs, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(0, this->with_generator(start(inputs).add(y.get())), extras);
  }

  void forward(const Inputs& inputs, Output<T> y, Saved<MultiHeadAttention>& saved,
               const Extras<T>& extras = {}) const {
    this->run(1, this->with_generator(start(inputs).add(saved.for_forward(*this)).add(y.get())),
              extras);
    saved.filled_ = true;
  }

  /// Overwrites one gradient for each input, laid out as that input, and those of the weights.
  template <class G>
  void backward(const Inputs& inputs, const Saved<MultiHeadAttention>& saved, Input<T> dy,
                const InputGradients& input_gradients, const AttentionWeights<G>& weight_gradients,
                const Extras<T>& extras = {}) const {
    detail::require(!weight_gradients.weights().empty() &&
                        weight_gradients.weights().size() == weights_.weights().size() &&
                        weight_gradients.biases().size() == weights_.biases().size(),
                    [] {
                      return "multi_head_attention.backward: the gradients are not stored as the "
                             "weights are. Use new_gradients().";
                    });
    detail::require_gradient_type(this->name(), "backward", "a weight's gradient",
                                  weight_gradients.weights()[0],
                                  this->spec().parameter_gradient_type(), this->spec().type());
    detail::Positional operands = start(inputs).add(saved.for_backward(*this)).add(dy.get());
    add_weights(operands, weight_gradients);
    input_gradients.add_to(operands, this->spec().input_count());
    this->run(2, operands, extras);
  }

  /// The shapes of a `Dynamic` are one layer, with one set of weights, which is checked once.
  void share_state_with(Arguments& arguments) const {
    detail::RandomOperation<T, MultiHeadAttentionSpec>::share_state_with(arguments);
    if (!std::holds_alternative<AttentionWeights<T>>(arguments.weights))
      arguments.weights = weights_;
    arguments.loads_weights_later = true;
  }

 private:
  /// The weights are checked first, so that a mistake in them does not wait for planning.
  MultiHeadAttention(const Context& gpu, const MultiHeadAttentionSpec& spec,
                     const detail::Request& request, AttentionWeights<T> weights,
                     std::optional<Generator> generator)
      : detail::RandomOperation<T, MultiHeadAttentionSpec>(gpu, spec, request,
                                                           std::move(generator)),
        weights_(std::move(weights)) {}

  template <class G>
  static void add_weights(detail::Positional& operands, const AttentionWeights<G>& weights) {
    for (const AnyView& weight : weights.weights()) operands.add(weight);
    for (const AnyView& bias : weights.biases()) operands.add(bias);
  }

  [[nodiscard]] detail::Positional start(const Inputs& inputs) const {
    detail::Positional operands;
    add_weights(operands, weights_);
    inputs.add_to(operands, this->spec().input_count());
    return operands;
  }

  AttentionWeights<T> weights_;
};

/// `has_weights` is what lets `build()` compile.
template <class T, bool has_weights = false>
class MultiHeadAttentionBuilder
    : public detail::ScoreBuilder<MultiHeadAttentionBuilder<T, has_weights>,
                                  MultiHeadAttention<T>> {
  using Base = detail::ScoreBuilder<MultiHeadAttentionBuilder, MultiHeadAttention<T>>;
  using Arguments = detail::MultiHeadBuild<T>;
  using Weighted = MultiHeadAttentionBuilder<T, true>;

 public:
  using Base::Base;

  [[nodiscard]] MultiHeadAttentionBuilder heads(Integer count) const {
    return this->with(&Arguments::heads, +count);
  }

  /// Fewer than `heads()` for grouped-query attention; 1 for multi-query.
  [[nodiscard]] MultiHeadAttentionBuilder key_heads(Integer count) const {
    return this->with(&Arguments::key_heads, +count);
  }

  /// The query's width over `heads()` unless told.
  [[nodiscard]] MultiHeadAttentionBuilder head_size(Integer size) const {
    return this->with(&Arguments::head_size, +size);
  }
  [[nodiscard]] MultiHeadAttentionBuilder value_head_size(Integer size) const {
    return this->with(&Arguments::value_head_size, +size);
  }

  /// The query's width unless told.
  [[nodiscard]] MultiHeadAttentionBuilder output_size(Integer size) const {
    return this->with(&Arguments::output_size, +size);
  }

  /// Each projection has a bias. Weights that come with biases turn this on.
  [[nodiscard]] MultiHeadAttentionBuilder projection_bias(bool on = true) const {
    return this->with(&Arguments::projection_bias, on);
  }

  /// Adds the query to the output.
  [[nodiscard]] MultiHeadAttentionBuilder residual(bool on = true) const {
    return this->with(&Arguments::residual, on);
  }

  /// Dropout on the output, before the residual.
  [[nodiscard]] MultiHeadAttentionBuilder output_dropout(double probability) const {
    return this->with(&Arguments::output_dropout, probability);
  }

  /// In 16 bits, the gradients of the weights and the biases are float tensors.
  [[nodiscard]] MultiHeadAttentionBuilder float_parameter_gradients(bool on = true) const {
    return this->with(&Arguments::float_parameter_gradients, on);
  }

  /// Tensors on the device, which the layer keeps alive and does not copy.
  [[nodiscard]] Weighted weights(const AttentionWeights<T>& tensors) const {
    return with_weights(tensors, !tensors.is_packed(), !tensors.biases().empty(),
                        [=](const MultiHeadAttentionSpec& spec) { tensors.check_layouts(spec); });
  }

  /// Values that `build()` uploads.
  [[nodiscard]] Weighted weights(HostAttentionWeights<detail::HostElement<T>> values) const {
    const bool biased = values[Projection::query].bias.has_value();
    const auto shared = std::make_shared<const decltype(values)>(std::move(values));
    return with_weights(shared, false, biased, [=](const MultiHeadAttentionSpec& spec) {
      for (const Projection projection : projections)
        detail::check_projection(spec, projection, (*shared)[projection]);
    });
  }

  /// For a type that is chosen at run time, they may be of any, and are rounded to that.
  template <class U, class Own = T, std::enable_if_t<std::is_void_v<Own>, int> = 0>
  [[nodiscard]] Weighted weights(const HostAttentionWeights<U>& values) const {
    return weights(values.template as<double>());
  }

  /// Such as `sd::init::xavier(seed)`.
  [[nodiscard]] Weighted weights(const Initializer& initializer) const {
    return with_weights(initializer, false, false, nullptr);
  }

  /// The weights get their values after `build()`, which therefore does not look at them. A call
  /// still refuses one that the library knows to be unwritten.
  [[nodiscard]] MultiHeadAttentionBuilder load_weights_later(bool on = true) const {
    return this->with(&Arguments::loads_weights_later, on);
  }

  /// Also throws `InvalidArgument`, naming the projection, for a weight that is unwritten or not
  /// finite, and for a value projection that is all zero. It waits for the stream to see that.
  [[nodiscard]] MultiHeadAttention<T> build(
      const Context& gpu, SourceLocation where = SourceLocation::current()) const {
    static_assert(has_weights,
                  "safednn: a layer without weights would return zeros, so call .weights(tensors) "
                  "or .weights(sd::init::xavier(seed)) before build().");
    return Base::build(gpu, where);
  }

  [[nodiscard]] Report check(const Context& gpu,
                             SourceLocation where = SourceLocation::current()) const {
    return refusal_or(Base::check(gpu, where), where, [&](const MultiHeadAttentionSpec& spec) {
      this->arguments().check_given(gpu, spec);
    });
  }
  [[nodiscard]] Report check(const GpuProfile& profile,
                             SourceLocation where = SourceLocation::current()) const {
    return refusal_or(Base::check(profile, where), where, [](const MultiHeadAttentionSpec&) {});
  }

  /// For raw cuDNN calls. Throws `Unsupported` for what its multi-head API cannot express.
  [[nodiscard]] AttentionDescriptor<T> descriptor(
      const Context& gpu, SourceLocation where = SourceLocation::current()) const {
    return this->finish(where, [&](const MultiHeadAttentionSpec& spec) {
      std::optional<std::uint64_t> seed = spec.scores().seed();
      if (seed) seed = gpu.state()->next_seed(*seed);
      return AttentionDescriptor<T>(gpu.handle(), gpu, spec, this->chosen_policy(), seed);
    });
  }

 private:
  /// `report`, unless `build()` would refuse the lengths, or `check_more` throws.
  [[nodiscard]] Report refusal_or(
      Report report, SourceLocation where,
      detail::FunctionRef<void(const MultiHeadAttentionSpec&)> check_more) const {
    try {
      this->finish(where, [&](const MultiHeadAttentionSpec& spec) {
        this->arguments().require_lengths_kept();
        check_more(spec);
      });
    } catch (const Error& error) {
      report = {};
      report.error = error.what();
    }
    return report;
  }

  template <class Source>
  [[nodiscard]] Weighted with_weights(const Source& source, bool separate, bool biased,
                                      decltype(Arguments::check_weights) check_weights) const {
    Arguments arguments = this->arguments();
    arguments.check_weights = std::move(check_weights);
    arguments.weights = source;
    arguments.separate_weights = separate;
    arguments.projection_bias = arguments.projection_bias || biased;
    return Weighted(this->type(), std::move(arguments)).policy(this->chosen_policy());
  }
};

/// Starts an attention layer. It needs `heads()`, `query()`, which is (B, S, E), and `weights()`.
/// The key defaults to the query, and the value to the key.
template <class T>
[[nodiscard]] MultiHeadAttentionBuilder<T> multi_head_attention() {
  return MultiHeadAttentionBuilder<T>();
}

/// With the element type chosen at run time, and checked at each call.
using AnyMultiHeadAttention = MultiHeadAttention<void>;

[[nodiscard]] inline auto multi_head_attention(DataType type) {
  return MultiHeadAttentionBuilder<void>(type);
}

}  // namespace safednn
