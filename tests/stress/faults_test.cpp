// Each allocation and each creation of an object in a build fails in turn.

#include <safednn/detail/planner/recipe.hpp>

#include "support/faults.hpp"

#include "support/operands.hpp"

namespace faults_test {

using test::Fault;
using test::nhwc;

/// The routes and engines of a report, without its timings or its origin.
std::string choice(const sd::Report& report) { return sd::detail::recipe_text(report); }

/// Calls `build(index)` with each index until it says that no call was failing. Whatever happens
/// to it, it must leak nothing. Returns the number of points.
template <class Build, class Held>
std::int64_t at_each_point(const Build& build, const Held& held) {
  const auto before = held();
  // Asking cuDNN about a second GPU makes each build far longer, and adds as many points.
  const bool thins = test::has_gpu() && test::is_held();
  for (std::int64_t index = 0;; index += thins ? 1 + index / 32 : 1) {
    INFO("call " << index);
    const bool reached = build(index);
    REQUIRE(held() == before);
    if (!reached) return index;
  }
}

/// A failure must be reported, or do no harm: never may it lead to a slower plan in silence.
template <class Plan>
bool reports_or_recovers(Fault kind, std::int64_t index, const Plan& plan,
                         const std::string& usual) {
  const test::FailingCall fault(kind, index);
  try {
    const sd::Report report = plan();
    const bool reached = fault.was_reached();
    const test::FailingCall no_more(kind, -1);
    if (report.ok()) {
      REQUIRE(choice(report) == usual);
    } else {
      REQUIRE(reached);
      REQUIRE_THAT(report.error,
                   ContainsSubstring(kind == Fault::host_allocation ? "bad_alloc"
                                                                    : "HOST_ALLOCATION_FAILED"));
    }
    return reached;
  } catch (const std::bad_alloc&) {
  } catch (const sd::OutOfMemory&) {
  } catch (const sd::CudnnError& error) {
    REQUIRE(error.status() == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
  }
  REQUIRE(fault.was_reached());
  return true;
}

Fault either_kind() { return GENERATE(Fault::object_creation, Fault::host_allocation); }

auto convolution() {
  return sd::convolution<sd::half>().input(nhwc({2, 8, 6, 6})).filter(nhwc({8, 8, 3, 3})).bias();
}

TEST_CASE("a failure at each point of planning for a profile is reported, and leaks nothing") {
  REQUIRE_FULL_CUDNN();
  const Fault kind = either_kind();
  const auto profile = sd::GpuProfile::load(test::data_path("profiles/h100.json"));
  const auto plan = [&] {
    return convolution().policy(sd::Policy().only_route("cuDNN")).check(profile);
  };
  const std::string usual = choice(plan());
  const auto build = [&](std::int64_t i) { return reports_or_recovers(kind, i, plan, usual); };
  CHECK(at_each_point(build, test::live_objects) > 10);
  CHECK(choice(plan()) == usual);
}

TEST_CASE("a failure at each point of making descriptors leaks none") {
  REQUIRE_FULL_CUDNN();
  constexpr Fault kind = Fault::object_creation;
  const auto describe = [] {
    static_cast<void>(convolution().bias(false).descriptor());
    static_cast<void>(sd::max_pooling<float>().input({1, 2, 4, 4}).window({2, 2}).descriptor());
    return sd::Report();
  };
  const std::string usual = choice(describe());
  const auto build = [&](std::int64_t i) { return reports_or_recovers(kind, i, describe, usual); };
  CHECK(at_each_point(build, test::live_objects) > 4);
}

void check_usable(const sd::Context& gpu) {
  const auto conv = sd::convolution<float>().input({1, 2, 3, 3}).filter({1, 2, 3, 3}).build(gpu);
  const sd::Tensor<float> ones = gpu.upload(test::filled<float>({1, 2, 3, 3}, 1));
  CHECK(test::all_equal(gpu.download(conv(ones, ones)), 18));
}

/// With a cache, all builds but the first follow its recipe, and compile nothing.
template <class Builder>
void check_each_point(const Builder& builder, bool cached = false, Fault kind = either_kind()) {
  const auto resource = std::make_shared<test::CountingResource>();
  sd::Context gpu = sd::Context::on_device(0, resource);
  if (cached) gpu.use_cache(sd::PlanCache());
  const auto plan = [&] { return builder.build(gpu).explain(); };
  const std::string usual = choice(plan());
  const auto build = [&](std::int64_t i) { return reports_or_recovers(kind, i, plan, usual); };
  const auto held = [&] { return std::pair(test::live_objects(), resource->live_bytes); };
  CHECK(at_each_point(build, held) > 0);
  check_usable(gpu);
}

sd::Policy on_cudnn() { return sd::Policy().only_route("cuDNN"); }

TEST_CASE("a convolution's build survives a failure at each point", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  check_each_point(convolution().policy(on_cudnn()));
}

TEST_CASE("a default choice survives the failure of each host allocation", "[gpu]") {
  REQUIRE_GPU();
  check_each_point(convolution(), /*cached=*/false, Fault::host_allocation);
}

TEST_CASE("a cached build with gradients survives a failure at each point", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  check_each_point(convolution().training().policy(on_cudnn()), /*cached=*/true);
}

TEST_CASE("a pooling's build survives a failure at each point", "[gpu]") {
  REQUIRE_GPU();
  // Averages of half are the poolings that cuDNN runs.
  check_each_point(sd::average_pooling<sd::half>().input({2, 4, 8, 8}).window({2, 2}).training());
}

TEST_CASE("an attention's build survives a failure at each point", "[gpu]") {
  test::require_ampere("flash attention in cuDNN");
  const sd::Shape heads{1, 2, 64, 64};
  const auto attention = sd::attention<sd::half>().query(heads).key(heads).value(heads);
  check_each_point(attention.policy(sd::Policy().only_route("flash")), /*cached=*/true);
}

auto layer() {
  return sd::multi_head_attention<float>().query({2, 4, 16}).heads(2).weights(sd::init::xavier(1));
}

TEST_CASE("a layer's build survives a failure at each point", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  check_each_point(layer().policy(sd::Policy().only_route(sd::cudnn_multi_head_route)));
}

TEST_CASE("making a context survives a failure at each point", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const Fault kind = either_kind();
  const auto make = [] {
    static_cast<void>(sd::Context().zeros<float>({8}));
    return sd::Report();
  };
  const std::string usual = choice(make());
  const auto build = [&](std::int64_t i) { return reports_or_recovers(kind, i, make, usual); };
  CHECK(at_each_point(build, test::live_objects) >= 3);
}

/// Each build is on a new context, since one that has its workspace asks for none.
template <class Builder>
void check_each_device_allocation(const Builder& builder) {
  const auto resource = std::make_shared<test::CountingResource>();
  const auto build = [&](std::int64_t index) {
    const sd::Context gpu = sd::Context::on_device(0, resource);
    resource->requests_before_a_failure = index;
    try {
      static_cast<void>(builder.build(gpu));
    } catch (const sd::OutOfMemory&) {
      CHECK(resource->requests_before_a_failure < 0);
    }
    const bool reached = std::exchange(resource->requests_before_a_failure, -1) < 0;
    check_usable(gpu);
    return reached;
  };
  const auto held = [&] { return std::pair(test::live_objects(), resource->live_bytes); };
  CHECK(at_each_point(build, held) > 2);
}

TEST_CASE("a layer's build survives the failure of each device allocation", "[gpu]") {
  REQUIRE_GPU();
  check_each_device_allocation(layer().projection_bias().dropout(0.1).seed(1));
}

TEST_CASE("tuning survives the failure of each device allocation", "[gpu][tunes]") {
  REQUIRE_GPU();
  const auto briefly = sd::Policy().tuned().tuning_budget(std::chrono::milliseconds(50));
  check_each_device_allocation(convolution().policy(briefly));
}

}  // namespace faults_test
