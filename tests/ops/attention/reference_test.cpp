#include "safednn/ops/attention/reference.hpp"

#include <cmath>
#include <cstdint>
#include <vector>

#include "ops/attention/score_cases.hpp"
#include "safednn/ops/attention.hpp"
#include "safednn/ops/dropout.hpp"
#include "support/catch.hpp"

namespace reference_cases::attention_test {

using sd::reference::backward;
using sd::reference::forward;
using sd::reference::ScoreOperands;

auto builder_of(const Case& problem) {
  return with_score_settings(sd::attention<double>(), problem)
      .query(problem["q"].shape())
      .key(problem["k"].shape())
      .value(problem["v"].shape());
}

/// Checks the output, and the gradients that every case has. Returns all of those.
auto check_case(const Case& problem, const sd::AttentionSpec& spec, const ScoreOperands& operands) {
  const Values &q = problem["q"], &k = problem["k"], &v = problem["v"];
  check_close("y", forward(spec, q, k, v, operands), problem["y"]);
  auto gradients = backward(spec, q, k, v, problem["dy"], operands);
  check_close("dq", gradients.query, problem["dq"]);
  check_close("dk", gradients.key, problem["dk"]);
  check_close("dv", gradients.value, problem["dv"]);
  return gradients;
}

/// Two queries that weigh two keys equally, so that the identity as a value shows the weights.
struct Even {
  Values zeros{sd::Shape{1, 1, 2, 2}};
  Values identity{zeros.shape(), {1, 0, 0, 1}};
  sd::AttentionBuilder<double> builder =
      sd::attention<double>().query(zeros.shape()).key(zeros.shape()).value(zeros.shape());

  [[nodiscard]] std::vector<double> weights(const sd::AttentionBuilder<double>& changed,
                                            const ScoreOperands& operands = {}) const {
    return forward(changed.spec(), zeros, zeros, identity, operands).values();
  }
};

TEST_CASE("the reference attention and its gradients equal PyTorch's", "[reference]") {
  for (const Case& problem : load_cases("attention")) {
    INFO(problem.name);
    check_case(problem, builder_of(problem).spec(), score_operands(problem));
  }
}

TEST_CASE("the reference's soft cap, ALiBi, sinks and bias gradient equal PyTorch's",
          "[reference]") {
  for (const Case& problem : load_cases("scores")) {
    INFO(problem.name);
    auto builder = builder_of(problem).diagonal(sd::Diagonal::bottom_right).training();
    auto operands = score_operands(problem);
    if (problem.has("soft_cap"))
      builder = builder.soft_cap(std::stod(problem.settings.at("soft_cap")));
    if (problem.has("alibi")) operands.slopes = problem["slopes"];
    if (problem.tensors.count("sinks") > 0) operands.sinks = problem["sinks"];
    const auto spec = builder.alibi(problem.has("alibi"))
                          .sinks(operands.sinks.has_value())
                          .bias_gradient(operands.bias.has_value())
                          .spec();
    const auto gradients = check_case(problem, spec, operands);
    if (operands.bias) check_close("dbias", gradients.bias.value(), problem["dbias"]);
    if (operands.sinks) check_close("dsinks", gradients.sinks.value(), problem["dsinks"]);
  }
}

TEST_CASE("the usual ALiBi slopes are BLOOM's", "[reference]") {
  CHECK(sd::alibi_slopes(4).values() == std::vector<float>{0x1p-2F, 0x1p-4F, 0x1p-6F, 0x1p-8F});
  CHECK(sd::alibi_slopes(6).values() ==
        std::vector<float>{0x1p-2F, 0x1p-4F, 0x1p-6F, 0x1p-8F, 0x1p-1F, 0x1p-3F});
  CHECK_REFUSED(sd::alibi_slopes(0), sd::InvalidArgument, "alibi_slopes");
}

TEST_CASE("packed and paged sequences attend only to their own keys", "[reference]") {
  using Indices = sd::HostTensor<std::int32_t>;
  const double nan = std::nan("");
  const Values q({1, 1, 4, 1});  // Of zeros, so each gives the mean of the values that it sees.
  const auto packed =
      sd::attention<double>().query(q.shape()).query_offsets(3).causal(sd::Diagonal::bottom_right);
  ScoreOperands operands;
  operands.query_offsets = Indices({4}, {0, 2, 2, 3});
  const auto means = [&](const auto& builder, const Values& v) {
    return forward(builder.key(v.shape()).value(v.shape()).spec(), q, v, v, operands).values();
  };
  const std::vector<double> expected{1.5, 3, 16, 0};

  operands.key_offsets = Indices({4}, {0, 3, 4, 5});
  const Values end_to_end({1, 1, 6, 1}, {1, 2, 6, nan, 16, nan});
  CHECK(means(packed.key_offsets(3), end_to_end) == expected);
  operands.key_offsets->values()[2] = 2;
  CHECK_REFUSED(means(packed.key_offsets(3), end_to_end), sd::InvalidArgument,
                "key_offsets holds 2", "3 to 6");

  operands.key_offsets.reset();
  operands.key_lengths = Indices({3}, {3, 0, 1});
  operands.pages = Indices({3, 2}, {2, 0, -1, -1, 1, -1});
  const Values pages({3, 1, 2, 1}, {6, nan, 16, nan, 1, 2});
  CHECK(means(packed.pages({3, 2}).key_lengths(), pages) == expected);
  operands.pages->values()[1] = 3;
  CHECK_REFUSED(means(packed.pages({3, 2}).key_lengths(), pages), sd::InvalidArgument,
                "pages holds 3", "0 to 2");
}

TEST_CASE("the reference attention's gradients equal finite differences", "[reference]") {
  const double dropout = GENERATE(0.0, 0.25);
  for (const Case& problem : load_cases("attention")) {
    INFO(problem.name << ", dropout " << dropout);
    const auto spec = builder_of(problem).dropout(dropout).seed(3).spec();
    const auto operands = score_operands(problem);
    const Values& q = problem["q"];
    const Values& k = problem["k"];
    const Values& v = problem["v"];
    const Values& dy = problem["dy"];
    const auto of_q = [&](const Values& moved) { return forward(spec, moved, k, v, operands); };
    const auto of_k = [&](const Values& moved) { return forward(spec, q, moved, v, operands); };
    const auto of_v = [&](const Values& moved) { return forward(spec, q, k, moved, operands); };
    const auto gradients = backward(spec, q, k, v, dy, operands);
    check_close("dq", gradients.query, numeric_gradient(of_q, q, dy));
    check_close("dk", gradients.key, numeric_gradient(of_k, k, dy));
    check_close("dv", gradients.value, numeric_gradient(of_v, v, dy));
  }
}

TEST_CASE("attention's dropout is a dropout of the weights after the softmax", "[reference]") {
  const Even even;
  const Values halves(even.zeros.shape(), {0.5, 0.5, 0.5, 0.5});
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const auto alone = sd::dropout<double>().input(halves.shape()).probability(0.5).seed(seed);
    CHECK(even.weights(even.builder.dropout(0.5).seed(seed)) ==
          forward(alone.spec(), halves).values());
  }
  ScoreOperands operands;
  operands.kept.emplace(halves.shape(), std::vector<std::uint8_t>{1, 0, 1, 1});
  CHECK(even.weights(even.builder.dropout(0.75).seed(0), operands) ==
        std::vector<double>{2, 0, 2, 2});
}

TEST_CASE("scores far from zero neither overflow nor vanish in the softmax", "[reference]") {
  const Even even;
  ScoreOperands operands;
  operands.bias = Values({2, 1}, {1e4, -1e4});
  CHECK(even.weights(even.builder.bias({2, 1}), operands) == std::vector<double>(4, 0.5));
}

TEST_CASE("the reference attention refuses a length that is out of range", "[reference]") {
  const Even even;
  ScoreOperands operands;
  operands.key_lengths.emplace(sd::Shape{1}, std::vector<std::int32_t>{9});
  CHECK_REFUSED(even.weights(even.builder.key_lengths(), operands), sd::InvalidArgument,
                "key_lengths holds 9", "0 to 2");
  operands.key_lengths->values()[0] = -1;
  CHECK_REFUSED(even.weights(even.builder.key_lengths(), operands), sd::InvalidArgument,
                "key_lengths holds -1");
  operands.key_lengths->values()[0] = 0;
  CHECK(even.weights(even.builder.key_lengths(), operands) == std::vector<double>(4, 0.0));
}

TEST_CASE("the reference attention takes exactly the operands of its spec", "[reference]") {
  const Even even;
  ScoreOperands biased;
  biased.bias = Values(sd::Shape{2});
  CHECK_REFUSED(even.weights(even.builder.mask({2})), sd::InvalidArgument, "has a mask");
  CHECK_REFUSED(even.weights(even.builder, biased), sd::InvalidArgument, "a bias was given");
  CHECK_REFUSED(even.weights(even.builder.bias({2, 2}), biased), sd::InvalidArgument,
                "bias is [2]");
  CHECK_REFUSED(even.weights(even.builder.value({1, 1, 2, 3})), sd::InvalidArgument, "value is");
}

}  // namespace reference_cases::attention_test
