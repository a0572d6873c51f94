// Plan caches that an earlier version wrote.

#include <safednn/detail/kernels/blas.hpp>
#include <safednn/detail/planner/build.hpp>

#include "ops/against_reference.hpp"
#include "planning/stored_problems.hpp"

namespace stored_recipe_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)
constexpr auto read_only = sd::PlanCache::Mode::read_only;

template <class Derived, class Built>
std::vector<CallDefinition> calls_for(const Builder<Derived, Built>& builder) {
  return sd::detail::calls_of(builder.spec());
}

template <class Builder>
std::string key_of(const Builder& builder, const std::string& machine,
                   const sd::Policy& policy = {}) {
  const auto spec = builder.spec();
  return plan_key({"", spec, calls_for(builder), policy}, machine);
}

TEST_CASE("the keys and the routes in a cache of format 1 are still found") {
  const test::TemporaryFolder folder;
  std::filesystem::copy_file(test::data_path("cache/format-1-plans.cache"), folder / "plans");
  std::filesystem::permissions(folder / "plans", std::filesystem::perms::owner_read);
  const sd::PlanCache cache(folder / "plans", read_only);
  CHECK(cache.problems().empty());
  std::size_t found = 0;
  test::for_each_stored_problem([&](const auto& builder, const sd::Policy& policy) {
    const std::string key = key_of(builder, test::stored_machine, policy);
    const std::string entry = CacheAccess::find(cache, key).value_or("");
    CAPTURE(key, entry);
    CHECK_FALSE(entry.empty());
    if (entry.empty()) return;
    ++found;
    std::string_view recipes = entry;
    for (const CallDefinition& call : calls_for(builder)) {
      const std::string route = take_recipe(recipes).route;
      CAPTURE(call.name(), route);
      CHECK(std::any_of(call.routes().begin(), call.routes().end(),
                        [&](const RouteOption& option) { return option.name == route; }));
    }
    CHECK(recipes.empty());
  });
  CHECK(found == cache.statistics().entries);
}

/// A cache that holds `recipes` for `builder`, and no code, refuses them by `name` if it is
/// read-only, and otherwise plans again, once.
template <class Builder>
void check_banned(const Builder& builder, const std::string& recipes, const char* name,
                  const char* reason) {
  CAPTURE(recipes);
  const test::TemporaryFolder folder;
  sd::Context gpu;
  const sd::PlanCache cache(folder / "plans");
  const std::string older_key = key_of(builder, gpu.state()->machine);
  for (const std::string& key : {older_key, older_key + "; " + edition}) {
    CacheAccess::put(cache, key, recipes, /*replace=*/false);
    gpu.use_cache(sd::PlanCache(cache.path(), read_only));
    CHECK_REFUSED(builder.build(gpu), sd::Unsupported, "read-only", name, reason);
  }
  gpu.use_cache(cache);
  const sd::Report again = test::check_built(gpu, builder);
  INFO(again);
  CHECK(again.origin == sd::Origin::heuristics);
  CHECK_THAT(again.to_string(), ContainsSubstring("could not be used"));
  gpu.use_cache(sd::PlanCache(cache.path(), read_only));
  CHECK(builder.build(gpu).explain().origin == sd::Origin::cache);
}

TEST_CASE("a stored recipe with an engine that is known to be wrong is planned again", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  check_banned(sd::convolution<sd::half>()
                   .input(test::nhwc({1, 3, 32, 32}))
                   .filter(test::nhwc({64, 3, 7, 7}))
                   .stride(2)
                   .padding(3),
               "cuDNN, channels last|0|eng47;", "eng47", "overflows");
}

TEST_CASE("a stored recipe with an FFT is planned again", "[gpu]") {
  REQUIRE_GPU();
  const auto conv =
      sd::convolution<float>().input({1, 128, 14, 14}).filter({128, 128, 5, 5}).padding(2);
  const sd::Report allowed = conv.policy(sd::Policy().allow_fft()).check(sd::Context());
  INFO(allowed);
  REQUIRE(allowed.ok());
  if (!allowed.plans[0].steps[0].inexact) SKIP("cuDNN ranks no FFT first here");
  check_banned(conv, recipe_text(allowed), "(FFT)", "allow_fft()");
}

TEST_CASE("a stored recipe whose split-K drops terms is planned again", "[gpu]") {
  REQUIRE_GPU();
  constexpr std::int64_t terms = 2561;
  const auto ref = [](const sd::Layout& layout) {
    return TensorRef{0, sd::DataType::float16, layout, 16};
  };
  const sd::Layout left = sd::Layout({terms, 64}).transposed();
  const BlasMatmul matmul(std::make_shared<const Blas>(),
                          {ref(left), ref({terms, 64}), ref({64, 64})}, {});
  for (const BlasMatmul::Algorithm& algorithm : matmul.algorithms(32 << 20, 8)) {
    const BlasMatmul::Traits traits = matmul.traits_of(algorithm);
    if (traits.id != 66 || traits.splits == 1 || terms / traits.splits % 64 != 0) continue;
    const auto builder = sd::linear<sd::half>().input(left).weight(left);
    return check_banned(builder, "matrix product|0|" + matmul.text_of(algorithm) + ';',
                        "cuBLASLt's algorithm 66", "drop the last terms");
  }
  SKIP("cuBLASLt offers no faulty split here");
}

TEST_CASE("an older release's untuned choice is made again, and its tuned one is kept", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  const auto conv =
      sd::convolution<float>().input({2, 16, 20, 20}).filter({16, 1, 3, 3}).groups(16);
  const sd::Policy tuned = sd::Policy().tuned();
  for (const sd::Policy& policy : {sd::Policy(), tuned})
    CacheAccess::put(sd::PlanCache(folder / "plans"), key_of(conv, gpu.state()->machine, policy),
                     "direct|0;", /*replace=*/false);

  const bool writes = GENERATE(true, false);
  gpu.use_cache(writes ? sd::PlanCache(folder / "plans")
                       : sd::PlanCache(folder / "plans", read_only));
  const sd::Report report = test::check_built(gpu, conv);
  CHECK(report.plans[0].route != "direct");
  CHECK((report.to_string().find("an older release") == std::string::npos) == writes);
  CHECK(conv.policy(tuned).build(gpu).explain().plans[0].route == "direct");
}

TEST_CASE("a read-only cache serves a graph that an older release cut otherwise", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  sd::Graph g;
  const sd::Symbol x = g.input<float>({8});
  g.output(x * 2 + x * 3);
  CacheAccess::put(sd::PlanCache(folder / "plans"), "plan of some piece", "elementwise|0;",
                   /*replace=*/false);
  gpu.use_cache(sd::PlanCache(folder / "plans", read_only));
  CHECK_THAT(g.build(gpu).explain().to_string(), ContainsSubstring("an older release"));

  const auto after_a_write_to = [&](const char* file) {
    gpu.use_cache(sd::PlanCache(folder / file));
    static_cast<void>(sd::softmax<float>().input({2, 8}).build(gpu));
    gpu.use_cache(sd::PlanCache(folder / file, read_only));
  };
  after_a_write_to("plans");
  CHECK(g.check(gpu).ok());
  after_a_write_to("new plans");
  CHECK_REFUSED(g.build(gpu), sd::Unsupported, "read-only", "has no plan");
}

TEST_CASE("a stored recipe that names no tiling gets the best", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  const auto conv = sd::convolution<float>()
                        .input({2, 16, 20, 20})
                        .filter({16, 1, 3, 3})
                        .groups(16)
                        .policy(sd::Policy().tuned());
  const sd::PlanCache cache(folder / "plans");
  CacheAccess::put(cache, key_of(conv, gpu.state()->machine, sd::Policy().tuned()),
                   "register tiles|0;", /*replace=*/false);
  gpu.use_cache(cache);
  const sd::Report report = test::check_built(gpu, conv);
  CHECK(report.origin == sd::Origin::cache);
  CHECK_THAT(report.plans[0].steps[0].id, StartsWith("tile"));
}

TEST_CASE("a plan from before backward_activation could accumulate is still found", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  const auto layer = sd::linear<float>()
                         .input({4, 8})
                         .weight({8, 8})
                         .activation(sd::Activation::relu())
                         .training();
  const std::string key = key_of(layer, gpu.state()->machine, sd::Policy().tuned());
  CHECK_THAT(key, ContainsSubstring("backward_activation:") &&
                      !ContainsSubstring("backward_activation (acc"));
  sd::Report older = layer.check(gpu);
  older.plans.pop_back();
  CacheAccess::put(sd::PlanCache(folder / "plans"), key, sd::detail::recipe_text(older),
                   /*replace=*/false);
  gpu.use_cache(sd::PlanCache(folder / "plans", read_only));
  CHECK(test::check_built(gpu, layer.policy(sd::Policy().tuned())).origin == sd::Origin::cache);
}

TEST_CASE("a kernel that a read-only cache lacks is compiled in memory", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  const auto pooling = sd::max_pooling<float>().input({2, 3, 8, 8}).window({2, 2});
  CacheAccess::put(sd::PlanCache(folder / "plans"),
                   key_of(pooling, gpu.state()->machine) + "; " + edition, "direct|0;",
                   /*replace=*/false);
  const auto size = std::filesystem::file_size(folder / "plans");
  gpu.use_cache(sd::PlanCache(folder / "plans", read_only));
  const sd::Report report = test::check_built(gpu, pooling);
  CHECK(report.origin == sd::Origin::cache);
  CHECK_THAT(report.to_string(), ContainsSubstring("was compiled"));
  CHECK(std::filesystem::file_size(folder / "plans") == size);
}

}  // namespace stored_recipe_test
