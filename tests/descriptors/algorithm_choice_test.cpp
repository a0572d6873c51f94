// Selecting an algorithm with a plan cache, pins and exclusions.

#include <safednn/detail/cudnn/algorithms.hpp>
#include <safednn/detail/io/cache_access.hpp>

#include "io/files.hpp"
#include "support/operands.hpp"

namespace algorithm_choice_test {

using sd::detail::message;

auto layer() {
  return sd::convolution<float>().input({2, 8, 9, 9}).filter({4, 8, 3, 3}).padding(1);
}

void check_forward(const sd::Context& gpu, const sd::ConvolutionDescriptor<float>& cd,
                   const sd::ForwardAlgorithm& algorithm) {
  test::Random random;
  const sd::ConvolutionSpec& spec = cd.spec();
  const test::Guarded x(gpu, spec.type(), spec.input(), 16, random),
      w(gpu, spec.type(), spec.filter(), 16, random), y(gpu, spec.type(), spec.output());
  sd::DeviceBuffer<std::byte> scratch(gpu, algorithm.workspace_bytes);
  sd::convolution_forward(gpu.handle(), cd, algorithm, {cd.input(), x.view()},
                          {cd.filter(), w.view()}, {cd.output(), y.view()}, sd::workspace(scratch));
  test::check_matches(y, sd::reference::forward(spec, x.initial(), w.initial()));
}

TEST_CASE("a rule about algorithms must make sense") {
  const sd::Policy pinned = sd::Policy().pin_engine("algo1");
  CHECK(message(pinned) == R"(Policy().pin_engine("algo1", "forward"))");
  CHECK_REFUSED(sd::Policy().pin_engine("algo1_k2=0"), sd::InvalidArgument, "\"algo1\"");
  CHECK_THAT(layer().policy(pinned).check(sd::GpuProfile::h100()).to_string(),
             ContainsSubstring("only descriptors have algorithms"));
  CHECK_REFUSED(sd::detail::strictest(pinned, sd::Policy().pin_engine("algo0")),
                sd::InvalidArgument, "Pin in one of them");
  CHECK_REFUSED(sd::detail::strictest({}, sd::Policy().pin_engine("algo0", "wgrad")),
                sd::InvalidArgument, "\"backward_filter\"");
}

TEST_CASE("algorithm selection takes a pinned algorithm, and no excluded one", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto cd = layer().descriptor();
  const auto select = [&](const sd::Policy& policy) {
    return sd::forward_algorithm(gpu.handle(), cd, policy);
  };
  for (const int id : {0, 1, 2}) {
    const sd::ForwardAlgorithm pinned = select(sd::Policy().pin_engine(message("algo", id)));
    CHECK(pinned.id == id);
    CHECK(pinned.engine.empty());
    check_forward(gpu, cd, pinned);
  }
  const sd::ForwardAlgorithm best = select({});
  const sd::Policy without = sd::Policy().exclude_engine(message("algo", +best.id));
  CHECK(select(without).id != best.id);
  CHECK_REFUSED(check_forward(gpu, layer().policy(without).descriptor(), best), sd::Unsupported,
                "excluded");
  CHECK_REFUSED(select(sd::Policy().pin_engine("algo4")), sd::Unsupported, "allow_fft()");
  CHECK_REFUSED(select(sd::Policy().pin_engine("algo1").exclude_engine("eng1")),
                sd::InvalidArgument, "does not tell");
  CHECK_REFUSED(sd::backward_data_algorithm(gpu.handle(), cd, sd::Policy().pin_engine("algo1")),
                sd::InvalidArgument, R"(pin_engine("algo1", "backward_data"))");
  for (const int id : {0, 1}) {
    const auto pin = [&](const char* call) {
      return sd::Policy().pin_engine(message("algo", id), call);
    };
    CHECK(sd::backward_data_algorithm(gpu.handle(), cd, pin("backward_data")).id == id);
    CHECK(sd::backward_filter_algorithm(gpu.handle(), cd, pin("backward_filter")).id == id);
  }
}

TEST_CASE("a checked call runs a pinned engine, and no excluded one", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto cd = layer().descriptor();
  const auto select = [&](const sd::Policy& policy) {
    return sd::forward_algorithm(gpu.handle(), cd, policy);
  };
  const std::string first = select(sd::Policy().exclude_engine("eng999")).engine;
  REQUIRE_THAT(first, StartsWith("eng"));
  const std::string family = first.substr(0, first.find('_'));
  const sd::ForwardAlgorithm second = select(sd::Policy().exclude_engine(family));
  CHECK(second.engine.substr(0, second.engine.find('_')) != family);
  check_forward(gpu, cd, second);
  CHECK(select(sd::Policy().pin_engine(second.engine)).engine == second.engine);
  CHECK_REFUSED(select(sd::Policy().pin_engine("eng999")), sd::Unsupported, "eng999");

  const auto strict = layer().policy(sd::Policy().pin_engine(first)).descriptor();
  check_forward(gpu, strict, sd::forward_algorithm(gpu.handle(), strict));
  CHECK_REFUSED(check_forward(gpu, strict, select({})), sd::Unsupported, "names no engine");
  CHECK_REFUSED(check_forward(gpu, strict, second), sd::Unsupported, second.engine);
}

TEST_CASE("a plan cache keeps an algorithm, and checks it as it would a new one", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  const auto cd = layer().descriptor();
  const sd::Policy policy = GENERATE(sd::Policy().tuned(), sd::Policy().exclude_engine("eng999"));
  const sd::PlanCache cache(folder / "plans");
  gpu.use_cache(cache);
  const sd::ForwardAlgorithm chosen = sd::forward_algorithm(gpu.handle(), cd, policy);
  CHECK(cache.statistics().misses == 1);

  sd::Handle handle;
  const sd::PlanCache deployed(folder / "plans", sd::PlanCache::Mode::read_only);
  handle.use_cache(deployed);
  const sd::ForwardAlgorithm again = sd::forward_algorithm(handle, cd, policy);
  CHECK(deployed.statistics().hits == 1);
  CHECK(std::tie(again.id, again.workspace_bytes, again.deterministic, again.engine) ==
        std::tie(chosen.id, chosen.workspace_bytes, chosen.deterministic, chosen.engine));
  CHECK_REFUSED(sd::backward_data_algorithm(handle, cd, policy), sd::Unsupported, "read-only",
                "backward_data");

  // The entry decides, unless it is nonsense or names an FFT.
  const std::string key = message("algorithm on ", sd::detail::describe_machine(gpu.device()), "; ",
                                  cd.spec(), "; Policy(); forward");
  const auto under = [&](const char* entry) {
    sd::detail::CacheAccess::put(cache, key, entry, /*replace=*/true);
    return sd::forward_algorithm(gpu.handle(), cd).id;
  };
  CHECK(under("0|1|") == 0);
  CHECK(under("2|1|") == 2);
  for (const char* const entry : {"4|1|", "99|1|", "x"}) CHECK(under(entry) < 3);
}

TEST_CASE("a read-only cache of the first release leaves algorithms to be chosen", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const test::TemporaryFolder folder;
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache(files::write(folder / "plans", files::contents(test::data_path(
                                                                 "cache/format-1-plans.cache"))),
                              sd::PlanCache::Mode::read_only));
  const auto cd = layer().descriptor();
  check_forward(gpu, cd, sd::forward_algorithm(gpu.handle(), cd));
}

}  // namespace algorithm_choice_test
