// The default choice, which goes by estimates, on a profile.

#include <safednn/detail/cuda/capacity.hpp>

#include "ops/convolution/tile_cases.hpp"

namespace estimate_test {

using test::nhwc;

template <class Builder>
sd::PlanReport plan_of(const Builder& builder, std::size_t call = 0) {
  const sd::Report report = builder.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  return report.plans.at(call);
}

TEST_CASE("a launch takes longer on a GPU with fewer SMs, or with slower memory") {
  const sd::detail::Capacity large = test::h100();
  sd::detail::Capacity narrow = large, slow = large;
  narrow.multiprocessors /= 4;
  slow.bytes_per_microsecond /= 4;
  const sd::detail::Effort arithmetic{1e3, 1e4, 1e4}, copy{1e9, 1e3, 10};
  CHECK(narrow.microseconds(arithmetic) > 3.5 * large.microseconds(arithmetic));
  CHECK(slow.microseconds(copy) > 3.5 * large.microseconds(copy));
  CHECK(slow.microseconds(arithmetic) < 1.01 * large.microseconds(arithmetic));
}

TEST_CASE("the default takes the route that is several times faster than the first") {
  const auto half = sd::convolution<sd::half>();
  CHECK_THAT(
      plan_of(half.input(nhwc({32, 3, 224, 224})).filter(nhwc({768, 3, 16, 16})).stride(16)).route,
      ContainsSubstring("gathered") || ContainsSubstring("patches"));
  CHECK(plan_of(sd::convolution<float>().input({4, 128, 256, 256}).filter({3, 128, 3, 3})).route ==
        "register tiles");
  CHECK(plan_of(sd::matmul<float>().left({65536, 4, 4}).right({65536, 4, 4})).route == "direct");
  CHECK(plan_of(sd::linear<sd::half>().input({4096, 8}).weight({1536, 8})).route != "direct");
  CHECK(plan_of(sd::linear<float>().input({4096, 4096}).weight({4096, 4096})).route ==
        "matrix product");

  const auto attention = [](const sd::Shape& shape) {
    return plan_of(sd::attention<sd::bfloat16>().query(shape).key(shape).value(shape)).route;
  };
  CHECK(attention({4096, 8, 16, 40}) == "short sequences");
  CHECK(attention({1, 12, 512, 64}) == "large tiles");
}

TEST_CASE("many groups never get an engine that launches for each") {
  const int width = GENERATE(1, 2, 4, 8, 24, 32);
  const sd::Shape x{8, 32 * width, 28, 28}, w{32 * width, width, 3, 3};
  const bool last = GENERATE(true, false);
  const auto builder = sd::convolution(GENERATE(sd::DataType::float16, sd::DataType::float32))
                           .input(last ? nhwc(x) : x)
                           .filter(last ? nhwc(w) : w)
                           .groups(32)
                           .bias()
                           .training();
  for (const std::size_t call : {0U, 1U})
    CHECK_THAT(plan_of(builder, call).route, ContainsSubstring("tiles"));
}

TEST_CASE("a long window over many groups runs in register tiles, in either format") {
  const sd::Shape x{8, 768, 500}, w{768, 48, GENERATE(33, 128)};
  const bool last = GENERATE(true, false);
  const auto builder = sd::convolution(GENERATE(sd::DataType::float16, sd::DataType::float64))
                           .input(last ? nhwc(x) : x)
                           .filter(last ? nhwc(w) : w)
                           .groups(16)
                           .training();
  for (const std::size_t call : {0U, 1U}) CHECK(plan_of(builder, call).route == "register tiles");
  CHECK(plan_of(builder, 3).estimated_microseconds.has_value());
}

TEST_CASE("a route that is left with a slow engine loses its lead") {
  const auto conv = sd::convolution<sd::half>().input({32, 64, 56, 56}).filter({64, 64, 3, 3});
  const auto limited = conv.training().policy(sd::Policy().workspace_limit(0));
  CHECK(plan_of(limited, 3).route == "register tiles");
}

TEST_CASE("float attention splits the keys where its queries would make too few blocks") {
  const auto route = [](const sd::Shape& q, std::int64_t keys) {
    const sd::Shape k = q.with(2, keys);
    return plan_of(sd::attention<float>().query(q).key(k).value(k)).route;
  };
  CHECK(route({1, 1, 16, 64}, 65536) == "split keys");
  CHECK(route({8, 12, 512, 64}, 512) == "flash attention in float");
}

TEST_CASE("a report has the estimates of the chosen route and of its rivals, and hints") {
  const auto layer = sd::linear<sd::half>().input({512, 768});
  const sd::Report report = layer.weight({50257, 768}).check(sd::GpuProfile::h100());
  CHECK_THAT(sd::detail::message(report),
             ContainsSubstring("bytes, estimated at ") &&
                 ContainsSubstring("\"matrix product\": is estimated at ") &&
                 ContainsSubstring("hint: pad 50257 outputs to a multiple of 8: 50264"));
  const sd::Report padded = layer.weight({50264, 768}).check(sd::GpuProfile::h100());
  CHECK(padded.hints.empty());
  CHECK(padded.plans[0].estimated_microseconds.value_or(1e9) <
        report.plans[0].estimated_microseconds.value_or(0) / 2);
}

TEST_CASE("every rival route of a random convolution has an estimate", "[sweep]") {
  const sd::GpuProfile h100 = sd::GpuProfile::h100();
  const sd::detail::Platform platform = sd::detail::Target{nullptr, nullptr, &h100}.platform();
  test::sweep(32, [&](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      for (const sd::detail::CallDefinition& call : sd::detail::calls_of(builder.spec())) {
        for (const sd::detail::RouteOption& option : call.routes()) {
          sd::detail::Route route(policy, platform);
          if (option.last_resort ||
              !sd::detail::Planner::failure_of([&] { option.write(route); }).empty())
            continue;
          INFO(builder.spec() << ", " << option.name);
          for (const sd::detail::SharedStep& step : route.steps())
            CHECK(std::isfinite(step->estimate(platform, policy).value_or(NAN)));
        }
      }
    });
  });
}

}  // namespace estimate_test
