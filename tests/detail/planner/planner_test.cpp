// The untuned planner's decisions, on steps whose candidates the test chooses.

#include "detail/planner/scenario.hpp"

namespace planner_test {

using namespace scenario;  // NOLINT(google-build-using-namespace)

sd::Policy limit(int bytes) { return sd::Policy().workspace_limit(bytes); }

TEST_CASE("the planner tries heuristics, then fallback engines, then further routes") {
  Scenario s;
  const Lists first{{{"broken", 1, 0, Quirk::does_not_finalise}, {"hungry", 1, 300}},
                    {{"only for the tuner"}},
                    {{"modest", 1, 200}}};
  s.route("first", {first}).route("second", {Lists{{{"frugal", 1, 100}}}});
  CHECK(s.engine() == "hungry");
  CHECK(s.plan().rejected.at(0).reason == "does not finalise");
  CHECK(s.engine(limit(299)) == "modest");
  CHECK(s.plan(limit(299)).steps[0].chosen_by == "fallback");
  CHECK(s.plan(limit(199)).route == "second");
  CHECK_REFUSED(s.plan(limit(99)), sd::Unsupported, "workspace_limit(99)",
                "frugal: needs 100 bytes");
}

TEST_CASE("a route's temporaries count towards the limit") {
  const Lists step{{{"engine", 1, 100}}};
  Scenario s;
  s.route("copying", {step}, 256).route("plain", {step});
  CHECK(s.plan(limit(356)).workspace_bytes == 356);
  CHECK(s.plan(limit(355)).route == "plain");
}

TEST_CASE("untuned, a precompiled engine near the top goes before one that compiles") {
  const Offer compiled{"compiled", 1, 0, Quirk::compiles};
  CHECK(Scenario().heuristics({compiled, compiled, {"ready"}}).engine() == "ready");
  CHECK(Scenario().heuristics({compiled, compiled, compiled, {"ready"}}).engine() == "compiled");
}

TEST_CASE("a rule for an engine holds for all its knobs, unless it names some") {
  Scenario s;
  s.heuristics({{"eng1_k2=0", 50}, {"eng1_k2=1", 60}, {"eng12", 70}});
  for (const sd::Policy& policy : {sd::Policy(), sd::Policy().tuned()}) {
    CHECK(s.engine(policy.exclude_engine("eng1_k2=0")) == "eng1_k2=1");
    CHECK(s.engine(policy.exclude_engine("eng1")) == "eng12");
    CHECK(s.engine(policy.exclude_engine("eng1", "backward_data")) == "eng1_k2=0");
    CHECK(s.engine(policy.pin_engine("eng12")) == "eng12");
    CHECK(s.engine(policy.pin_engine("eng1").exclude_engine("eng1_k2=0")) == "eng1_k2=1");
    CHECK_REFUSED(s.plan(policy.pin_engine("eng3")), sd::Unsupported, "pin_engine(\"eng3\"");
  }
}

TEST_CASE("cuDNN builds a pinned engine from its name, and passes over an excluded one") {
  REQUIRE_FULL_CUDNN();
  const auto builder = sd::convolution<sd::half>()
                           .input(test::nhwc({8, 64, 28, 28}))
                           .filter(test::nhwc({64, 64, 3, 3}));
  const auto check = [&](const sd::Policy& policy) {
    return builder.policy(policy.only_route("cuDNN")).check(sd::GpuProfile::h100());
  };
  const auto engine = [&](const sd::Policy& policy) {
    const sd::Report report = check(policy);
    INFO(report);
    REQUIRE(report.ok());
    return report.plans[0].steps.at(0).id;
  };
  const std::string usual = engine({});
  const std::string other = engine(sd::Policy().exclude_engine(usual.substr(0, usual.find('_'))));
  CHECK(EngineId::parse(other).value().index != EngineId::parse(usual).value().index);
  CHECK(engine(sd::Policy().pin_engine(other)) == other);
  CHECK_THAT(check(sd::Policy().pin_engine("eng9999")).error, ContainsSubstring("eng9999"));
  CHECK_THAT(check(sd::Policy().pin_engine(usual, "backward_data")).error,
             ContainsSubstring("gradients need .training()"));
}

TEST_CASE("an engine that a CUDA graph cannot capture is never taken") {
  REQUIRE_FULL_CUDNN();
  const auto error = [](const char* engine) {
    const auto builder =
        sd::convolution<float>().input({4, 1, 16, 16}).filter({32, 1, 5, 5}).training();
    return builder.policy(sd::Policy().pin_engine(engine, "backward_filter"))
        .check(sd::GpuProfile::h100())
        .error;
  };
  CHECK(error("eng20_k2=6_k3=0").empty());
  CHECK_THAT(error("eng20_k2=6_k3=1"), ContainsSubstring("makes a texture"));
}

TEST_CASE("an engine that is known to be wrong is not taken even if it is pinned") {
  REQUIRE_FULL_CUDNN();
  const sd::Report report = sd::convolution<sd::half>()
                                .input({2, 32, 8, 8, 8})
                                .filter({32, 32, 3, 3, 3})
                                .training()
                                .policy(sd::Policy().pin_engine("eng23", "backward_data"))
                                .check(sd::GpuProfile::h100());
  CHECK_THAT(report.error, ContainsSubstring("known to give wrong results"));
}

}  // namespace planner_test
