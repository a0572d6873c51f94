#pragma once

// Runs a multi-head layer on random data, and checks every result against the reference.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/attention/checks.hpp"

namespace test {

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

/// The attention's output, as a layer's forward call left it in the memory of a `Saved`.
template <class T>
std::vector<double> attended_in(const sd::Context& gpu, const sd::MultiHeadAttentionSpec& spec,
                                const sd::DeviceBuffer<std::byte>& saved) {
  sd::detail::Arena arena(0, 0);
  const sd::detail::AttentionMemory before(arena, spec);
  const sd::detail::TensorRef attended = sd::detail::MultiHeadMemory(arena, spec).attended;
  const auto values = gpu.download_as<double>(
      sd::AnyView(saved.get() + attended.offset, sd::data_type_of<T>, attended.layout));
  return {values.values().begin(), values.values().end()};
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::MultiHeadAttention<T>& layer,
                             Random& random) {
  using Layer = sd::MultiHeadAttention<T>;
  const sd::Report report = layer.explain();
  INFO(report);
  const sd::MultiHeadAttentionSpec& spec = layer.spec();
  const Operands make(gpu, layer, random);
  const auto weights = layer.weights().download(gpu, spec).template as<double>();
  NamedOperands<T> named(gpu, spec.scores(), spec.alignment(), random);
  std::vector<Guarded> inputs;
  std::vector<Guarded> gradients;
  std::vector<sd::HostTensor<double>> host_inputs;
  for (std::size_t i = 0; i < spec.input_count(); ++i) {
    const Rows rows = sd::detail::rows_of_input(spec, i);
    inputs.push_back(named.input(make, spec.input(sd::projections.at(i)), rows));
    gradients.push_back(make.output(spec.gradient_of(spec.input(sd::projections.at(i)))));
    host_inputs.push_back(inputs[i].initial());
  }
  // Values are rounded after each projection and on both sides of the softmax. A result that is
  // zero, as the gradient of the key's bias is, comes from terms as large as `others`.
  const auto judged = [&](const sd::HostTensor<double>& actual,
                          const sd::HostTensor<double>& wanted, double others, double terms = 0) {
    const double size = largest(wanted) > 1e-10 * others ? largest(wanted) : others;
    Allowance allowance = Allowance::rounding(wanted, spec.type(), report.policy, 4 * size);
    allowance.doubtful =
        Allowance::rounding(wanted, spec.type(), report.policy, 4 * std::max(size, terms)).doubtful;
    allowance.takes_nan = spec.has_residual();  // It carries an unused row to the result.
    return judge(actual, wanted, allowance);
  };
  const auto forward = [&](const auto&... saved) {
    if (spec.has_dropout()) named.host.random = layer.generator().state();
    const Guarded y = make.output(spec.output());
    with_sequences<typename Layer::Inputs>(
        inputs, [&](const auto& x) { layer.forward(x, y.view(), *saved..., named.extras); });
    const auto expected = sd::reference::forward(spec, weights, host_inputs, named.host);
    INFO("y");
    check_judgement(judged(y.fetch(), expected, 0), subject_of(report));
  };
  forward();
  if (!spec.trains()) return;

  sd::DeviceBuffer<std::byte> memory(gpu, layer.saved_bytes());
  sd::Saved saved(layer, memory);
  forward(&saved);
  // A blind query's output is the bias, whose gradient therefore uses every row.
  const Guarded dy = spec.has_projection_bias()
                         ? make.input(spec.output_gradient())
                         : named.input(make, spec.output_gradient(), Rows::queries);
  const auto dw = layer.template new_gradients<void>();
  with_sequences<typename Layer::Inputs>(inputs, [&](const auto& x) {
    with_sequences<typename Layer::InputGradients>(gradients, [&](const auto& dx) {
      layer.backward(x, saved, dy.view(), dx, dw, named.extras);
    });
  });
  const auto expected =
      sd::reference::backward(spec, weights, host_inputs, dy.initial(), named.host);
  double most = 0;
  for (const sd::Projection projection : sd::projections)
    most = std::max(most, largest(expected.weights[projection].weight));

  // The stored output, which y has just vouched for, is an operand of the flash kernel's backward
  // pass. Where a gradient's terms cancel, it must be right for that operand, if not for the exact.
  const auto at_the_stored_output = [&] {
    return sd::detail::HostLayer(spec, weights, host_inputs, named.host)
        .template backward<double>(sd::detail::exact_values("dy", dy.initial(), spec.output()),
                                   attended_in<T>(gpu, spec, memory));
  };
  const auto check = [&](const sd::HostTensor<double>& actual, const auto& part, double terms = 0) {
    const Judgement exact = judged(actual, part(expected), most, terms);
    const bool is_rounding =
        !exact.ok() &&
        (is_fused(report.plans.back()) || report.plans.back().route == "large tiles") &&
        judged(actual, part(at_the_stored_output()), most, terms).ok();
    check_judgement(is_rounding ? Judgement() : exact, subject_of(report));
  };
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    INFO("the gradient of input " << i);
    check(gradients[i].fetch(), [&](const auto& all) { return all.inputs[i]; });
  }
  const auto actual = dw.download(gpu, spec);
  for (const sd::Projection projection : sd::projections) {
    INFO("the gradients of the " << projection << " projection");
    check(actual[projection].weight,
          [&](const auto& all) { return all.weights[projection].weight; });
    INFO("its bias");
    // With few keys, all its elements share one sum over the rows, which may happen to cancel.
    if (actual[projection].bias) {
      check(
          *actual[projection].bias, [&](const auto& all) { return *all.weights[projection].bias; },
          largest(expected.weights[projection].weight));
    }
  }
}

}  // namespace test
