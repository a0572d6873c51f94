#include "ops/every_operation.hpp"

namespace harness_test {

using test::every_operation;
using test::Harness;

TEST_CASE("every operation's calls connect, and it runs in a graph on the host") {
  test::Random random;
  std::set<std::string> compiled;
  for (Harness& one : every_operation(sd::DataType::float32, random))
    one.check_on_host(random, compiled);
}

TEST_CASE("every operation's gradients in a graph match finite differences") {
  test::Random random;
  for (Harness& one : every_operation(sd::DataType::float64, random))
    one.check_gradients_in_a_graph(random);
}

TEST_CASE("every operation's routes, graph and gradients agree with the host", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(3, [&](test::Random& random) {
    constexpr std::array types{sd::DataType::float64, sd::DataType::float16, sd::DataType::float32};
    for (Harness& one : every_operation(types.at(random.problem() % 3), random))
      one.check_on_gpu(gpu, random);
  });
}

}  // namespace harness_test
