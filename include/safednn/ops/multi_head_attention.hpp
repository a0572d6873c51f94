#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/ops/common/score_builder.hpp"
#include "safednn/ops/multi_head_attention/weights.hpp"

namespace safednn {
namespace detail {

/// A parameter for a layer's inputs or their gradients: `x`, `{query, memory}` or `{query, key,
/// value}`.
template <class T, bool written>
class Sequences {
  using Plain = Operand<T, written>;
  using One = std::conditional_t<written, Gradient<T>, Plain>;

 public:
  template <class Tensor, std::enable_if_t<std::is_convertible_v<Tensor, Plain>, int> = 0>
  Sequences(Tensor&& only,
            ViewHolder&& holder = {})  // NOLINT(bugprone-forwarding-reference-overload)
      : views_{One(holder.view.emplace(Plain(std::forward<Tensor>(only)).get())), One(*holder.view),
               One(*holder.view)},
        count_(1) {}
  template <class U>
  Sequences(const Marked<U, Accumulate>& only) noexcept : views_{only, only, only}, count_(1) {}
  Sequences(One query, One key) noexcept : views_{query, key, key}, count_(2) {}
  Sequences(One query, One key, One value) noexcept : views_{query, key, value}, count_(3) {}

  /// The `expected` ones. An input may also be repeated in the places where it is the default.
  [[nodiscard]] Operands first(std::size_t expected) const {
    bool fits = count_ >= expected;
    for (std::size_t i = expected; i < count_; ++i) {
      const AnyView& usual = views_[expected - 1].get();
      fits = fits && !written && views_[i].get().data() == usual.data() &&
             views_[i].get().layout() == usual.layout();
    }
    require(fits, [&] {
      return message("multi_head_attention: the layer takes ", expected,
                     " input(s), but the call has ", count_,
                     written ? " gradient(s)" : " different one(s)",
                     ". Build with .key(layout) for cross attention, ",
                     "and with .value(layout) if that is another tensor again.");
    });
    return Operands::of<One>(views_.data(), expected);
  }

 private:
  std::array<One, 3> views_;
  std::size_t count_;
};

/// A parameter for the gradients of a layer's weights, or `sd::accumulate` of those. It borrows
/// them.
struct WeightGradients {
  template <class G>
  WeightGradients(const AttentionWeights<G>& all, bool is_marked = false)
      : weights(all.weights()), biases(all.biases()), adds(is_marked) {}

  const std::vector<AnyView>&weights, &biases;
  bool adds;
};

struct MultiHeadBuild : WithGenerator<MultiHeadAttentionArguments> {
  // The weights are on the device already, or else on the host.
  std::optional<AttentionWeights<void>> given_weights;
  std::function<HostAttentionWeights<double>(const MultiHeadAttentionSpec&)> host_weights;
  bool loads_weights_later = false;

  /// `descriptor()` finds the lengths in the descriptors of each call, but a built layer cannot.
  void require_lengths_kept() const;

  /// What `build()` checks of tensors that were given, beyond the spec.
  void check_given(const Context& gpu, const MultiHeadAttentionSpec& spec) const {
    if (given_weights && !loads_weights_later) given_weights->check_values(gpu, spec);
  }

  [[nodiscard]] AttentionWeights<void> place_weights(const Context& gpu,
                                                     const MultiHeadAttentionSpec& spec) const;
};

void describe_calls(const MultiHeadAttentionSpec& spec, CallList& calls);

void bind_operands(MultiHeadBuild& arguments, const GivenOperands& given);

HostResults on_host(const MultiHeadAttentionSpec& spec, const HostOperands& given);

std::vector<AnyView> weights_on(const MultiHeadBuild& arguments, const MultiHeadAttentionSpec& spec,
                                const Context& gpu);

HostResults weights_on_host(const MultiHeadBuild& arguments, const MultiHeadAttentionSpec& spec);

}  // namespace detail

/// A planned attention layer, with its weights. Its calls check their operands, throwing
/// `InvalidArgument` before any launch. `extras` are as for `Attention`.
template <class T>
class MultiHeadAttention : public detail::RandomOperation<T, MultiHeadAttentionSpec> {
 public:
  using Arguments = detail::MultiHeadBuild;
  using Inputs = detail::Sequences<T, false>;
  using InputGradients = detail::Sequences<T, true>;

  MultiHeadAttention(const Context& gpu, const MultiHeadAttentionSpec& spec,
                     const detail::BuildRequest& request, const Arguments& arguments)
      : MultiHeadAttention(gpu, spec, request,
                           arguments.place_weights(gpu, spec).template retyped<T>(),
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
    return this->bytes_to_save();
  }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(const Inputs& inputs, const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(inputs, y, extras); });
  }
  [[nodiscard]] Tensor<T> operator()(Input<T> query, Input<T> key, Input<T> value,
                                     const Extras<T>& extras = {}) const {
    return (*this)({query, key, value}, extras);
  }

  void forward(const Inputs& inputs, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward,
              {weights_.weights(), weights_.biases(), used(inputs), y, this->held_generator()},
              extras);
  }

  void forward(const Inputs& inputs, Output<T> y, Saved<MultiHeadAttention>& saved,
               const Extras<T>& extras = {}) const {
    this->run(
        detail::Call::forward_saving,
        {weights_.weights(), weights_.biases(), used(inputs), saved, y, this->held_generator()},
        extras);
  }

  /// Writes one gradient for each input, laid out as that input, and those of the weights. Either
  /// kind may be marked with `sd::accumulate`.
  void backward(const Inputs& inputs, const Saved<MultiHeadAttention>& saved, Input<T> dy,
                const InputGradients& input_gradients,
                const detail::WeightGradients& weight_gradients,
                const Extras<T>& extras = {}) const {
    detail::require(!weight_gradients.weights.empty() &&
                        weight_gradients.weights.size() == weights_.weights().size() &&
                        weight_gradients.biases.size() == weights_.biases().size(),
                    [] {
                      return "multi_head_attention.backward: the gradients are not stored as the "
                             "weights are. Use new_gradients().";
                    });
    detail::require_gradient_type(this->name(), "backward", "a weight's gradient",
                                  weight_gradients.weights[0],
                                  this->spec().parameter_gradient_type(), this->spec().type());
    this->run(detail::Call::backward,
              {weights_.weights(), weights_.biases(), used(inputs), saved, dy,
               detail::Operands(weight_gradients.weights).as_gradients(weight_gradients.adds),
               weight_gradients.biases, input_gradients.first(this->spec().input_count())},
              extras);
  }

  /// The shapes of a `Dynamic` are one layer, with one set of weights, which is checked once.
  void share_state_with(Arguments& arguments) const {
    detail::RandomOperation<T, MultiHeadAttentionSpec>::share_state_with(arguments);
    if (!arguments.given_weights) arguments.given_weights = weights_.template retyped<void>();
    arguments.loads_weights_later = true;
  }

 private:
  /// The weights are checked first, so that a mistake in them does not wait for planning.
  MultiHeadAttention(const Context& gpu, const MultiHeadAttentionSpec& spec,
                     const detail::BuildRequest& request, AttentionWeights<T> weights,
                     std::optional<Generator> generator)
      : detail::RandomOperation<T, MultiHeadAttentionSpec>(gpu, spec, request,
                                                           std::move(generator)),
        weights_(std::move(weights)) {}

  [[nodiscard]] detail::Operands used(const Inputs& inputs) const {
    return inputs.first(this->spec().input_count());
  }

  AttentionWeights<T> weights_;
};

/// `has_weights` is what lets `build()` compile.
template <class T, bool has_weights = false>
class MultiHeadAttentionBuilder
    : public detail::ScoreBuilder<MultiHeadAttentionBuilder<T, has_weights>,
                                  MultiHeadAttention<T>> {
  using Base = detail::ScoreBuilder<MultiHeadAttentionBuilder, MultiHeadAttention<T>>;
  using Arguments = detail::MultiHeadBuild;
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

  /// The query's width over `heads()` by default.
  [[nodiscard]] MultiHeadAttentionBuilder head_size(Integer size) const {
    return this->with(&Arguments::head_size, +size);
  }
  [[nodiscard]] MultiHeadAttentionBuilder value_head_size(Integer size) const {
    return this->with(&Arguments::value_head_size, +size);
  }

  /// The query's width by default.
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
    return with_weights(tensors.template retyped<void>(), nullptr, !tensors.biases().empty(),
                        [=](const MultiHeadAttentionSpec& spec) { tensors.check_layouts(spec); });
  }

  /// Values that `build()` uploads.
  [[nodiscard]] Weighted weights(HostAttentionWeights<detail::HostElement<T>> values) const {
    const bool biased = values[Projection::query].bias.has_value();
    const auto shared = std::make_shared<const decltype(values)>(std::move(values));
    const auto widened = [=](const MultiHeadAttentionSpec& /*spec*/) {
      return shared->template as<double>();
    };
    return with_weights(std::nullopt, widened, biased, [=](const MultiHeadAttentionSpec& spec) {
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
    const auto drawn = [=](const MultiHeadAttentionSpec& spec) {
      return initializer.weights<double>(spec);
    };
    return with_weights(std::nullopt, drawn, false, nullptr);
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

  /// For cuDNN's own calls. Here the inputs may also be (B, beam, S, E). Throws `Unsupported` for
  /// what its multi-head API cannot express.
  [[nodiscard]] AttentionDescriptor<T> descriptor(
      const Context& gpu, SourceLocation where = SourceLocation::current()) const {
    return detail::with_error_location(Arguments::name(), where, [&] {
      Arguments arguments = this->arguments();
      const std::optional<detail::Beams> beams = detail::take_beams(arguments);
      const MultiHeadAttentionSpec spec(this->type(), arguments);
      std::optional<std::uint64_t> seed = spec.scores().seed();
      if (seed) seed = detail::next_seed(gpu, *seed);
      return AttentionDescriptor<T>(gpu.handle(), gpu, spec, this->chosen_policy(), seed, beams);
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

  [[nodiscard]] Weighted with_weights(decltype(Arguments::given_weights) given,
                                      decltype(Arguments::host_weights) on_host, bool biased,
                                      decltype(Arguments::check_weights) check_weights) const {
    Arguments arguments = this->arguments();
    arguments.check_weights = std::move(check_weights);
    arguments.separate_weights = given && !given->is_packed();
    arguments.given_weights = std::move(given);
    arguments.host_weights = std::move(on_host);
    arguments.projection_bias = arguments.projection_bias || biased;
    return Weighted(this->type(), std::move(arguments)).policy(this->chosen_policy());
  }
};

/// Starts an attention layer. It needs `heads()`, `query()`, which is (B, S, E), and `weights()`.
/// The key defaults to the query, and the value to the key.
template <class T = void>
[[nodiscard]] MultiHeadAttentionBuilder<T> multi_head_attention(DataType type = data_type_of<T>) {
  return MultiHeadAttentionBuilder<T>(type);
}

/// With the element type chosen at run time, and checked at each call.
using AnyMultiHeadAttention = MultiHeadAttention<void>;

/// For the gradients of a layer that was built with `.accumulated_gradients()`.
template <class G>
[[nodiscard]] detail::WeightGradients accumulate(const AttentionWeights<G>& gradients) {
  return {gradients, /*is_marked=*/true};
}
template <class G>
[[nodiscard]] detail::WeightGradients accumulate(AttentionWeights<G>& gradients) {
  return accumulate(std::as_const(gradients));
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/multi_head_attention/calls-inl.hpp"
#endif
