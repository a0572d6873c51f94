#pragma once

// Routes and candidates that a test makes up, and a meter that reads the times that it gave them.

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <safednn/detail/planner/tuner.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/operands.hpp"

namespace scenario {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)

enum class Quirk : std::uint8_t {
  none,
  compiles,
  does_not_finalise,
  out_of_memory,
  wrong,
  loses_a_term,
  inexact,
  unsteady
};

struct Offer {
  std::string id;
  double microseconds = 100;
  std::size_t workspace = 0;
  Quirk quirk = Quirk::none;
  std::vector<Offer> neighbours{};
};

struct Prepared final : Executable {
  explicit Prepared(Offer its_offer)
      : Executable(its_offer.workspace), offer(std::move(its_offer)) {}
  Offer offer;
};

class Offered final : public Candidate {
 public:
  explicit Offered(Offer offer) : offer_(std::move(offer)) {
    if (offer_.quirk == Quirk::compiles) on_profile = sd::StepStatus::offered;
    inexact = offer_.quirk == Quirk::inexact;
  }
  static Candidates all(const std::vector<Offer>& offers) {
    Candidates list;
    for (const Offer& offer : offers) list.push_back(make<Offered>(offer));
    return list;
  }
  [[nodiscard]] std::string name() const override { return offer_.id; }
  [[nodiscard]] std::string id() const override { return offer_.id; }
  [[nodiscard]] std::string family() const override {
    return offer_.id.substr(0, offer_.id.find('_'));
  }
  [[nodiscard]] Candidates neighbours() const override { return all(offer_.neighbours); }
  [[nodiscard]] SharedExecutable prepare() const override {
    if (offer_.quirk == Quirk::does_not_finalise)
      throw sd::CudnnError(CUDNN_STATUS_NOT_SUPPORTED, "does not finalise");
    return Executable::make<Prepared>(offer_);
  }

 private:
  Offer offer_;
};

/// A list for each `Source`.
struct Lists {
  std::vector<Offer> heuristics, slow_heuristics{}, fallback{};
  bool needs_library = true;
};

class Listed final : public Step {
 public:
  explicit Listed(Lists lists) : Step("step", Provider::cudnn), lists_(std::move(lists)) {}

  [[nodiscard]] Candidates candidates(const Target& /*target*/, const sd::Policy& /*policy*/,
                                      Source source) const override {
    if (source == Source::heuristics) return Offered::all(lists_.heuristics);
    return Offered::all(source == Source::fallback ? lists_.fallback : lists_.slow_heuristics);
  }
  [[nodiscard]] SharedCandidate recall(const Target& /*target*/, const sd::Policy& /*policy*/,
                                       const std::string& id) const override {
    throw sd::Unsupported("there is no " + id);
  }
  [[nodiscard]] bool needs_library() const noexcept override { return lists_.needs_library; }

 private:
  Lists lists_;
};

/// Each run moves its clock on by a millisecond.
class Dial final : public Meter {
 public:
  /// What the reading with this number is multiplied by.
  std::function<double(int)> disturbance = [](int) { return 1.0; };
  int comparisons_left = 1000;
  double launching = 0;
  double whole_sums = 200;  ///< The largest result on operands of 1 and -1.
  bool gives_fractions = false;

  [[nodiscard]] Run run_once(const Plan& plan) override {
    return {read(plan) + launching, launching};
  }
  [[nodiscard]] std::unique_ptr<Stopwatch> stopwatch(const Plan& plan, int /*repeats*/) override {
    return std::make_unique<Watch>(*this, plan);
  }
  [[nodiscard]] std::vector<Difference> differences(const Plan& a, const Plan& b,
                                                    std::optional<double> density) override {
    if (comparisons_left-- <= 0) throw sd::OutOfMemory("no room for a copy");
    const auto one_has = [&](Quirk quirk) { return has(a, quirk) != has(b, quirk); };
    if (density) {
      const double size = whole_sums * *density;
      const bool differs = one_has(Quirk::loses_a_term) || one_has(Quirk::inexact) || size > 0x1p24;
      return {{differs ? 1.0F : 0.0F, static_cast<float>(size), gives_fractions ? 0.5F : 0.0F}};
    }
    if (has(a, Quirk::unsteady) || has(b, Quirk::unsteady)) return {{1e-6F, 1}};
    return {{one_has(Quirk::wrong) ? 0.5F : 0.0F, 1}};
  }
  [[nodiscard]] std::chrono::duration<double> now() const override {
    return std::chrono::milliseconds(readings_);
  }

 private:
  struct Watch final : Stopwatch {
    Watch(Dial& its_dial, Plan its_plan) : dial(its_dial), plan(std::move(its_plan)) {}
    [[nodiscard]] double microseconds() override { return dial.read(plan); }
    Dial& dial;
    Plan plan;
  };

  double read(const Plan& plan) {
    if (has(plan, Quirk::out_of_memory)) throw sd::OutOfMemory("no room for its workspace");
    double sum = 0;
    for (const Loop& loop : plan.loops) {
      for (std::size_t i = loop.begin; i < loop.end; ++i) sum += offer(plan.steps[i]).microseconds;
    }
    return sum * disturbance(readings_++);
  }

  static const Offer& offer(const SharedExecutable& step) {
    return dynamic_cast<const Prepared&>(*step).offer;
  }
  static bool has(const Plan& plan, Quirk quirk) {
    return std::any_of(plan.steps.begin(), plan.steps.end(),
                       [&](const SharedExecutable& step) { return offer(step).quirk == quirk; });
  }

  int readings_ = 0;
};

class Scenario {
 public:
  /// `scratch` is the size of the route's temporaries.
  Scenario& route(const std::string& name, const std::vector<Lists>& steps,
                  std::int64_t scratch = 0) {
    problem_.route(name, [=](Route& route) {
      static_cast<void>(route.scratch(sd::DataType::uint8, {scratch}));
      for (const Lists& lists : steps) route.add(Step::make<Listed>(lists));
    });
    return *this;
  }
  Scenario& last_resort(const std::string& name, const Offer& offer) {
    route(name, {Lists{{offer}, {}, {}, /*needs_library=*/false}});
    problem_.routes().back().last_resort = true;
    return *this;
  }
  /// The last route runs this kernel.
  Scenario& on_kernel(const char* kernel) {
    problem_.routes().back().kernel = kernel;
    return *this;
  }
  Scenario& in_family(const char* family) {
    problem_.routes().back().family = family;
    return *this;
  }
  Scenario& of_a_product() {
    problem_.mark_as_product();
    return *this;
  }
  Scenario& heuristics(const std::vector<Offer>& offers) { return route("only", {Lists{offers}}); }

  [[nodiscard]] sd::PlanReport plan(const sd::Policy& policy = {}) {
    Planner planner({}, policy, problem_);
    if (!policy.is_tuned()) return planner.finish(planner.first()).report;
    const auto observer = [&](const sd::TuningProgress& one) { progress.push_back(one); };
    return Tuner::tune(planner, dial, observer, planner.untuned_choice()).report;
  }

  [[nodiscard]] std::string engine(const sd::Policy& policy = {}) {
    return plan(policy).steps.at(0).engine;
  }

  Dial dial;
  std::vector<sd::TuningProgress> progress;

 private:
  static CallDefinition one_operand() {
    CallDefinition problem({Call::forward}, sd::DataType::float32, 16);
    static_cast<void>(problem.result("y", {1}));
    return problem;
  }

  CallDefinition problem_ = one_operand();
};

}  // namespace scenario
