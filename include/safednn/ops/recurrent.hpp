#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/weight_values.hpp"
#include "safednn/ops/recurrent/calls.hpp"
#include "safednn/ops/recurrent/weights_spec.hpp"

namespace safednn {
namespace detail {

struct RecurrentBuild : WithGenerator<RecurrentArguments> {
  std::function<AnyView(const Context&, const RecurrentSpec&)> weights;
  bool loads_weights_later = false;
};

inline RecurrentReserve ask_reserve(const Context& gpu, const RecurrentSpec& spec,
                                    const Policy& policy) {
  if (!spec.trains() || spec.input().shape().empty()) return {spec.type()};
  require_cudnn_recurrent(spec);
  const ThreadGuard guard(gpu.state()->user);
  const DeviceScope scope(gpu.device());
  RecurrentReserve reserve{
      working_type(spec, /*training=*/true, Platform::of_device(gpu.device()))};
  for (const LayerRange& layers : layer_ranges(spec)) {
    const RecurrentSetup setup(gpu.state()->handle.get(), spec, reserve.type, policy, layers,
                               /*training=*/true);
    reserve.bytes = std::max(reserve.bytes, setup.reserve_bytes());
  }
  return reserve;
}

}  // namespace detail

/// A planned RNN, LSTM or GRU, with its weights. `extras` has, as far as the builder asked for
/// them, `sd::lengths`, `sd::initial_hidden`, `sd::initial_cell`, `sd::final_hidden` and
/// `sd::final_cell`. Backward takes the first three, and the `..._gradient` of each of the four
/// states.
template <class T>
class Recurrent : public detail::RandomOperation<T, RecurrentSpec> {
 public:
  using Arguments = detail::RecurrentBuild;
  static std::vector<detail::CallDefinition> calls_of(const RecurrentSpec& spec) {
    return detail::recurrent_calls(spec, {spec.type()});
  }

  Recurrent(const Context& gpu, const RecurrentSpec& spec, const detail::Request& request,
            const Arguments& arguments)
      : Recurrent(gpu, spec, request, arguments, arguments.weights(gpu, spec),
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
    return detail::recurrent_saved_bytes(this->spec(), reserve_);
  }

  /// Allocates the result, and no other device memory.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    Tensor<T> y = this->new_output();
    forward(x, y, extras);
    return y;
  }

  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    launch(detail::recurrent_call::forward, this->with_generator({&weights_, &x.get(), &y.get()}),
           extras);
  }

  void forward(Input<T> x, Output<T> y, Saved<Recurrent>& saved,
               const Extras<T>& extras = {}) const {
    launch(detail::recurrent_call::saving,
           this->with_generator({&weights_, &x.get(), &y.get(), &saved.for_forward(*this)}),
           extras);
    saved.filled_ = true;
  }

  /// From forward's own `x` and `y`. It uses `saved` up: each backward call needs its own forward.
  /// `dx` and `d_weights` are each overwritten, or added to as `sd::accumulate(...)`.
  void backward(Input<T> x, Input<T> y, Saved<Recurrent>& saved, Input<T> dy, Gradient<T> dx,
                ParameterGradient<T> d_weights, const Extras<T>& extras = {}) const {
    detail::require_gradient_type(this->name(), "backward", "the weights' gradient",
                                  d_weights.get(), this->spec().parameter_gradient_type(),
                                  this->spec().type());
    launch(dx.variant_of(d_weights.is_marked() ? detail::recurrent_call::backward_adding_to_weights
                                               : detail::recurrent_call::backward),
           {&weights_, &x.get(), &y.get(), &saved.for_backward(*this), &dy.get(), &dx.get(),
            &d_weights.get()},
           extras);
    saved.filled_ = false;
  }

  /// The shapes of a `Dynamic` share one set of weights, which is checked once.
  void share_state_with(Arguments& arguments) const {
    detail::RandomOperation<T, RecurrentSpec>::share_state_with(arguments);
    arguments.weights = [shared = weights_](const Context& /*gpu*/, const RecurrentSpec& /*spec*/) {
      return shared;
    };
    arguments.loads_weights_later = true;
  }

 private:
  Recurrent(const Context& gpu, const RecurrentSpec& spec, const detail::Request& request,
            const Arguments& arguments, AnyView weights, const detail::RecurrentReserve& reserve)
      : detail::RandomOperation<T, RecurrentSpec>(
            gpu, spec,
            detail::changed(request, &detail::Request::calls,
                            detail::recurrent_calls(spec, reserve)),
            arguments.generator_on(gpu, spec.dropout() > 0)),
        weights_(std::move(weights)),
        reserve_(reserve) {
    if (!arguments.loads_weights_later) detail::check_weights(gpu, spec, weights_);
  }

  void launch(std::size_t call, const detail::Positional& operands, const Extras<T>& extras) const {
    detail::require(!this->spec().has_lengths() || !this->allocator().stream().is_capturing(), [&] {
      return detail::message(this->name(),
                             ": cuDNN reads the lengths on the host, so a graph could not follow "
                             "them. Call it outside the capture.");
    });
    extras.for_each([&](const Extra<T>& extra) { check_lengths(extra); });
    this->run(call, operands, extras);
  }

  /// Lengths of another type or shape are left to the operand check.
  void check_lengths(const Extra<T>& extra) const {
    const AnyView& lengths = extra.view();
    if (std::string_view(extra.name()) != "lengths" || lengths.device() != detail::no_device ||
        lengths.type() != DataType::int32 || !lengths.layout().is_packed())
      return;
    const std::int64_t steps = this->spec().input().shape()[1];
    for (std::int64_t i = 0; i < lengths.layout().element_count(); ++i) {
      const std::int32_t length = static_cast<const std::int32_t*>(lengths.data())[i];
      detail::require(length >= 0 && length <= steps, [&] {
        return detail::message(this->name(), ": lengths[", i, "] is ", length,
                               ", but the input has ", steps, " steps. Give lengths from 0 to ",
                               steps, '.');
      });
    }
  }

  AnyView weights_;
  detail::RecurrentReserve reserve_;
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

  /// There are two biases for each gate, unless told.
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
    return with_weights(
        [=](const Context& gpu, const RecurrentSpec& spec) {
          return upload(gpu, spec, initializer.weights<double>(spec));
        },
        nullptr);
  }

  /// Uploaded by `build()`, which throws if one was never set.
  template <class U>
  [[nodiscard]] Weighted weights(const HostRecurrentWeights<U>& host) const {
    const auto shared = std::make_shared<const HostRecurrentWeights<U>>(host);
    return with_weights(
        [=](const Context& gpu, const RecurrentSpec& spec) { return upload(gpu, spec, *shared); },
        [=](const RecurrentSpec& spec) { static_cast<void>(shared->values_for(spec)); });
  }

  /// A vector on the device, such as another network's `weights()`. It is not copied.
  [[nodiscard]] Weighted weights(const AnyView& vector) const {
    return with_weights(
        [=](const Context& /*gpu*/, const RecurrentSpec& /*spec*/) { return vector; },
        [=](const RecurrentSpec& spec) {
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
  template <class U>
  static AnyView upload(const Context& gpu, const RecurrentSpec& spec,
                        const HostRecurrentWeights<U>& host) {
    return gpu.upload_as(spec.type(), host.values_for(spec)).view();
  }

  [[nodiscard]] Weighted with_weights(decltype(Arguments::weights) source,
                                      decltype(Arguments::check_weights) check_weights) const {
    Arguments arguments = this->arguments();
    arguments.weights = std::move(source);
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

}  // namespace safednn
