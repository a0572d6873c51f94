#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/common/weight_values.hpp"
#include "safednn/ops/recurrent/weights_spec.hpp"

namespace safednn {
namespace detail {

struct RecurrentBuild : WithGenerator<RecurrentArguments> {
  // The weights are on the device already, or else on the host.
  std::optional<AnyView> given_weights;
  std::function<HostTensor<double>(const RecurrentSpec&)> host_weights;
  bool loads_weights_later = false;

  [[nodiscard]] AnyView place_weights(const Context& gpu, const RecurrentSpec& spec) const {
    return given_weights ? *given_weights : gpu.upload_as(spec.type(), host_weights(spec)).view();
  }

  /// Looks at the values of each tensor in `weights`, unless they are loaded later.
  void check_values(const Context& gpu, const RecurrentSpec& spec, const AnyView& weights) const;
};

RecurrentReserve ask_reserve(const Context& gpu, const RecurrentSpec& spec, const Policy& policy);

void describe_calls(const RecurrentSpec& spec, const RecurrentReserve& reserve, CallList& calls);
void describe_calls(const RecurrentSpec& spec, CallList& calls);

void bind_operands(RecurrentBuild& arguments, const GivenOperands& given);

HostResults on_host(const RecurrentSpec& spec, const HostOperands& given);

std::vector<AnyView> weights_on(const RecurrentBuild& arguments, const RecurrentSpec& spec,
                                const Context& gpu);

HostResults weights_on_host(const RecurrentBuild& arguments, const RecurrentSpec& spec);

}  // namespace detail

/// A planned RNN, LSTM or GRU, with its weights. `extras` has, as far as the builder asked for
/// them, `sd::lengths`, `sd::initial_hidden`, `sd::initial_cell`, `sd::final_hidden` and
/// `sd::final_cell`. Backward takes the first three, and the `..._gradient` of each of the four
/// states.
template <class T>
class Recurrent : public detail::RandomOperation<T, RecurrentSpec> {
 public:
  using Arguments = detail::RecurrentBuild;
  Recurrent(const Context& gpu, const RecurrentSpec& spec, const detail::BuildRequest& request,
            const Arguments& arguments)
      : Recurrent(gpu, spec, request, arguments, arguments.place_weights(gpu, spec),
                  detail::ask_reserve(gpu, spec, request.policy)) {}

  /// One vector, which every call reads: an optimiser's updates take effect.
  [[nodiscard]] const AnyView& weights() const { return this->require_alive(), weights_; }

  /// One of PyTorch's tensors, such as "weight_ih_l0", in `all`: the weights or their gradient.
  [[nodiscard]] AnyView part_of(const AnyView& all, std::string_view name) const {
    const WeightPlace& place = this->spec().weight_place(name);
    return all.as(place.shape, place.offset);
  }

  /// Needs `training()`, as `Saved` and `backward` do.
  [[nodiscard]] std::size_t saved_bytes() const {
    this->require_training("saved_bytes");
    return this->bytes_to_save();
  }

  /// Allocates the result, and no other device memory.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, y, extras); });
  }

  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {weights_, x, y, this->held_generator()}, extras);
  }

  void forward(Input<T> x, Output<T> y, Saved<Recurrent>& saved,
               const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward_saving, {weights_, x, y, saved, this->held_generator()},
              extras);
  }

  /// From forward's own `x` and `y`. It uses `saved` up: each backward call needs its own forward.
  /// `dx` and `d_weights` are each overwritten, or added to as `sd::accumulate(...)`.
  void backward(Input<T> x, Input<T> y, Saved<Recurrent>& saved, Input<T> dy, Gradient<T> dx,
                ParameterGradient<T> d_weights, const Extras<T>& extras = {}) const {
    detail::require_gradient_type(this->name(), "backward", "the weights' gradient",
                                  d_weights.get(), this->spec().parameter_gradient_type(),
                                  this->spec().type());
    this->run(detail::Call::backward, {weights_, x, y, saved, dy, dx, d_weights}, extras);
  }

  /// The shapes of a `Dynamic` share one set of weights, which is checked once.
  void share_state_with(Arguments& arguments) const {
    detail::RandomOperation<T, RecurrentSpec>::share_state_with(arguments);
    arguments.given_weights = weights_;
    arguments.loads_weights_later = true;
  }

 private:
  Recurrent(const Context& gpu, const RecurrentSpec& spec, const detail::BuildRequest& request,
            const Arguments& arguments, AnyView weights, const detail::RecurrentReserve& reserve)
      : detail::RandomOperation<T, RecurrentSpec>(
            gpu, spec,
            {request.operation, request.spec,
             [&](detail::CallList& calls) { describe_calls(spec, reserve, calls); }, request.policy,
             request.hints},
            arguments.generator_on(gpu, spec.dropout() > 0)),
        weights_(std::move(weights)) {
    arguments.check_values(gpu, spec, weights_);
  }

  AnyView weights_;
};

template <class T, bool has_weights = false>
class RecurrentBuilder : public detail::RandomBuilder<
                             RecurrentBuilder<T, has_weights>, Recurrent<T>,
                             detail::UnaryBuilder<RecurrentBuilder<T, has_weights>, Recurrent<T>>> {
  using Base = detail::RandomBuilder<RecurrentBuilder, Recurrent<T>,
                                     detail::UnaryBuilder<RecurrentBuilder, Recurrent<T>>>;
  using Weighted = RecurrentBuilder<T, true>;

 public:
  using Arguments = detail::RecurrentBuild;
  using Base::Base;

  [[nodiscard]] RecurrentBuilder hidden_size(Integer size) const {
    return this->with(&Arguments::hidden_size, size);
  }
  [[nodiscard]] RecurrentBuilder layers(Integer count) const {
    return this->with(&Arguments::layers, count);
  }
  [[nodiscard]] RecurrentBuilder bidirectional(bool on = true) const {
    return this->with(&Arguments::bidirectional, on);
  }

  /// An LSTM's output and hidden state are projected to this smaller size.
  [[nodiscard]] RecurrentBuilder projection(Integer size) const {
    return this->with(&Arguments::projection, size);
  }

  /// There are two biases for each gate, by default.
  [[nodiscard]] RecurrentBuilder bias(bool on) const { return this->with(&Arguments::bias, on); }

  /// Between the layers. It needs `seed()` or `generator()`.
  [[nodiscard]] RecurrentBuilder dropout(double probability) const {
    return this->with(&Arguments::dropout, probability);
  }

  /// Each call takes `sd::lengths(vector)`: one `int32_t` per sequence, on the host.
  [[nodiscard]] RecurrentBuilder lengths(bool on = true) const {
    return this->with(&Arguments::lengths, on);
  }

  /// Each call takes the states to start from, which are otherwise zero.
  [[nodiscard]] RecurrentBuilder initial_state(bool on = true) const {
    return this->with(&Arguments::initial_state, on);
  }

  /// Each call writes the states after each sequence's last step.
  [[nodiscard]] RecurrentBuilder final_state(bool on = true) const {
    return this->with(&Arguments::final_state, on);
  }

  /// In 16 bits, the weights' gradient is a float tensor, which keeps what `sd::accumulate` adds.
  [[nodiscard]] RecurrentBuilder float_parameter_gradients(bool on = true) const {
    return this->with(&Arguments::float_parameter_gradients, on);
  }

  /// With zero biases.
  [[nodiscard]] Weighted weights(const Initializer& initializer) const {
    const auto drawn = [=](const RecurrentSpec& spec) {
      return HostTensor(initializer.weights<double>(spec).values_for(spec));
    };
    return with_weights(std::nullopt, drawn, nullptr);
  }

  /// Uploaded by `build()`, which throws if one was never set.
  template <class U>
  [[nodiscard]] Weighted weights(const HostRecurrentWeights<U>& host) const {
    const auto shared = std::make_shared<const HostRecurrentWeights<U>>(host);
    return with_weights(
        std::nullopt,
        [=](const RecurrentSpec& spec) { return shared->values_for(spec).template as<double>(); },
        [=](const RecurrentSpec& spec) { static_cast<void>(shared->values_for(spec)); });
  }

  /// A vector on the device, such as another network's `weights()`. It is not copied.
  [[nodiscard]] Weighted weights(const AnyView& vector) const {
    return with_weights(vector, nullptr, [=](const RecurrentSpec& spec) {
      detail::check_weight_layout("the weight vector", vector, spec.type(), spec.weights());
    });
  }

  /// The weights get their values after `build()`, which therefore does not look at them. A call
  /// still refuses them while the library knows them to be unwritten.
  [[nodiscard]] RecurrentBuilder load_weights_later(bool on = true) const {
    return this->with(&Arguments::loads_weights_later, on);
  }

  /// Also throws `InvalidArgument`, naming the tensor, for a weight that is unwritten or not
  /// finite, and for a `weight_ih` that is all zero. It waits for the stream to see that.
  [[nodiscard]] Recurrent<T> build(const Context& gpu,
                                   SourceLocation where = SourceLocation::current()) const {
    static_assert(has_weights,
                  "safednn: a network without weights would return zeros. Call "
                  ".weights(sd::init::xavier(seed)), or give your own.");
    return Base::build(gpu, where);
  }

 private:
  [[nodiscard]] Weighted with_weights(std::optional<AnyView> given,
                                      decltype(Arguments::host_weights) on_host,
                                      decltype(Arguments::check_weights) check_weights) const {
    Arguments arguments = this->arguments();
    arguments.given_weights = std::move(given);
    arguments.host_weights = std::move(on_host);
    arguments.check_weights = std::move(check_weights);
    return Weighted(this->type(), std::move(arguments)).policy(this->chosen_policy());
  }
};

/// Starts a plain RNN, with tanh or relu. It needs `input()`, `hidden_size()` and `weights()`.
template <class T = void>
[[nodiscard]] RecurrentBuilder<T> rnn(DataType type, Cell cell = Cell::tanh) {
  return detail::builder_with<RecurrentBuilder<T>>(type, &detail::RecurrentArguments::cell, cell);
}
template <class T>
[[nodiscard]] RecurrentBuilder<T> rnn(Cell cell = Cell::tanh) {
  return rnn<T>(data_type_of<T>, cell);
}

template <class T = void>
[[nodiscard]] RecurrentBuilder<T> lstm(DataType type = data_type_of<T>) {
  return rnn<T>(type, Cell::lstm);
}

template <class T = void>
[[nodiscard]] RecurrentBuilder<T> gru(DataType type = data_type_of<T>) {
  return rnn<T>(type, Cell::gru);
}

/// For a recurrent network, whose lengths are on the host. They are copied.
[[nodiscard]] Extra<void> lengths(std::vector<std::int32_t> on_host);

/// The states of a recurrent network, and their gradients. Only an LSTM has those of a cell.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> initial_hidden(const Tensor& tensor) {
  return {"initial_hidden", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> initial_cell(const Tensor& tensor) {
  return {"initial_cell", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> final_hidden(Tensor&& tensor) {
  return {"final_hidden", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> final_cell(Tensor&& tensor) {
  return {"final_cell", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> initial_hidden_gradient(Tensor&& tensor) {
  return {"initial_hidden_gradient", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> initial_cell_gradient(Tensor&& tensor) {
  return {"initial_cell_gradient", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> final_hidden_gradient(const Tensor& tensor) {
  return {"final_hidden_gradient", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> final_cell_gradient(const Tensor& tensor) {
  return {"final_cell_gradient", tensor};
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/recurrent/calls-inl.hpp"
#endif
