// The planner's decisions, on steps whose candidates and timings the test chooses.

#include <array>
#include <string>
#include <vector>

#include "support/operands.hpp"

namespace planner_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)

struct Offer {
  std::string name;
  std::size_t workspace = 0;
  double microseconds = 1;
  bool compiles = false;
  bool fails = false;
};

class Scenario {
 public:
  Scenario& route(const std::string& name, const std::vector<Offer>& heuristics,
                  const std::vector<Offer>& fallback = {}, std::int64_t scratch = 0) {
    const auto candidates = [=](const Target&, const sd::Policy&, Source source) {
      std::vector<Candidate> list;
      for (const Offer& offer : source == Source::heuristics ? heuristics : fallback)
        list.push_back(candidate(offer));
      return list;
    };
    problem_.route(name, [=](Route& route) {
      static_cast<void>(route.scratch(sd::DataType::uint8, {scratch}));
      route.add({"step", candidates, true});
    });
    return *this;
  }

  [[nodiscard]] sd::PlanReport plan(const sd::Policy& policy = {}) const {
    const Timer timer = [](const Plan& plan, const Plan&) {
      const std::array<void*, 1> buffers{};
      clock = 0;
      plan.enqueue(nullptr, nullptr, buffers);
      return clock;
    };
    return Planner({}, policy, policy.is_tuned() ? timer : nullptr).plan(problem_).report;
  }

  [[nodiscard]] std::string engine(const sd::Policy& policy = {}) const {
    return plan(policy).steps.at(0).engine;
  }

 private:
  static Candidate candidate(const Offer& offer) {
    const auto prepare = [=] {
      if (offer.fails) throw sd::CudnnError(CUDNN_STATUS_NOT_SUPPORTED, "does not finalise");
      return Executable{[=](const Launch&) { clock += offer.microseconds; }, offer.workspace};
    };
    return {[=] { return offer.name; }, prepare,
            offer.compiles ? sd::StepStatus::offered : sd::StepStatus::planned};
  }

  static inline double clock = 0;
  Problem problem_{"forward", sd::DataType::float32, 16};
};

sd::Policy limit(int bytes) { return sd::Policy().workspace_limit(bytes); }

TEST_CASE("the planner tries heuristics, then fallback engines, then further routes") {
  Scenario s;
  s.route("first", {{"broken", 0, 1, false, true}, {"hungry", 300}}, {{"modest", 200}});
  s.route("second", {{"frugal", 100}});
  CHECK(s.engine() == "hungry");
  CHECK(s.plan().rejected.at(0).reason == "does not finalise");
  CHECK(s.engine(limit(299)) == "modest");
  CHECK(s.plan(limit(299)).steps[0].chosen_by == "fallback");
  CHECK(s.plan(limit(199)).route == "second");
  CHECK_REFUSED(s.plan(limit(99)), sd::Unsupported, "workspace_limit(99)",
                "frugal: needs 100 bytes");
}

TEST_CASE("a route's temporaries count towards the limit") {
  Scenario s;
  s.route("copying", {{"engine", 100}}, {}, 256).route("plain", {{"engine", 100}});
  CHECK(s.plan(limit(356)).workspace_bytes == 356);
  CHECK(s.plan(limit(355)).route == "plain");
}

TEST_CASE("untuned, a precompiled engine near the top goes before one that compiles") {
  const Offer compiled{"compiled", 0, 1, true};
  CHECK(Scenario().route("r", {compiled, compiled, {"ready"}}).engine() == "ready");
  CHECK(Scenario().route("r", {compiled, compiled, compiled, {"ready"}}).engine() == "compiled");
}

TEST_CASE("tuned, the fastest wins, unless only by noise or by breaking the limit") {
  Scenario s;
  s.route("first", {{"usual", 0, 100}, {"alike", 0, 99}}, {{"hungry", 500, 50}});
  s.route("second", {{"huge", 900, 20}});
  CHECK(s.plan(sd::Policy().tuned()).route == "second");
  CHECK(s.plan(sd::Policy().tuned()).microseconds == 20);
  CHECK(s.engine(limit(500).tuned()) == "hungry");
  CHECK(s.engine(limit(0).tuned()) == "usual");
}

TEST_CASE("errata hold for their pass, rank and versions only") {
  CHECK(is_known_wrong(Pass::forward, 3, 23, 91400));
  CHECK_FALSE(is_known_wrong(Pass::forward, 3, 23, 91900));
  CHECK_FALSE(is_known_wrong(Pass::forward, 2, 23, 91400));
  CHECK(is_known_wrong(Pass::backward_data, 3, 23, 91900));
}

}  // namespace planner_test
