#include "safednn/ops/multi_head_attention/reference.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/attention/score_cases.hpp"
#include "safednn/ops/dropout.hpp"
#include "safednn/ops/multi_head_attention.hpp"
#include "support/catch.hpp"

namespace reference_cases::multi_head_attention_test {

using sd::Projection;
using sd::reference::backward;
using sd::reference::forward;
using Weights = sd::HostAttentionWeights<double>;
using Tensors = decltype(Case::tensors);

auto builder_of(const Case& problem) {
  auto builder = with_score_settings(sd::multi_head_attention<double>(), problem)
                     .query(problem["x0"].shape())
                     .heads(problem.integers("heads")[0])
                     .projection_bias(problem.has("projection_bias"))
                     .residual(problem.has("residual"));
  if (problem.tensors.count("x1") > 0) builder = builder.key(problem["x1"].shape());
  if (problem.tensors.count("x2") > 0) builder = builder.value(problem["x2"].shape());
  return builder;
}

std::vector<Values> inputs_of(const Case& problem) {
  std::vector<Values> inputs;
  for (const char* name : {"x0", "x1", "x2"}) {
    if (problem.tensors.count(name) > 0) inputs.push_back(problem[name]);
  }
  return inputs;
}

Weights weights_of(const Case& problem) {
  Weights weights;
  for (std::size_t i = 0; i < sd::projections.size(); ++i) {
    sd::HostLinear<double>& part = weights[sd::projections.at(i)];
    part.weight = problem["w" + std::to_string(i)];
    if (problem.has("projection_bias")) part.bias = problem["b" + std::to_string(i)];
  }
  return weights;
}

Values output_of(const sd::MultiHeadAttentionSpec& spec, const Case& problem) {
  return forward(spec, weights_of(problem), inputs_of(problem), score_operands(problem));
}

/// Each under the name of the tensor that it is the gradient of.
Tensors gradients_of(const sd::MultiHeadAttentionSpec& spec, const Case& problem) {
  const auto gradients = backward(spec, weights_of(problem), inputs_of(problem), problem["dy"],
                                  score_operands(problem));
  Tensors named;
  for (std::size_t i = 0; i < sd::projections.size(); ++i) {
    const std::string number = std::to_string(i);
    const sd::HostLinear<double>& part = gradients.weights[sd::projections.at(i)];
    if (i < spec.input_count()) named.emplace("x" + number, gradients.inputs.at(i));
    named.emplace("w" + number, part.weight);
    if (spec.has_projection_bias()) named.emplace("b" + number, part.bias.value());
  }
  return named;
}

void check_finite_differences(const sd::MultiHeadAttentionSpec& spec, const Case& problem) {
  for (const auto& gradient : gradients_of(spec, problem)) {
    const std::string& name = gradient.first;
    Case changed = problem;
    const auto of_tensor = [&](const Values& moved) {
      changed.tensors.at(name) = moved;
      return output_of(spec, changed);
    };
    check_close(name.c_str(), gradient.second,
                numeric_gradient(of_tensor, problem[name], problem["dy"]));
  }
}

TEST_CASE("the reference layer and its gradients equal PyTorch's", "[reference]") {
  for (const Case& problem : load_cases("multi_head_attention")) {
    INFO(problem.name);
    const auto spec = builder_of(problem).spec();
    check_close("y", output_of(spec, problem), problem["y"]);
    for (const auto& [name, gradient] : gradients_of(spec, problem))
      check_close(name.c_str(), gradient, problem["d" + name]);
  }
}

TEST_CASE("the reference layer's gradients equal finite differences", "[reference]") {
  const double dropout = GENERATE(0.0, 0.25);
  for (const Case& problem : load_cases("multi_head_attention")) {
    INFO(problem.name << ", both dropouts " << dropout);
    check_finite_differences(
        builder_of(problem).dropout(dropout).output_dropout(dropout).seed(3).spec(), problem);
  }
}

TEST_CASE("a layer with grouped heads and sizes of its own has the right gradients",
          "[reference]") {
  const auto spec = sd::multi_head_attention<double>()
                        .query({2, 3, 5})
                        .heads(4)
                        .key_heads(2)
                        .head_size(3)
                        .value_head_size(2)
                        .spec();
  Case problem;
  const Weights weights = sd::init::kaiming(1).weights<double>(spec);
  for (std::size_t i = 0; i < sd::projections.size(); ++i)
    problem.tensors.emplace("w" + std::to_string(i), weights[sd::projections.at(i)].weight);
  Values x(spec.query().shape());
  int next = 0;
  for (double& value : x.values()) value = next++ * 7 % 11 / 8.0 - 0.5;
  problem.tensors.emplace("x0", x);
  problem.tensors.emplace("dy", x);
  check_finite_differences(spec, problem);
}

TEST_CASE("output dropout draws after the attention's, and spares the residual", "[reference]") {
  const Case problem = load_cases("multi_head_attention").front();
  const auto inner = builder_of(problem).dropout(0.25).seed(3);
  const Values plain = output_of(inner.spec(), problem);
  const auto dropout = sd::dropout<double>().input(plain.shape()).probability(0.5).seed(3).spec();
  const auto scores = static_cast<std::uint64_t>(inner.spec().scores().shape().element_count());
  Values expected = forward(dropout, plain, sd::RandomState{3, scores});
  for (std::size_t i = 0; i < expected.values().size(); ++i)
    expected.values()[i] += problem["x0"].values()[i];
  check_close("y", output_of(inner.output_dropout(0.5).residual().spec(), problem), expected);
}

TEST_CASE("the reference layer names the projection whose weights do not fit", "[reference]") {
  const auto builder = sd::multi_head_attention<double>().query({1, 2, 4}).heads(2);
  const auto plain = builder.spec();
  const auto biased = builder.projection_bias().spec();
  const Values x(plain.query().shape());
  Weights weights = sd::init::xavier(1).weights<double>(biased);
  CHECK_REFUSED(forward(biased, weights, {x, x}), sd::InvalidArgument, "2 inputs", "has 1");
  CHECK_REFUSED(forward(plain, weights, {x}), sd::InvalidArgument, "query projection has a bias");
  weights[Projection::output].bias.reset();
  CHECK_REFUSED(forward(biased, weights, {x}), sd::InvalidArgument,
                "output projection has no bias");
  weights[Projection::value].bias = Values(sd::Shape{3});
  CHECK_REFUSED(forward(biased, weights, {x}), sd::InvalidArgument,
                "value projection's bias is [3]");
  weights[Projection::key].weight = Values(sd::Shape{4, 3});
  CHECK_REFUSED(forward(biased, weights, {x}), sd::InvalidArgument, "key projection's weight",
                "[4,4]");
}

}  // namespace reference_cases::multi_head_attention_test
