#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace sampling_test {

using Values = sd::HostTensor<double>;
using Ids = std::vector<std::int32_t>;

constexpr double infinity = std::numeric_limits<double>::infinity();

Values example() { return {{8}, {1, 3, -infinity, 2, 0.5, 2, 2.5, -1}}; }

TEST_CASE("sampling's probabilities match those of transformers") {
  const auto builder = sd::sampling<double>().input({8}).seed(1);
  const auto check = [](const auto& one, const std::vector<double>& expected) {
    INFO(one.spec());
    test::check_judgement(
        test::judge(sd::reference::probabilities(one.spec(), example()), {{8}, expected}, {1e-7}));
  };
  check(builder, {0, 1, 0, 0, 0, 0, 0, 0});
  check(builder.top_p(0), {0, 1, 0, 0, 0, 0, 0, 0});
  check(builder.temperature(0.7),
        {0.0279112, 0.4859817, 0, 0.116466, 0.0136637, 0.116466, 0.2379083, 0.001603014});
  check(builder.top_k(3), {0, 0.4269327, 0, 0.1570598, 0, 0.1570598, 0.2589478, 0});
  check(builder.top_p(0.9), {0, 0.4269327, 0, 0.1570598, 0, 0.1570598, 0.2589478, 0});
  check(builder.temperature(2).top_k(5).top_p(0.85),
        {0, 0.33424, 0, 0.2027268, 0, 0.2027268, 0.2603064, 0});
  // There, all of this goes to whichever of the tie its sort puts first.
  const double shared = 0.1863237 / 2;
  check(builder.top_p(0.7), {0, 0.5064804, 0, shared, 0, shared, 0.3071959, 0});
}

TEST_CASE("sampling's reference draws each token as often as its probability") {
  constexpr std::int64_t rows = 20000;
  const Values row = example();
  Values logits({rows, 8});
  for (std::size_t i = 0; i < logits.values().size(); ++i) logits.values()[i] = row.values()[i % 8];
  const auto builder = sd::sampling<double>().input(logits.shape()).seed(3);
  for (const auto& one : {builder.temperature(1.5), builder.top_p(0.7)}) {
    const Ids ids = sd::reference::forward(one.spec(), logits).values();
    const Values expected = sd::reference::probabilities(one.input({8}).spec(), row);
    for (std::int32_t id = 0; id < 8; ++id) {
      const double mean = rows * expected.at({id});
      CHECK_THAT(static_cast<double>(std::count(ids.begin(), ids.end(), id)),
                 WithinAbs(mean, 4 * std::sqrt(mean)));
    }
  }
}

TEST_CASE("greedy sampling takes the first of the largest, and needs no seed") {
  const Values logits({2, 3}, {1, 5, 5, -infinity, -infinity, -9});
  const auto builder = sd::sampling<double>().input(logits.shape());
  for (const auto& one : {builder, builder.temperature(0).top_k(2)})
    CHECK(sd::reference::forward(one.spec(), logits).values() == Ids{1, 2});
}

TEST_CASE("sampling's mistakes are refused with their fixes") {
  const auto builder = sd::sampling<double>().input({2});
  CHECK_REFUSED(builder.input(sd::Shape()).spec(), sd::InvalidArgument, "(...,vocabulary)");
  CHECK_REFUSED(builder.input({3, 0}).spec(), sd::InvalidArgument, "from 1");
  CHECK_REFUSED(builder.top_k(1).spec(), sd::InvalidArgument, ".seed(n)");
  CHECK_REFUSED(builder.seed(1).temperature(-1).spec(), sd::InvalidArgument, "temperature(-1)");
  CHECK_REFUSED(builder.seed(1).top_k(0).spec(), sd::InvalidArgument, "top_k(0)");
  CHECK_REFUSED(builder.seed(1).top_p(90).spec(), sd::InvalidArgument, "top_p(90)", "0 to 1");
  CHECK_REFUSED(sd::reference::forward(builder.spec(), Values({2}, {0, infinity})),
                sd::InvalidArgument, "finite");
  CHECK_REFUSED(sd::reference::forward(builder.spec(), test::filled<double>({2}, -infinity)),
                sd::InvalidArgument, "no finite");
}

TEST_CASE("sampling's kernels compile, and all the stages of a split row are one") {
  std::set<std::string> compiled;
  const auto builder = sd::sampling<sd::bfloat16>().input({1, 128256}).seed(1);
  for (const auto& one : {builder, builder.temperature(0.7), builder.top_k(50).top_p(0.9)})
    test::compile_kernels(sd::detail::calls_of(one.spec()), compiled);
  CHECK(compiled.size() == 3 * 2 + 1);  // The last moves the generator on.
  test::compile_kernels(
      sd::detail::calls_of(
          sd::sampling<double>().input({2, 3, 500000001}).top_p(0.5).seed(1).spec()),
      compiled);
}

/// With ties, masked tokens, and both zeros. The last of each row is finite.
Values random_logits(const sd::Shape& shape, sd::DataType type, test::Random& random) {
  Values logits = random.values(shape, sd::DataType::float64);
  const double scale = random.pick({0.0, 0.01, 3.0, 12.0, 3000.0}),
               shift = random.pick({0, 0, -40, 9});
  const bool is_coarse = random.one_in(4);
  const double masked_below = random.pick({-2.0, -2.0, 0.0, 0.999});
  std::int64_t count = 0;
  for (double& logit : logits.values()) {
    const bool is_masked = ++count % shape[shape.rank() - 1] != 0 && logit < masked_below;
    logit = is_coarse ? std::round(scale * logit) : scale * logit;
    logit = is_masked ? -infinity : shift != 0 ? logit + shift : logit;
  }
  return test::rounded_to(type, logits);
}

TEST_CASE("random samplings match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(144, [&](test::Random& random) {
    test::Random family = random.family();
    const sd::DataType type = family.float_type();
    const bool is_odd = family.one_in(3), is_strided = family.one_in(5);
    const std::int64_t length =
        is_odd ? random.pick({1, 7, 2049, 50257}) : random.pick({8, 1000, 2048, 6000, 128256});
    const sd::Shape shape{random.between(2, length > 9999 ? 3 : 24), length};
    const sd::Generator generator(gpu, static_cast<std::uint64_t>(random.between(0, 1 << 30)));
    auto builder = sd::sampling(type).generator(generator).input(
        is_strided ? random.any_strides(shape, false) : sd::Layout(shape));
    if (is_strided) builder = builder.output(random.any_strides({shape[0]}, false));
    const std::size_t kind = random.problem() % test::Random::families % 5;
    if (kind > 0) builder = builder.temperature(random.pick({1e-6, 0.6, 1.0, 1.0, 50.0}));
    if (kind == 2 || kind == 4) builder = builder.top_k(random.pick({1, 2, 5, 50, 999}));
    if (kind >= 3) builder = builder.top_p(random.pick({0.0, 0.25, 0.5, 0.9, 0.999}));

    const test::Guarded logits(gpu, type, builder.spec().input(), 16,
                               random_logits(shape, type, random));
    const sd::RandomState state = generator.state();
    const Ids expected = sd::reference::forward(builder.spec(), logits.initial(), state).values();
    for (const sd::Policy& policy : {sd::Policy(), sd::Policy().workspace_limit(0)}) {
      const auto sampling = builder.policy(policy).build(gpu);
      INFO(sampling.spec() << ", " << policy);
      generator.restore(state);
      CHECK(gpu.download(sampling(logits.view())).values() == expected);
    }
  });
}

TEST_CASE("sampling reports a row with NaN, +infinity or nothing finite", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const std::int64_t length = GENERATE(8, 5000);
  const auto builder = sd::sampling<float>().input({2, length}).seed(1);
  for (const auto& one : {builder, builder.top_k(3).top_p(0.9)}) {
    const auto sampling = one.build(gpu);
    for (const double bad : {std::nan(""), -std::nan(""), infinity, -infinity}) {
      Values logits = test::filled<double>({2, length}, -infinity);
      logits.values()[5] = 1;
      logits.values().back() = bad;
      if (bad != -infinity) logits.values().last(2)[0] = 1;
      const auto ids = sampling(gpu.upload(logits.cast<float>()));
      CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, "value 1 in sampling's",
                    "no finite logit");
      CHECK(gpu.download(ids).values() == Ids{5, 0});
    }
  }
}

TEST_CASE("each replay of a graph with sampling draws the next numbers", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto logits = random.tensor<sd::bfloat16>({1, 128256});
  const sd::Generator generator(gpu, 7);
  const auto builder = sd::sampling<sd::bfloat16>().top_k(500).top_p(0.9).generator(generator);
  sd::Graph g;
  g.output(g.apply(builder, g.input<sd::bfloat16>(logits.shape())));
  const sd::FusedGraph choose = g.build(gpu);
  const auto x = gpu.upload(logits);
  sd::Tensor<std::int32_t> id = gpu.uninitialized<std::int32_t>({1});
  const sd::CudaGraph step(gpu, [&] { choose.forward({x}, {id}); });
  for (std::uint64_t i = 0; i < 4; ++i) {
    step.replay();
    const sd::RandomState before{7, i * 128256};
    test::check_equal(gpu.download(id),
                      sd::reference::forward(builder.input(logits.shape()).spec(), logits, before));
  }
}

}  // namespace sampling_test
