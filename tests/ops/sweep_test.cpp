#include <safednn/detail/planner/call_definition.hpp>

#include "ops/exercises.hpp"
#include "ops/random_problems.hpp"

namespace sweep_test {

/// Checks the plans of one problem after another.
class Checker {
 public:
  template <class Builder>
  void operator()(const Builder& builder, const sd::Policy& policy, test::Random& random) {
    const auto spec = builder.spec();
    const std::string problem = sd::detail::message(spec);
    INFO(problem << ", under " << policy);
    const auto calls = sd::detail::calls_of(spec);
    test::Random family = random.family();
    // A family keeps to the gradients that overwrite or to those that add, and so to their kernels.
    const bool adds = random.problem() % test::Random::families % 3 == 0;
    std::vector<const sd::detail::CallDefinition*> chosen;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const bool has_twin = i + 1 < calls.size() && calls[i + 1].accumulates();
      if (adds ? !has_twin : !calls[i].accumulates()) chosen.push_back(&calls[i]);
    }
    // One of a family's first calls may compile whatever it needs, and later problems reuse that.
    const auto studied = static_cast<std::size_t>(family.between(0, 2)) % chosen.size();
    test::Trials trials(gpu_);
    try {
      for (std::size_t i = 0; i < chosen.size(); ++i) {
        const bool compiles = i == studied && random.problem() < test::Random::families;
        const test::Breadth breadth{random.one_in(12) || compiles, random.one_in(12) || compiles,
                                    compiles};
        const auto drafts = drafter_.drafts(*chosen[i], policy, breadth);
        for (const auto& draft : drafts)
          CHECK(draft.plan().workspace_bytes() <= policy.max_workspace());
        trials.add(*chosen[i], test::exercise_of(spec, {*chosen[i], policy, random}), drafts);
      }
      trials.check(problem.substr(0, problem.find(':')));
    } catch (const std::exception& error) {  // Here, the report still names the problem.
      test::Sweep::report_error(error);
    }
  }

 private:
  sd::Context gpu_;
  test::Drafter drafter_{gpu_};
};

/// `builder` with one mistake that any window operation can have, and a word of its refusal.
template <class Builder>
std::pair<Builder, const char*> with_mistake(const Builder& builder, test::Random& random) {
  const auto spec = builder.spec();
  const sd::Shape& x = spec.input().shape();
  const sd::Shape& y = spec.output().shape();
  switch (random.between(0, 8)) {
    case 0: return {builder.stride(0), "stride"};
    case 1: return {builder.dilation(sd::Integers::filled(x.rank() - 1, 1)), "dilation"};
    case 2: return {builder.padding(0, -1), "padding"};
    case 3: return {builder.alignment(24), "alignment"};
    case 4: return {builder.output(y.with(2, y[2] + 1)), "output"};
    case 5: return {builder.training(false).input_gradient(x), "training"};
    case 6: return {builder.training().output_gradient(y.with(1, y[1] + 1)), "gradient"};
    case 7: return {builder.input(spec.input().unsqueezed(0).unsqueezed(0).unsqueezed(0)), "input"};
    default: return {builder.input(x.with(x.rank() - 1, 0)), "input"};
  }
}

template <class T, bool transposed>
auto made_invalid(const sd::ConvolutionBuilder<T, transposed>& builder, test::Random& random) {
  const sd::ConvolutionSpec spec = builder.spec();
  const sd::Shape& w = spec.filter().shape();
  switch (random.between(0, 7)) {
    case 0: return std::pair{builder.groups(97), "groups"};
    case 1: return std::pair{builder.filter(spec.filter().unsqueezed(0)), "filter"};
    case 2: return std::pair{builder.filter(w.with(transposed ? 0 : 1, 1009)), "filter"};
    case 3: return std::pair{builder.residual(spec.output().shape().with(1, 1009)), "residual"};
    default: return with_mistake(builder, random);
  }
}

template <class T, bool average>
auto made_invalid(const sd::PoolingBuilder<T, average>& builder, test::Random& random) {
  const std::size_t rank = builder.spec().window().size();
  switch (random.between(0, 5)) {
    case 0: return std::pair{builder.window(sd::Integers::filled(rank % 3 + 1, 1)), "window"};
    case 1: return std::pair{builder.window(sd::Integers::filled(rank, 0)), "window"};
    default: return with_mistake(builder, random);
  }
}

constexpr int convolutions = 900;
constexpr int products = 900;
constexpr int poolings = 400;

TEST_CASE("random convolutions match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  Checker check;
  test::sweep_families(400, [&](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      check(builder, random.one_in(32) ? policy.allow_fft().allow_winograd() : policy, random);
    });
  });
}

TEST_CASE("random products match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  Checker check;
  test::sweep_families(2500, [&](test::Random& random) {
    test::with_random_product(random, [&](const auto& builder, const sd::Policy& policy) {
      check(builder, policy, random);
    });
  });
}

TEST_CASE("random poolings match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  Checker check;
  test::sweep_families(900, [&](test::Random& random) {
    test::with_random_pooling(random, [&](const auto& builder, const sd::Policy& policy) {
      check(builder, policy, random);
    });
  });
}

template <class Builder>
void plan(const Builder& builder, const sd::Policy& policy) {
  const sd::Report report = builder.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  for (const sd::PlanReport& call : report.plans)
    CHECK(call.workspace_bytes <= policy.max_workspace());
}

template <class Builder>
void plan(const Builder& builder, const sd::Policy& policy, test::Random& random) {
  plan(builder, policy);
  const auto invalid = made_invalid(builder, random);
  CHECK_REFUSED(invalid.first.spec(), sd::InvalidArgument, invalid.second);
}

TEST_CASE("random convolutions have a route on an H100, and are refused with one mistake",
          "[sweep]") {
  test::sweep(convolutions, [](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      plan(builder, policy, random);
    });
  });
}

TEST_CASE("random poolings have a route on an H100, and are refused with one mistake", "[sweep]") {
  test::sweep(poolings, [](test::Random& random) {
    test::with_random_pooling(random, [&](const auto& builder, const sd::Policy& policy) {
      plan(builder, policy, random);
    });
  });
}

TEST_CASE("random products have a route on an H100", "[sweep]") {
  test::sweep(products, [](test::Random& random) {
    test::with_random_product(
        random, [](const auto& builder, const sd::Policy& policy) { plan(builder, policy); });
  });
}

}  // namespace sweep_test
