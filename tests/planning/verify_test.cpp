// verify(), and what a build proves on a platform that no sweep has covered.

#include <safednn/detail/planner/proof.hpp>
#include <safednn/ops/common/blas_product.hpp>

#include "ops/random_problems.hpp"
#include "support/kernels.hpp"

namespace verify_test {

using Half = sd::half;
using sd::detail::CallDefinition;
using sd::detail::Route;
using sd::detail::TensorRef;

/// It takes cuBLASLt for one that no sweep has covered, and from before the erratum for dropped
/// terms.
sd::Context unproven(const std::optional<sd::PlanCache>& cache = {}) {
  sd::Context gpu;
  gpu.state()->cublas = 120000;
  if (cache) gpu.use_cache(*cache);
  return gpu;
}

/// 2,561 terms make cuBLASLt split the sum, and then forget the last one.
auto long_product() {
  return sd::matmul<Half>()
      .left(sd::Layout({2561, 64}).transposed())
      .right({2561, 64})
      .policy(sd::Policy().only_route("matrix product"));
}

TEST_CASE("only what the sweeps have run on counts as covered") {
  using sd::detail::is_covered;
  sd::detail::Platform on{90, 132, 91900};
  CHECK(is_covered(on, std::nullopt));
  CHECK(is_covered(on, 130100));
  CHECK_FALSE(is_covered(on, 130101));
  CHECK_FALSE(is_covered({90, 132, 91901}, std::nullopt));
  CHECK_FALSE(is_covered({89, 132, 91900}, std::nullopt));
  on.architecture = 80;
  CHECK_FALSE(is_covered(on, std::nullopt));
}

TEST_CASE("without its erratum, a product that drops terms is still passed over", "[gpu]") {
  REQUIRE_GPU();
  if (sd::detail::hardware_of(0) != 90) SKIP("the fault is known only on Hopper");
  const test::TemporaryFolder folder;
  for (const bool is_first : {true, false}) {
    const sd::Context gpu = unproven(sd::PlanCache(folder / "cache"));
    const auto product = long_product().build(gpu);
    const sd::Report report = product.explain();
    INFO(report);
    CHECK_THAT(report.plans[0].check, StartsWith("agrees with the plain route"));
    CHECK((report.to_string().find("gives wrong values, off by 1 ") != std::string::npos) ==
          is_first);
    CHECK((gpu.state()->kernels.size() > 0) == is_first);  // The verdict is in the file.
    const auto a = gpu.upload(test::filled<Half>({64, 2561}, 1), product.spec().left());
    sd::HostTensor<Half> last({2561, 64});
    std::fill(last.values().end() - 64, last.values().end(), Half(1.0F));
    test::check_equal(gpu.download(product(a, gpu.upload(last))), test::filled<Half>({64, 64}, 1));
  }
}

/// Its step is right alone, but leaves out the last term of the call.
CallDefinition faulty_product(std::int64_t rows, bool adds) {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  CallDefinition call({Call::forward, adds}, sd::DataType::float32, 16);
  const TensorRef a = call.input("a", {1, rows, 512}), b = call.input("b", {1, 512, 512});
  const TensorRef y = call.operand(call.parameter("y", gradient_access(adds), {1, rows, 512}));
  const BlasProduct whole{a, b, y, adds ? std::optional(y) : std::nullopt};
  BlasProduct shorter = whole;
  shorter.a = a.narrowed(2, 0, 511);
  shorter.b = b.narrowed(1, 0, 511);
  call.isolate(matmul_step("multiply", shorter), RowReductionKernel(product_rows(whole)).call());
  return call;
}

TEST_CASE("a wrong plan fails its verification, whatever its size", "[gpu]") {
  REQUIRE_GPU();
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  const CallDefinition call = faulty_product(GENERATE(8, 60000), GENERATE(false, true));
  const auto extent = GENERATE(Verifier::Extent::sample, Verifier::Extent::whole);
  const sd::Context gpu;
  ContextState& context = *gpu.state();
  const PlannedCall planned = plan_by_heuristics({context.handle.get(), &context.kernels},
                                                 sd::Policy().only_route("multiply"), call);
  sd::Report unchecked;
  unchecked.plans = {planned.report};
  const sd::Report found = verified(context, unchecked, [&](std::size_t) {
    return Verifier(context, extent).check(call, planned.plan, planned.report, {});
  });
  CHECK_THAT(found.error,
             ContainsSubstring("off by 1 on whole numbers") && ContainsSubstring("only_route()"));
}

TEST_CASE("no chain hides a dropped term, and none makes a right plan wrong", "[gpu]") {
  REQUIRE_GPU();
  if (sd::detail::hardware_of(0) != 90) SKIP("the fault is known only on Hopper");
  const int terms = GENERATE(2561, 2560);
  sd::Graph g;
  const sd::Symbol y =
      g.apply(sd::matmul<Half>(), g.input<Half>(sd::Layout({terms, 64}).transposed()),
              g.input<Half>({terms, 64}));
  g.output(GENERATE(true, false) ? sigmoid(y) : log(y));
  const sd::FusedGraph fused =
      g.policy(sd::Policy().only_route("matrix product")).build(unproven());
  INFO(fused.explain());
  CHECK((fused.explain().to_string().find("gives wrong values") != std::string::npos) ==
        (terms == 2561));
  CHECK_THAT(fused.verify().error, Equals(""));
}

TEST_CASE("a large plan is proved on a sample, and verify() compares all of it", "[gpu]") {
  REQUIRE_GPU();
  const auto layer = sd::linear<Half>()
                         .input({8192, 1024})
                         .weight({2048, 1024})
                         .training()
                         .policy(sd::Policy().only_route("matrix product"))
                         .build(unproven());
  INFO(layer.explain());
  const sd::Report whole = layer.verify();
  CHECK_THAT(whole.error, Equals(""));
  CHECK(whole.plans.at(0).route == "matrix product");
  for (std::size_t i = 0; i < whole.plans.size(); ++i) {
    if (whole.plans[i].route != "matrix product") continue;
    CHECK_THAT(layer.explain().plans[i].check, EndsWith("on a sample"));
    CHECK(whole.plans[i].check == "agrees with the plain route \"direct\"");
  }
}

TEST_CASE("a borrowed plan is not proved", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu = unproven();
  auto product = sd::dynamic(
      gpu,
      [](const sd::Layout& x) {
        return sd::linear<Half>().input(x).weight({64, 64}).policy(
            sd::Policy().only_route("matrix product"));
      },
      sd::DynamicOptions().borrow_nearest());
  CHECK_FALSE(product.at({64, 64})->explain().plans[0].check.empty());
  const sd::Report near = product.at({72, 64})->explain();
  CHECK(near.origin == sd::Origin::borrowed);
  CHECK(near.plans[0].check.empty());
}

TEST_CASE("where memory is short, the proof is skipped, and explain() says so", "[gpu]") {
  REQUIRE_GPU();
  const auto huge = sd::linear<Half>()
                        .input({1 << 24, 8192})
                        .weight({64, 8192})
                        .policy(sd::Policy().only_route("matrix product"));
  const auto layer = huge.build(unproven());
  CHECK_THAT(layer.explain().to_string(),
             ContainsSubstring("not verified, since there is no memory"));
}

TEST_CASE("verify() says what it cannot check", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  CHECK(sd::softmax<float>().input({4, 9}).build(gpu).verify().plans[0].check ==
        "is the plain route itself");
  REQUIRE_FULL_CUDNN();
  const auto lstm = sd::lstm<float>().input({2, 3, 4}).hidden_size(4).weights(sd::init::xavier(1));
  CHECK_THAT(lstm.build(gpu).verify().plans[0].check,
             StartsWith("not verified, since no plain kernel"));
}

TEST_CASE("no right plan fails its proof", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = unproven();
  gpu.state()->cublas = 130199;  // It has the errata.
  test::sweep(64, [&](test::Random& random) {
    const auto check = [&](const auto& builder, const char* route) {
      const auto chosen = builder.policy(sd::Policy().only_route(route));
      const sd::Report report = chosen.check(gpu);
      INFO(report);
      CHECK_THAT(report.to_string(),
                 !ContainsSubstring("wrong values") && !ContainsSubstring("not verified"));
      if (!report.ok()) CHECK_FALSE(chosen.check(sd::GpuProfile::of_device(0)).ok());
      test::Sweep::count("proved", report.ok() ? 1 : 0);
    };
    const sd::DataType type =
        random.pick({sd::DataType::float16, sd::DataType::bfloat16, sd::DataType::float32});
    const std::int64_t n = random.between(1, 40), c = 8 * random.between(1, 32),
                       side = random.between(7, 60);
    const auto lay = [&, last = random.one_in(2)](const sd::Shape& shape) {
      return last ? test::nhwc(shape) : sd::Layout(shape);
    };
    const sd::Shape heads{n, 4, 8 * side, 64};
    switch (random.problem() % 4) {
      case 0:
        return check(sd::convolution(type)
                         .input(lay({n, c, side, side}))
                         .filter(lay({64, c, 3, 3}))
                         .stride(random.between(1, 2))
                         .bias()
                         .activation(sd::Activation::relu())
                         .training(),
                     "cuDNN");
      case 1:
        return check(sd::linear(type)
                         .input({n, side, 8 * c})
                         .weight({c + 3, 8 * c})
                         .bias()
                         .residual()
                         .training(),
                     "matrix product");
      case 2:
        return check(sd::attention(type)
                         .query(heads)
                         .key(heads)
                         .value(heads)
                         .causal(random.one_in(2))
                         .key_lengths(random.one_in(2))
                         .training(),
                     random.one_in(3) ? "matrix products" : "flash attention");
      default:
        return check(sd::multi_head_attention(type)
                         .heads(4)
                         .query({n, side, 128})
                         .weights(sd::init::xavier(1))
                         .training(),
                     random.pick({"", "flash attention", "matrix products"}));
    }
  });
}

}  // namespace verify_test
