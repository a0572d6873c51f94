// The tuner's decisions, given timings.

#include "detail/planner/scenario.hpp"

namespace tuner_test {

using namespace scenario;  // NOLINT(google-build-using-namespace)

sd::Policy tuned() { return sd::Policy().tuned(); }

const sd::Trial& trial_of(const sd::PlanReport& plan, const std::string& engines) {
  const auto found = std::find_if(plan.trials.begin(), plan.trials.end(),
                                  [&](const sd::Trial& one) { return one.engines == engines; });
  REQUIRE(found != plan.trials.end());
  return *found;
}

TEST_CASE("the fastest of all lists and routes wins, unless it breaks the limit") {
  const Lists lists{{{"usual", 100}}, {{"second thought", 80, 100}}, {{"fallback", 70, 200}}};
  Scenario s;
  s.route("first", {lists}).route("second", {Lists{{{"huge", 60, 900}}}});
  CHECK(s.plan(tuned()).route == "second");
  CHECK(s.plan(tuned()).microseconds == 60);
  CHECK(s.engine(tuned().workspace_limit(200)) == "fallback");
  CHECK(s.engine(tuned().workspace_limit(100)) == "second thought");
  CHECK(s.engine(tuned().workspace_limit(0)) == "usual");
}

TEST_CASE("a route's other steps count against it, and each step gets its best") {
  const Lists copy{{{"copy", 45}}};
  const Lists product{{{"slow", 50}, {"fast", 30}}};
  Scenario s;
  s.heuristics({{"usual", 70}}).route("copying", {copy, product});
  CHECK(s.plan(tuned()).route == "only");
  const sd::PlanReport plan = s.route("twice", {product, product}).plan(tuned());
  CHECK(plan.microseconds == 60);
  CHECK(plan.steps.at(1).microseconds == 30);
}

TEST_CASE("the search turns knobs for as long as that helps") {
  const Offer twice{"eng2_k1=1_k2=1", 60};
  const Offer once{"eng2_k1=1", 90, 0, Quirk::none, {twice, {"eng2_k1=2", 95}}};
  const Offer start{"eng2", 110, 0, Quirk::none, {{"eng2_k2=1", 130}, once}};
  CHECK(Scenario().heuristics({{"eng1", 100}, start}).engine(tuned()) == twice.id);
}

TEST_CASE("the untuned choice stays unless it is beaten by more than the noise") {
  CHECK(Scenario().heuristics({{"usual", 100}, {"alike", 99.5}}).engine(tuned()) == "usual");
  Scenario s;
  s.heuristics({{"usual", 100}, {"better", 97}});
  CHECK(s.engine(tuned()) == "better");
  s.dial.disturbance = [](int reading) { return 1 + 0.1 * (reading % 3); };
  const sd::PlanReport noisy = s.plan(tuned());
  CHECK(noisy.steps[0].engine == "usual");
  CHECK(trial_of(noisy, "usual").timing.spread > 3);
}

TEST_CASE("neither one lucky reading nor a drifting clock decides") {
  for (int lucky = 0; lucky < 50; ++lucky) {
    CAPTURE(lucky);
    Scenario s;
    s.heuristics({{"usual", 100}, {"slower", 104}, {"best", 90}, {"near", 94}});
    s.dial.disturbance = [=](int reading) {
      return (reading == lucky ? 0.7 : 1) * (1 - 0.001 * reading);
    };
    CHECK(s.engine(tuned()) == "best");
  }
}

TEST_CASE("a clear loser is run once, and the report has every candidate") {
  const sd::PlanReport plan =
      Scenario().heuristics({{"usual", 100}, {"hopeless", 900}, {"best", 80}}).plan(tuned());
  CHECK(trial_of(plan, "hopeless").timing.samples == 1);
  CHECK(message(plan.trials.at(0)) == "80 +- 0 us in 9 sample(s): best on route \"only\", chosen");
  CHECK(trial_of(plan, "usual").untuned);
  CHECK(plan.check == "agrees with usual on route \"only\"");
}

TEST_CASE("a host that is slow to launch makes no engine a loser") {
  Scenario s;
  s.heuristics({{"usual", 9}, {"hopeless", 90}, {"best", 7}});
  s.dial.launching = 100;
  const sd::PlanReport plan = s.plan(tuned());
  CHECK(plan.steps[0].engine == "best");
  CHECK(trial_of(plan, "hopeless").timing.samples == 1);

  s.dial.launching = 1000;  // No one launch takes this long, and replaying many would be slow.
  CHECK(trial_of(s.plan(tuned()), "best").timing.samples == 1);
}

TEST_CASE("a fast engine that is wrong is dropped and reported, whatever its knobs") {
  const Offer usual{"eng1", 100};
  const Offer honest{"eng3", 70};
  const Offer wrong{"eng2_k1=0", 40, 0, Quirk::wrong};
  const Offer its_twin{"eng2_k1=1", 41, 0, Quirk::wrong};
  for (const auto& offers :
       {std::vector{usual, wrong, its_twin, honest}, std::vector{wrong, its_twin, usual, honest}}) {
    const sd::PlanReport plan = Scenario().heuristics(offers).plan(tuned());
    CHECK(plan.steps[0].engine == honest.id);
    CHECK_THAT(message(plan.rejected.at(0)),
               StartsWith(wrong.id) && ContainsSubstring("gives wrong values"));
  }
  const sd::PlanReport unsettled = Scenario().heuristics({usual, wrong}).plan(tuned());
  CHECK(unsettled.steps[0].engine == usual.id);
  CHECK_THAT(unsettled.check, StartsWith("no two engines agree"));
}

TEST_CASE("an engine that loses one term of a long sum is dropped") {
  Scenario s;
  s.heuristics({{"eng1", 100}, {"eng2", 40, 0, Quirk::loses_a_term}, {"eng3", 70}});
  s.dial.whole_sums = GENERATE(200.0, 1e9);  // The type cannot hold the second, so it is thinned.
  const sd::PlanReport plan = s.plan(tuned());
  CHECK(plan.steps[0].engine == "eng3");
  CHECK_THAT(plan.rejected.at(0).reason, ContainsSubstring("off by 1 on whole numbers"));

  s.dial.gives_fractions = true;  // As an activation does, but also what magnifies rounding.
  CHECK(s.engine(tuned()) == "eng2");
  CHECK(s.of_a_product().engine(tuned()) == "eng3");
}

TEST_CASE("an inexact engine that the policy allows need not be exact on whole numbers") {
  Scenario s;
  s.of_a_product().heuristics({{"eng1", 100}, {"eng2", 40, 0, Quirk::inexact}});
  CHECK(s.engine(tuned()) == "eng2");
}

TEST_CASE("the last route checks a winner that has no rival, and replaces it if it is wrong") {
  const auto plan = [](Quirk quirk) {
    Scenario s;
    return s.heuristics({{"eng1", 10, 0, quirk}}).last_resort("direct", {"", 900}).plan(tuned());
  };
  CHECK(plan(Quirk::none).route == "only");
  CHECK_THAT(plan(Quirk::none).check, StartsWith("agrees") && EndsWith("\"direct\""));
  CHECK(plan(Quirk::loses_a_term).route == "direct");
}

TEST_CASE("the last route goes before a witness on the winner's own, unless it would take long") {
  const auto plan = [](double microseconds) {
    Scenario s;
    s.heuristics({{"eng1", microseconds}, {"eng2", 2 * microseconds}});
    return s.last_resort("direct", {"", 1000 * microseconds}).plan(tuned());
  };
  CHECK_THAT(plan(10).check, EndsWith("\"direct\""));
  CHECK_THAT(plan(5000).check, StartsWith("agrees with eng2"));
}

TEST_CASE("engines on a route that is wrong cannot vouch for each other") {
  const Lists wrong{{{"eng3", 40, 0, Quirk::wrong}, {"eng4", 41, 0, Quirk::wrong}}};
  Scenario s;
  s.heuristics({{"eng1", 100}}).route("faulty", {wrong}).route("sound", {Lists{{{"eng2", 90}}}});
  CHECK(s.plan(tuned()).route == "sound");
}

TEST_CASE("a route that draws other random numbers is no witness") {
  const Lists others{{{"eng3", 40, 0, Quirk::wrong}, {"eng4", 41, 0, Quirk::wrong}}};
  Scenario s;
  s.heuristics({{"eng1", 100}}).in_family("ours").route("fast", {others}).in_family("theirs");
  const sd::PlanReport plan = s.plan(tuned());
  CHECK(plan.route == "fast");
  CHECK_THAT(plan.check, StartsWith("agrees with eng4"));
}

TEST_CASE("routes on one kernel of the library's cannot vouch for each other") {
  Scenario s;
  s.heuristics({{"eng1", 100}})
      .route("tiles, padded", {Lists{{{"", 40, 0, Quirk::wrong}}}})
      .on_kernel("tiles");
  s.route("tiles, gathered", {Lists{{{"", 41, 0, Quirk::wrong}}}}).on_kernel("tiles");
  CHECK(s.plan(tuned()).route == "only");
}

TEST_CASE("an engine that was found wrong stays dropped if memory then runs out") {
  Scenario s;
  s.heuristics({{"wrong", 40, 0, Quirk::wrong}, {"first", 90}, {"second", 80}});
  s.dial.comparisons_left = 2;
  const sd::PlanReport plan = s.plan(tuned());
  CHECK(plan.steps[0].engine == "first");
  CHECK_THAT(plan.check, StartsWith("could not be compared"));
  CHECK_THAT(plan.rejected.at(0).reason, StartsWith("gives wrong values"));
}

TEST_CASE("a deterministic policy does not take an engine's word for it") {
  Scenario s;
  s.heuristics({{"usual", 100}, {"atomic", 50, 0, Quirk::unsteady}});
  CHECK(s.engine(tuned()) == "atomic");
  CHECK(s.engine(tuned().deterministic()) == "usual");
  CHECK_REFUSED(
      Scenario().heuristics({{"atomic", 50, 0, Quirk::unsteady}}).plan(tuned().deterministic()),
      sd::Unsupported, "repeats its own bits", "leave deterministic() out");
}

TEST_CASE("running out of memory drops a candidate, not the build") {
  const Offer hungry{"hungry", 10, 0, Quirk::out_of_memory};
  const sd::PlanReport plan =
      Scenario().heuristics({{"usual", 100}, hungry, {"modest", 80}}).plan(tuned());
  CHECK(plan.steps[0].engine == "modest");
  CHECK(plan.rejected.at(0).reason == "no room for its workspace");
  CHECK(Scenario().heuristics({hungry, {"modest", 80}}).engine(tuned()) == "modest");
  CHECK_THAT(Scenario().heuristics({hungry}).plan(tuned()).check, StartsWith("not tuned"));
}

TEST_CASE("the search keeps to its budget, and tells how it goes") {
  std::vector<Offer> offers;
  while (offers.size() < 200)
    offers.push_back({message("eng", offers.size()), 300 - static_cast<double>(offers.size())});
  Scenario s;
  s.heuristics(offers);
  const sd::PlanReport plan = s.plan(sd::Policy().tuning_budget(std::chrono::milliseconds(100)));
  CHECK(plan.trials.size() > 10);
  CHECK(plan.trials.size() < 35);  // Each takes three of the dial's milliseconds.
  REQUIRE(s.progress.size() == plan.trials.size() + 1);
  CHECK_FALSE(s.progress.front().finished);
  CHECK(s.progress.back().finished);
  CHECK(s.progress.back().untuned_microseconds == 300);
  CHECK(s.progress.back().best_microseconds == plan.microseconds);
  CHECK(s.engine(sd::Policy().tuning_budget(std::chrono::seconds(0))) == "eng0");
  CHECK(s.engine(tuned()) == "eng199");
}

}  // namespace tuner_test
