// Policy().quick_start(): the planner's and the tuner's decisions, and what a process then loads.

#include <safednn/detail/platform/loaded_libraries.hpp>

#include "detail/planner/scenario.hpp"
#include "ops/convolution/tile_cases.hpp"

namespace quick_start_test {

using namespace scenario;  // NOLINT(google-build-using-namespace)
using test::nhwc;

sd::Policy quick() { return sd::Policy().quick_start(); }

Lists own(const Offer& offer) { return {{offer}, {}, {}, /*needs_library=*/false}; }

TEST_CASE("a quick start takes the first route that needs no library, or tuned, the fastest") {
  const Lists library{{{"engine", 10}}};
  Scenario s;
  s.route("library", {library}).route("mixed", {own({"copy", 1}), library});
  s.route("slower", {own({"first kernel", 90})}).route("faster", {own({"second kernel", 70})});
  CHECK(s.plan().route == "library");
  CHECK(s.plan(sd::Policy().tuned()).route == "library");
  CHECK(s.plan(quick()).route == "slower");
  const sd::PlanReport tuned = s.plan(quick().tuned());
  CHECK(tuned.route == "faster");
  CHECK(tuned.trials.size() == 2);
}

TEST_CASE("a quick start gives way where no kernel of the library's keeps the policy") {
  Scenario s;
  s.heuristics({{"eng1", 50}, {"eng2", 40}}).route("own", {own({"kernel", 90, 100})});
  CHECK(s.engine(quick()) == "kernel");
  CHECK(s.engine(quick().workspace_limit(99)) == "eng1");
  CHECK(s.engine(quick().workspace_limit(99).tuned()) == "eng2");
  CHECK(s.engine(quick().only_route("only")) == "eng1");
  CHECK(s.engine(quick().pin_engine("eng2")) == "eng2");
}

TEST_CASE("a quick start takes the tile kernels, but no last resort") {
  REQUIRE_FULL_CUDNN();
  const auto route = [](const auto& builder) {
    return builder.policy(quick()).check(sd::GpuProfile::h100()).plans.at(0).route;
  };
  const auto conv = [](auto builder, int channels) {
    return builder.input(nhwc({32, channels, 56, 56})).filter(nhwc({64, channels, 3, 3}));
  };
  CHECK(route(conv(sd::convolution<sd::half>(), 64)) == "large tiles, no copy");
  CHECK_THAT(route(conv(sd::convolution<sd::half>(), 250)), StartsWith("large tiles"));
  CHECK(route(conv(sd::convolution<sd::half>(), 64).filter({64, 64, 3, 3})) ==
        "large tiles, repacked");
  CHECK(route(sd::linear<sd::half>().input({32, 2048}).weight({1000, 2048})) == "small tiles");
  CHECK(route(sd::linear<sd::half>().input({32, 100352}).weight({64, 100352})) ==
        "large tiles, split sums");
  CHECK(route(conv(sd::convolution<float>(), 64)) == "register tiles");
  CHECK_THAT(route(sd::convolution<sd::half>()
                       .input(nhwc({8, 128, 16, 28, 28}))
                       .filter(nhwc({128, 128, 3, 3, 3}))),
             StartsWith("cuDNN"));
  CHECK(route(sd::linear<float>().input({512, 512}).weight({512, 512})) == "matrix product");
  CHECK(route(sd::linear<sd::bfloat16>().input({32, 128, 384}).weight({1536, 384})) ==
        "large tiles, no copy");
}

TEST_CASE("a quick start gathers a stem's few channels before it pads them") {
  const auto stem = sd::convolution<sd::half>()
                        .input(nhwc({32, 3, 224, 224}))
                        .filter(nhwc({64, 3, 7, 7}))
                        .padding(3)
                        .policy(quick());
  const auto route = [](const auto& builder) {
    return builder.check(sd::GpuProfile::h100()).plans.at(0).route;
  };
  CHECK(route(stem.stride(2)) == "large tiles, strides gathered");
  CHECK(route(stem) == "large tiles, rows gathered");
}

bool has_loaded_engines() {
  const std::string files = sd::detail::join(sd::detail::loaded_paths(), " ");
  return files.find("cublasLt") != std::string::npos ||
         files.find("cudnn_engines") != std::string::npos;
}

TEST_CASE("a network that starts quickly loads neither cuBLASLt nor cuDNN's engines", "[gpu]") {
  test::require_large_tiles();
  const sd::Context gpu;
  if (has_loaded_engines()) SKIP("this process has loaded them already");

  test::Random random;
  sd::Graph g;
  const auto constant = [&](const sd::Shape& shape) {
    return g.constant<sd::half>(random.values(shape, sd::DataType::float16).as<float>());
  };
  const sd::Layout images = nhwc({8, 3, 64, 64});
  sd::Symbol x = g.input<sd::half>(images);
  x = relu(g.apply(sd::convolution<sd::half>().stride(2).padding(3), x, constant({64, 3, 7, 7})));
  x = g.apply(sd::max_pooling<sd::half>().window({3, 3}).stride(2).padding(1), x);
  x = relu(g.apply(sd::convolution<sd::half>().padding(1), x, constant({64, 64, 3, 3})) + x);
  x = g.apply(sd::reduction<sd::half>(sd::Reducer::mean).axes({2, 3}), x);
  g.output(g.apply(sd::linear<sd::half>(), x, constant({1000, 64})));

  const sd::HostTensor<double> values = random.values(images.shape(), sd::DataType::float16);
  const auto input = gpu.upload(values.as<sd::half>(), images);
  const auto result = [&](const sd::Policy& policy) {
    return gpu.download_as<double>(g.policy(policy).build(gpu)(input));
  };
  const std::vector results{result(quick()), result(quick().tuned())};
  CHECK_FALSE(has_loaded_engines());
  const sd::HostTensor<double> expected = sd::reference::forward(g, {values})[0];
  for (const sd::HostTensor<double>& one : results)
    test::check_matches(one, expected, sd::DataType::float16, {});

  const auto product = sd::matmul<float>().left({64, 64}).right({64, 64});
  static_cast<void>(product.policy(sd::Policy().only_route("matrix product")).build(gpu));
  CHECK(has_loaded_engines());
}

}  // namespace quick_start_test
