#include "safednn/ops/attention/reference.hpp"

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
    const auto spec = builder_of(problem).spec();
    const auto operands = score_operands(problem);
    check_close("y", forward(spec, problem["q"], problem["k"], problem["v"], operands),
                problem["y"]);
    const auto gradients =
        backward(spec, problem["q"], problem["k"], problem["v"], problem["dy"], operands);
    check_close("dq", gradients.query, problem["dq"]);
    check_close("dk", gradients.key, problem["dk"]);
    check_close("dv", gradients.value, problem["dv"]);
  }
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
