#pragma once

// Runs an attention or a layer on random data, and checks every result against the reference.

#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>
#include <vector>

#include "ops/against_reference.hpp"

namespace test {

/// A random bias, mask and lengths, on the device and for the reference.
template <class T>
struct NamedOperands {
  NamedOperands(const sd::Context& gpu, const sd::Scores& scores, std::size_t alignment,
                Random& random) {
    if (scores.bias()) {
      const Guarded bias(gpu, sd::data_type_of<T>, *scores.bias(), alignment, random);
      extras.add(sd::bias(bias.view()));
      host.bias = bias.initial();
    }
    if (scores.mask()) add_mask(gpu, scores, random);
    const auto lengths = [&](std::int64_t most) {
      sd::HostTensor<std::int32_t> values({scores.shape()[0]});
      for (auto& length : values.values())
        length = static_cast<std::int32_t>(
            random.one_in(6) ? random.pick<std::int64_t>({0, most + 9}) : random.between(1, most));
      return values;
    };
    if (scores.has_query_lengths())
      extras.add(sd::query_lengths(gpu.upload(*(host.query_lengths = lengths(scores.shape()[2])))));
    if (scores.has_key_lengths())
      extras.add(sd::key_lengths(gpu.upload(*(host.key_lengths = lengths(scores.shape()[3])))));
  }

  sd::Extras<T> extras;
  sd::reference::ScoreOperands host;

 private:
  /// Hides a quarter of the keys, and often the whole of its first row.
  void add_mask(const sd::Context& gpu, const sd::Scores& scores, Random& random) {
    const sd::Shape& shape = scores.mask()->shape();
    const bool boolean = scores.mask_type() == sd::DataType::uint8;
    sd::HostTensor<double> mask =
        boolean ? filled<double>(shape, 1) : random.values(shape, scores.mask_type());
    std::int64_t blind = shape.element_count() > shape[shape.rank() - 1] && !random.one_in(3)
                             ? shape[shape.rank() - 1]
                             : 0;
    for (double& value : mask.values()) {
      if (blind-- > 0 || random.one_in(4))
        value = boolean ? 0 : -std::numeric_limits<double>::infinity();
    }
    host.mask = mask;
    const auto upload = [&](auto zero) {
      return sd::mask(gpu.upload(mask.as<decltype(zero)>(), *scores.mask()));
    };
    extras.add(boolean ? upload(std::uint8_t()) : with_float_type(scores.mask_type(), upload));
  }
};

/// Which scores the next call's dropout keeps, found by attending to values that are rows of an
/// identity matrix. It works whichever route draws the numbers.
template <class T>
sd::HostTensor<std::uint8_t> kept_scores(const sd::Context& gpu, const sd::Attention<T>& attention,
                                         const sd::Extras<T>& extras) {
  const sd::AttentionSpec& spec = attention.spec();
  const sd::RandomState state = attention.generator().state();
  const auto keys = static_cast<std::size_t>(spec.value().shape()[2]);
  const auto size = static_cast<std::size_t>(spec.value().shape()[3]);
  sd::HostTensor<std::uint8_t> kept(spec.scores().shape());
  for (std::size_t first = 0; first < keys; first += size) {
    sd::HostTensor<double> v(spec.value().shape());
    for (std::size_t i = 0; i < v.values().size(); ++i)
      v.values()[i] = i / size % keys == first + i % size ? 1 : 0;
    const auto o = gpu.download(attention(gpu.zeros<T>(spec.query()), gpu.zeros<T>(spec.key()),
                                          gpu.upload(v.as<T>(), spec.value()), extras))
                       .template as<double>();
    for (std::size_t i = 0; i < o.values().size(); ++i) {
      if (o.values()[i] != 0) kept.values()[i / size * keys + first + i % size] = 1;
    }
    attention.generator().restore(state);
  }
  return kept;
}

inline bool is_fused(const sd::PlanReport& plan) { return plan.route.rfind("flash", 0) == 0; }

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Attention<T>& attention,
                             Random& random) {
  INFO(attention.explain());
  const sd::AttentionSpec& spec = attention.spec();
  const Operands make(gpu, attention, random);
  const Guarded q = make.input(spec.query());
  const Guarded k = make.input(spec.key());
  const Guarded v = make.input(spec.value());
  NamedOperands<T> named(gpu, spec.scores(), spec.alignment(), random);
  const auto forward = [&](const auto&... saved) {
    if (spec.scores().dropout() > 0) named.host.random = attention.generator().state();
    if (spec.scores().dropout() > 0 && is_fused(attention.explain().plans[0]))
      named.host.kept = kept_scores(gpu, attention, named.extras);
    Guarded o = make.output(spec.output());
    attention.forward(q.view(), k.view(), v.view(), o.view(), *saved..., named.extras);
    INFO("O");
    make.check(o, sd::reference::forward(spec, q.initial(), k.initial(), v.initial(), named.host));
    return o;
  };
  forward();
  if (!spec.trains()) return;

  sd::Saved saved(attention);
  const Guarded o = forward(&saved);
  const Guarded d_o = make.input(spec.output_gradient());
  const Guarded dq = make.output(spec.gradient_of(spec.query()));
  const Guarded dk = make.output(spec.gradient_of(spec.key()));
  const Guarded dv = make.output(spec.gradient_of(spec.value()));
  attention.backward(q.view(), k.view(), v.view(), o.view(), saved, d_o.view(), dq.view(),
                     dk.view(), dv.view(), named.extras);
  const auto expected = sd::reference::backward(spec, q.initial(), k.initial(), v.initial(),
                                                d_o.initial(), named.host);
  // A score's gradient is a difference of sums of the size of dO V', which are rounded on the way.
  const double scale =
      std::max({largest(expected.query), largest(expected.key), largest(expected.value)}) + 1;
  for (const auto& [name, actual, wanted] :
       {std::tuple{"dQ", &dq, &expected.query}, std::tuple{"dK", &dk, &expected.key},
        std::tuple{"dV", &dv, &expected.value}}) {
    const char* const gradient = name;
    INFO(gradient);
    make.check(*actual, *wanted, scale);
  }
}

/// Weights that keep each projection's values near the size of its input's.
template <class T>
sd::HostAttentionWeights<T> random_weights(const sd::MultiHeadAttentionSpec& spec, Random& random) {
  sd::HostAttentionWeights<T> weights =
      sd::init::kaiming(static_cast<std::uint64_t>(random.between(0, 999))).weights<T>(spec);
  for (const sd::Projection projection : sd::projections) {
    if (auto& bias = weights[projection].bias) bias = random.tensor<T>(bias->shape());
  }
  return weights;
}

/// Calls `use` with a layer's parameter for one, two or three tensors.
template <class Sequences, class Use>
void with_sequences(const std::vector<Guarded>& tensors, const Use& use) {
  if (tensors.size() == 1) return use(Sequences(tensors[0].view()));
  if (tensors.size() == 2) return use(Sequences(tensors[0].view(), tensors[1].view()));
  use(Sequences(tensors[0].view(), tensors[1].view(), tensors[2].view()));
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::MultiHeadAttention<T>& layer,
                             Random& random) {
  using Layer = sd::MultiHeadAttention<T>;
  INFO(layer.explain());
  const sd::MultiHeadAttentionSpec& spec = layer.spec();
  const Operands make(gpu, layer, random);
  const auto weights = layer.weights().download(gpu, spec).template as<double>();
  std::vector<Guarded> inputs;
  std::vector<Guarded> gradients;
  std::vector<sd::HostTensor<double>> host_inputs;
  for (std::size_t i = 0; i < spec.input_count(); ++i) {
    inputs.push_back(make.input(spec.input(sd::projections.at(i))));
    gradients.push_back(make.output(spec.gradient_of(spec.input(sd::projections.at(i)))));
    host_inputs.push_back(inputs[i].initial());
  }
  NamedOperands<T> named(gpu, spec.scores(), spec.alignment(), random);
  // Values are rounded after each projection and on both sides of the softmax.
  constexpr double roundings = 4;
  const auto forward = [&](const auto&... saved) {
    if (spec.has_dropout()) named.host.random = layer.generator().state();
    const Guarded y = make.output(spec.output());
    with_sequences<typename Layer::Inputs>(
        inputs, [&](const auto& x) { layer.forward(x, y.view(), *saved..., named.extras); });
    const auto expected = sd::reference::forward(spec, weights, host_inputs, named.host);
    INFO("y");
    make.check(y, expected, roundings * largest(expected));
  };
  forward();
  if (!spec.trains()) return;

  sd::Saved saved(layer);
  forward(&saved);
  const Guarded dy = make.input(spec.output_gradient());
  const sd::AttentionWeights<T> dw = layer.new_gradients();
  with_sequences<typename Layer::Inputs>(inputs, [&](const auto& x) {
    with_sequences<typename Layer::InputGradients>(gradients, [&](const auto& dx) {
      layer.backward(x, saved, dy.view(), dx, dw, named.extras);
    });
  });
  const auto expected =
      sd::reference::backward(spec, weights, host_inputs, dy.initial(), named.host);
  const auto actual = dw.download(gpu, spec);
  double scale =
      1;  // The key's bias has a gradient of 0, as a sum of terms as large as the others.
  for (const sd::Projection projection : sd::projections)
    scale = std::max(scale, largest(expected.weights[projection].weight));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    INFO("the gradient of input " << i);
    make.check(gradients[i], expected.inputs[i],
               roundings * std::max(1.0, largest(expected.inputs[i])));
  }
  const sd::Policy policy = layer.explain().policy;
  for (const sd::Projection projection : sd::projections) {
    INFO("the gradients of the " << projection << " projection");
    check_matches(actual[projection].weight, expected.weights[projection].weight, spec.type(),
                  policy, roundings * scale);
    if (actual[projection].bias)
      check_matches(*actual[projection].bias, *expected.weights[projection].bias, spec.type(),
                    policy, roundings * scale);
  }
}

template <class Builder>
sd::Report check_attention(const sd::Context& gpu, const Builder& builder) {
  Random random;
  const auto built = builder.build(gpu);
  check_against_reference(gpu, built, random);
  return built.explain();
}

}  // namespace test
