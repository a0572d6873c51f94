// The routes that only the tuner takes, each forced in turn.

#include <safednn/detail/core/text.hpp>
#include <safednn/detail/planner/call_definition.hpp>

#include "ops/against_reference.hpp"
#include "ops/random_problems.hpp"
#include "support/kernels.hpp"

namespace reshaped_convolution_test {

bool reshapes(const std::string& route) {
  return sd::detail::starts_with(route, "matrix") || route.find("padded") != std::string::npos ||
         route.find("gathered") != std::string::npos;
}

/// The routes of a convolution's forward call that reshape it.
std::vector<std::string> routes_of(const sd::ConvolutionSpec& spec) {
  const std::vector<sd::detail::CallDefinition> calls = sd::detail::calls_of(spec);
  std::vector<std::string> names;
  for (const auto& route : calls[0].routes()) {
    if (reshapes(route.name)) names.push_back(route.name);
  }
  return names;
}

TEST_CASE("each kind of problem is offered the reshaping that suits it") {
  using Names = std::vector<std::string>;
  const auto of = [](const sd::Shape& x, const sd::Shape& w, int stride, int groups = 1) {
    return routes_of(
        sd::convolution<sd::half>().input(x).filter(w).stride(stride).groups(groups).spec());
  };
  CHECK(of({32, 3, 224, 224}, {64, 3, 7, 7}, 2) ==
        Names{"cuDNN, channels padded", "cuDNN, strides gathered", "large tiles, strides gathered",
              "cuDNN, rows gathered", "large tiles, rows gathered", "large tiles, channels padded",
              "matrix product of patches"});
  CHECK(of({32, 250, 56, 56}, {250, 250, 5, 5}, 1) ==
        Names{"cuDNN, channels padded", "large tiles, channels padded"});
  CHECK(of({32, 256, 14, 14}, {64, 256, 1, 1}, 1) == Names{"matrix product"});
  CHECK(of({32, 256, 14, 14}, {64, 256, 1, 1}, 2) == Names{"matrix product of patches"});
  CHECK(of({32, 96, 56, 56}, {192, 96, 2, 2}, 2) ==
        Names{"matrix product of patches", "matrix product of patches, channels last"});
  CHECK(of({32, 3, 14, 14}, {3, 1, 3, 3}, 1, 3).empty());
}

TEST_CASE("patches that are a little too large remain as a last resort, to be borrowed") {
  const auto is_last_resort = [](std::int64_t batch) -> std::optional<bool> {
    const auto builder =
        sd::convolution<sd::half>().input({batch, 512, 7, 7}).filter({512, 512, 3, 3}).padding(1);
    const std::vector<sd::detail::CallDefinition> calls = sd::detail::calls_of(builder.spec());
    for (const auto& route : calls[0].routes()) {
      if (route.name == "matrix product of patches") return route.last_resort;
    }
    return std::nullopt;
  };
  CHECK(is_last_resort(37) == false);
  CHECK(is_last_resort(38) == true);
  CHECK(is_last_resort(74) == true);
  CHECK_FALSE(is_last_resort(75).has_value());
}

TEST_CASE("a 1x1 convolution with a bias, a residual and a relu is one matrix product",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::DataType type = GENERATE(sd::DataType::float16, sd::DataType::float32);
  const auto builder = sd::convolution(type)
                           .input(test::nhwc({2, 32, 5, 7}))
                           .filter(test::nhwc({24, 32, 1, 1}))
                           .bias()
                           .activation(sd::Activation::relu())
                           .policy(sd::Policy().only_route("matrix product"));
  // In float or before Hopper, cuBLASLt's own ReLU may lose a NaN, so a kernel follows it.
  const std::size_t steps = type == sd::DataType::float16 && test::architecture() >= 90 ? 1 : 2;
  CHECK(test::check_built(gpu, builder).plans[0].steps.size() == steps);
  CHECK(test::check_built(gpu, builder.residual()).plans[0].steps.size() == steps);
}

TEST_CASE("the kernels of a stem's routes compile") {
  const auto stem = sd::convolution<sd::half>().input({2, 3, 16}).filter({8, 3, 7}).stride(2);
  const std::vector<sd::detail::CallDefinition> calls =
      sd::detail::calls_of(stem.training().spec());
  std::set<std::string> compiled;
  test::compile_kernels({calls[0], calls[1]}, compiled);
  CHECK(std::any_of(compiled.begin(), compiled.end(), [](const std::string& source) {
    return source.find("safednn_redo_nan_pixels") != std::string::npos;
  }));
}

TEST_CASE("an infinity stays in its windows when the strides are gathered", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Layout image = test::nhwc({2, 3, 32, 32}), filter = test::nhwc({8, 3, 7, 7});
  const auto stem = sd::convolution<sd::half>().input(image).filter(filter).stride(2).padding(3);
  const sd::Layout output = stem.spec().output();
  const auto with_infinity = [](const sd::Shape& shape, std::size_t at) {
    sd::HostTensor<double> values = test::filled<double>(shape, 1);
    values.values()[at] = std::numeric_limits<double>::infinity();
    return values;
  };
  const auto upload = [&](const sd::HostTensor<double>& values) {
    return gpu.upload(values.as<sd::half>(), test::nhwc(values.shape()));
  };
  const auto x = with_infinity(image.shape(), 16 * 32 + 16),
             w = test::filled<double>(filter.shape(), 1);
  const auto dy = with_infinity(output.shape(), 8 * 16 + 8),
             ones = test::filled<double>(output.shape(), 1);

  const sd::Policy gathered = sd::Policy().only_route("cuDNN, strides gathered");
  for (const sd::Policy& policy :
       {sd::Policy().quick_start(), gathered, sd::Policy().only_route("rows gathered")}) {
    const auto conv = stem.policy(policy).build(gpu);
    INFO(conv.explain());
    test::check_equal(gpu.download_as<double>(conv(upload(x), upload(w))),
                      sd::reference::forward(conv.spec(), x, w));
  }
  const auto block = stem.residual().policy(gathered).build(gpu);
  auto y = upload(ones);
  block.forward(upload(x), upload(w), y, sd::residual(y));
  test::check_equal(gpu.download_as<double>(y),
                    test::plus(sd::reference::forward(stem.spec(), x, w), ones));

  const auto up = sd::transposed_convolution<sd::half>()
                      .input(output)
                      .filter(filter)
                      .stride(2)
                      .padding(3)
                      .output_padding(1)
                      .policy(gathered)
                      .build(gpu);
  test::check_equal(gpu.download_as<double>(up(upload(dy), upload(w))),
                    sd::reference::forward(up.spec(), dy, w));
}

TEST_CASE("random convolutions match the reference when they are reshaped", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(400, [&](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      const std::vector<std::string> names = routes_of(builder.spec());
      if (names.empty()) return;
      const std::string& name = names[random.problem() % names.size()];
      const auto conv = test::on_route<decltype(builder.build(gpu))>(
          gpu, builder.spec(), policy.allow_reduced_precision_sums(random.one_in(2)),
          [&](const auto& routes) {
            return std::find_if(routes.begin(), routes.end(), [&](const auto& route) {
              return sd::detail::starts_with(name, route.name) && reshapes(route.name);
            });
          });
      test::check_against_reference(gpu, conv, random);
    });
  });
}

TEST_CASE("random convolutions match the reference when they are tuned", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(
      32,
      [&](test::Random& random) {
        test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
          const std::chrono::milliseconds budget(400);
          const sd::Report report =
              test::check_built(gpu, builder.policy(policy.tuning_budget(budget)));
          for (const sd::PlanReport& plan : report.plans)
            CHECK(plan.workspace_bytes <= policy.max_workspace());
        });
      },
      /*resizable=*/false);
}

}  // namespace reshaped_convolution_test
