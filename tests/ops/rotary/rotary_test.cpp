#include <iomanip>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace rotary_test {

using Values = sd::HostTensor<double>;
using Positions = sd::HostTensor<std::int32_t>;

void check_close(const std::vector<double>& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    CHECK_THAT(actual[i], WithinRel(expected[i], 2e-6));
}

// The expected values are those of transformers 5.27.
TEST_CASE("rotary's reference and its gradient match Llama's and GPT-J's") {
  const Values x({1, 1, 2, 6}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  const auto builder = sd::rotary<double>().input(x.shape());
  const sd::RotarySpec llama = builder.positions({1}).spec();
  check_close(sd::reference::forward(llama, x, Positions({1}, {3})).values(),
              {-1.554472, 1.286651, 2.961158, -3.81885, 5.229199, 6.019265, 2.99252, 5.831926,
               8.896255, -11.83405, 12.28774, 12.07711});
  check_close(sd::reference::backward(llama, x, Positions({1}, {3})).values(),
              {-0.4255125, 2.674632, 3.038717, -4.10109, 4.674007, 5.980485, -12.14353, 9.893097,
               9.103078, -1.238819, 9.334164, 11.922});
  const sd::RotarySpec gpt_j = builder.positions({1, 2}).interleaved().rotated(4).spec();
  check_close(sd::reference::forward(gpt_j, x, Positions({1, 2}, {7, 2})).values(),
              {-0.5600709, 2.164791, 2.712882, 4.200033, 5, 6, -10.18741, 3.035907, 8.798214,
               10.17799, 11, 12});
  test::check_equal(sd::reference::forward(builder.spec(), x),
                    sd::reference::forward(llama, x, Positions({1})));
}

TEST_CASE("rotary's scaled frequencies match those of transformers") {
  const auto builder = sd::rotary<float>().input({1, 1, 1, 16});
  const auto check = [](const auto& scaled, const std::vector<double>& frequencies,
                        double amplitude) {
    const sd::RotarySpec spec = scaled.spec();
    INFO(spec);
    check_close(spec.rotation().frequencies(), frequencies);
    CHECK(spec.rotation().amplitude() == Approx(amplitude));
  };
  check(builder.linear_scaling(4),
        {0.25, 0.07905694, 0.025, 0.007905695, 0.0025, 0.0007905695, 0.00025, 7.905695e-05}, 1);
  check(builder.base(5e5).llama3_scaling(32, 1, 4, 8192),
        {1, 0.1939228, 0.03760603, 0.007292665, 0.0004295567, 8.570256e-06, 1.661967e-06,
         3.222933e-07},
        1);
  check(builder.yarn_scaling(32, 4096),
        {1, 0.3162278, 0.1, 0.02396414, 0.00515625, 0.0008646853, 3.125e-05, 9.882118e-06},
        1.3465736);
  check(builder.amplitude(2).yarn_scaling(32, 4096, 16, 2, /*truncate=*/false),
        {1, 0.3162278, 0.1, 0.03162278, 0.005817091, 0.0001434289, 3.125e-05, 9.882118e-06}, 2);
  check(builder.rotated(4).frequencies({3, 0}), {3, 0}, 1);
}

TEST_CASE("rotary's mistakes are refused with their fixes") {
  const auto builder = sd::rotary<float>().input({2, 3, 5, 8});
  CHECK_REFUSED(builder.input({2, 5, 8}).spec(), sd::InvalidArgument, "(batch,heads,tokens,width)");
  CHECK_REFUSED(builder.input({2, 3, 5, 7}).spec(), sd::InvalidArgument, "7 of", ".rotated(n)");
  CHECK_REFUSED(builder.rotated(10).spec(), sd::InvalidArgument, "10 of a head's 8");
  CHECK_REFUSED(builder.positions({5}).spec(), sd::InvalidArgument, "Give [2]", "or [2,5]");
  CHECK_REFUSED(builder.base(0).spec(), sd::InvalidArgument, "base(0)");
  CHECK_REFUSED(builder.amplitude(-1).spec(), sd::InvalidArgument, "amplitude(-1)");
  CHECK_REFUSED(builder.linear_scaling(0.25).spec(), sd::InvalidArgument, "from 1");
  CHECK_REFUSED(builder.llama3_scaling(8, 4, 1, 8192).spec(), sd::InvalidArgument, "low < high");
  CHECK_REFUSED(builder.yarn_scaling(8, 0).spec(), sd::InvalidArgument, "original length 0");
  CHECK_REFUSED(builder.yarn_scaling(8, 64, 1, 32).spec(), sd::InvalidArgument,
                "beta_slow < beta_fast");
  CHECK_REFUSED(builder.frequencies({1, 2}).spec(), sd::InvalidArgument, "each of the 4 pairs");
  CHECK_REFUSED(builder.base(100).frequencies({1, 2, 3, 4}).spec(), sd::InvalidArgument,
                "Leave one out");
  CHECK_REFUSED(sd::rotary(sd::DataType::int32).input({1, 1, 1, 2}).spec(), sd::InvalidArgument,
                "int32");
}

TEST_CASE("each of rotary's settings changes its key in a cache") {
  const auto b = sd::rotary<float>().input({1, 1, 1, 4});
  const std::vector all{b,
                        b.base(10001),
                        b.interleaved(),
                        b.rotated(2),
                        b.positions({1}),
                        b.amplitude(2),
                        b.linear_scaling(2),
                        b.llama3_scaling(2, 1, 4, 9),
                        b.yarn_scaling(2, 9),
                        b.yarn_scaling(2, 9, 32, 1, false),
                        b.frequencies({1, 2}),
                        b.frequencies({1, 2 + 1e-12})};
  std::set<std::string> keys;
  for (const auto& one : all) keys.insert(sd::detail::message(std::setprecision(17), one.spec()));
  CHECK(keys.size() == all.size());
}

TEST_CASE("rotary's kernels compile, and a new batch or length needs no other") {
  std::set<std::string> compiled;
  const auto builder = sd::rotary<sd::bfloat16>().training();
  for (const sd::Shape& shape : {sd::Shape{1, 8, 1, 64}, sd::Shape{7, 3, 100, 64}})
    test::compile_kernels(sd::detail::calls_of(builder.input(shape).positions({shape[0]}).spec()),
                          compiled);
  CHECK(compiled.size() == 2);  // The second accumulates.
  const auto partial = sd::rotary<double>().input({2, 1, 3, 7}).rotated(6).interleaved();
  test::compile_kernels(sd::detail::calls_of(partial.positions({1, 3}).spec()), compiled);
}

TEST_CASE("random rotary embeddings match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(144, [&](test::Random& random) {
    test::Random family = random.family();
    const sd::DataType type = family.float_type();
    const std::int64_t width = family.pick({2, 7, 24, 64, 80, 128});
    const sd::Shape shape{random.pick({0, 1, 1, 2, 3, 5}), random.between(1, 9),
                          random.pick({1, 1, 3, 33}), width};
    const bool is_strided = family.one_in(4), in_place = !is_strided && random.one_in(3);
    const auto layout = [&](bool may_broadcast) {
      if (is_strided) return random.any_strides(shape, may_broadcast);
      const sd::Layout tokens_first{shape[0], shape[2], shape[1], width};
      return random.one_in(2) ? sd::Layout(shape) : tokens_first.permuted({0, 2, 1, 3});
    };
    const sd::Layout input = layout(true);
    auto builder = sd::rotary(type)
                       .input(input)
                       .output(in_place ? input : layout(false))
                       .rotated(family.one_in(2)
                                    ? width / 2 * 2
                                    : std::max<std::int64_t>(width / family.pick({4, 6, 8}) * 2, 2))
                       .interleaved(family.one_in(2))
                       .training();
    if (family.one_in(2)) builder = builder.yarn_scaling(4, 1024);

    std::optional<Positions> positions;
    sd::Extras<void> extras;
    if (const std::int64_t rank = family.between(0, 2); rank > 0) {
      const sd::Shape own =
          rank == 1 ? sd::Shape{shape[0]} : sd::Shape{random.one_in(2) ? 1 : shape[0], shape[2]};
      positions = random.integers<std::int32_t>(own, -5, random.pick({100, 4'000'000}));
      const auto on_gpu = gpu.upload(*positions, random.any_strides(own, false));
      builder = builder.positions(on_gpu.layout());
      extras.add(sd::positions(on_gpu));
    }
    const auto rotary = builder.build(gpu);
    const sd::RotarySpec& spec = rotary.spec();
    INFO(spec);

    const test::Guarded x(gpu, type, input, 16, random), apart(gpu, type, spec.output());
    const test::Guarded& y = in_place ? x : apart;
    rotary.forward(x.view(), y.view(), extras);
    test::check_matches(y, sd::reference::forward(spec, x.initial(), positions));

    const test::Guarded dy(gpu, type, spec.output(), 16, random),
        dx(gpu, type, spec.input_gradient());
    Values expected = sd::reference::backward(spec, dy.initial(), positions);
    rotary.backward(dy.view(), dx.view(), extras);
    test::check_matches(dx, expected);
    rotary.backward(dy.view(), sd::accumulate(dx.view()), extras);
    for (double& value : expected.values()) value *= 2;
    test::check_matches(dx, expected);
  });
}

TEST_CASE("rotary's angles in float are accurate at the largest positions", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const Positions firsts({2}, {10'000'000, std::numeric_limits<std::int32_t>::max()});
  const auto x = test::filled<float>({2, 1, 3, 64}, 1);
  const auto rotary = sd::rotary<float>().input(x.shape()).positions({2}).build(gpu);
  const auto y = gpu.download(rotary(gpu.upload(x), sd::positions(gpu.upload(firsts))));
  test::check_judgement(test::judge(
      y.as<double>(), sd::reference::forward(rotary.spec(), x.as<double>(), firsts), {1e-6}));
}

}  // namespace rotary_test
