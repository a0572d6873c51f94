#include "ops/attention/checks.hpp"
#include "ops/random_problems.hpp"

namespace attention_sweep_test {

using test::Random;

/// What a random attention and a random layer both draw. All of it comes from the generator of a
/// family of problems, which so share their kernels.
struct Drawn {
  explicit Drawn(Random& family)
      : type(family.one_in(3) ? family.pick({sd::DataType::float16, sd::DataType::bfloat16})
                              : family.float_type()),
        head_size(family.pick({8, 15, 16, 32, 40, 63, 64, 64, 65, 128, 3})),
        value_size(family.one_in(4) ? family.pick({5, 16, 64, 144, 300}) : head_size),
        dropout(family.one_in(5) ? 0.25 : 0),
        strided(family.one_in(4)),
        alignment(family.one_in(10) ? sd::size_of(type) : 16),
        policy(sd::Policy().deterministic(family.one_in(3))) {
    draw_sizes(family);
  }

  /// Only cuDNN's flash kernel is compiled again for other sizes.
  void draw_sizes(Random& random) {
    const auto length = [&](std::int64_t most) {
      return random.one_in(2) ? random.beside_a_tile(most) : random.pick({1, 2, 7, 10, 33});
    };
    batch = random.one_in(40) ? 0 : random.between(1, 3);
    key_heads = random.between(1, 2);
    heads = key_heads * random.pick({1, 1, 1, 2, 3});
    queries = length(128);
    keys = random.one_in(2) ? queries : length(queries <= 10 ? 1280 : 256);
  }

  [[nodiscard]] sd::Layout layout(Random& family, const sd::Shape& shape) const {
    Random random = family.branch();  // How many numbers it draws depends on the shape.
    if (strided && random.one_in(2)) return random.any_strides(shape, dropout == 0);
    if (random.one_in(2)) return shape;
    if (shape.rank() == 3) return sd::Layout{shape[1], shape[0], shape[2]}.permuted({1, 0, 2});
    return sd::Layout{shape[0], shape[2], shape[1], shape[3]}.permuted({0, 2, 1, 3});
  }

  template <class T, class Builder>
  [[nodiscard]] Builder with_scores(Random& random, Builder builder) const {
    const auto broadcast = [&] {
      const auto maybe = [&](std::int64_t extent) { return random.one_in(2) ? extent : 1; };
      return random.one_in(3) ? sd::Shape{queries, keys}
                              : sd::Shape{maybe(batch), maybe(heads), maybe(queries), keys};
    };
    builder = builder.alignment(alignment).dropout(dropout).seed(7).training(!random.one_in(4));
    if (random.one_in(4)) builder = builder.scale(0.2);
    if (random.one_in(2))
      builder = builder.causal(random.pick({sd::Diagonal::top_left, sd::Diagonal::bottom_right}));
    if (random.one_in(5)) {
      const std::int64_t before = random.between(0, 40);
      builder = builder.sliding_window(before, random.pick({0, 0, 5}));
      builder = builder.diagonal(random.pick({sd::Diagonal::top_left, sd::Diagonal::bottom_right}));
    }
    builder = builder.key_lengths(random.one_in(4));
    builder = builder.query_lengths(random.one_in(5));
    if (random.one_in(5)) {
      const sd::Shape shape = broadcast();
      builder = builder.bias(strided ? random.branch().any_strides(shape, true) : shape);
    }
    const std::int64_t mask = random.between(0, 9);
    if (mask == 0) return builder.mask(broadcast());
    if (mask == 1) return builder.mask(broadcast(), sd::accumulator_of(type));
    return mask == 2 ? builder.template mask<T>(broadcast()) : builder;
  }

  sd::DataType type;
  std::int64_t head_size, value_size;
  double dropout;
  bool strided;
  std::size_t alignment;
  sd::Policy policy;
  std::int64_t batch = 0, key_heads = 0, heads = 0, queries = 0, keys = 0;
};

/// With a cache, so that a family compiles its flash kernels once.
sd::Context caching_context() {
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache());
  return gpu;
}

/// Calls `visit(builder, policy)` with a valid attention.
template <class Visit>
void with_random_attention(Random random, const Drawn& d, const Visit& visit) {
  const sd::Layout q = d.layout(random, {d.batch, d.heads, d.queries, d.head_size});
  const sd::Layout k = d.layout(random, {d.batch, d.key_heads, d.keys, d.head_size});
  const sd::Layout v = d.layout(random, {d.batch, d.key_heads, d.keys, d.value_size});
  test::with_float_type(d.type, [&](auto zero) {
    using T = decltype(zero);
    auto builder = d.with_scores<T>(random, sd::attention<T>().query(q).key(k).value(v));
    const sd::Shape o = builder.spec().output().shape();
    if (d.strided) builder = builder.output(random.branch().any_strides(o, false));
    if (builder.spec().trains() && random.one_in(3))
      builder = builder.output_gradient(d.layout(random, o));
    visit(builder, d.policy);
  });
}

TEST_CASE("random attentions match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(96, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    const auto limit = family.pick<std::size_t>({0, 1 << 17, 1 << 19, 1 << 21});
    if (sd::size_of(d.type) != 2) d.draw_sizes(random);
    with_random_attention(family, d, [&](const auto& builder, const sd::Policy& policy) {
      test::check_against_reference(gpu, builder.policy(policy).build(gpu), random);
    });
    d.draw_sizes(random);
    with_random_attention(family, d, [&](const auto& builder, const sd::Policy& policy) {
      // Without the flash kernel. The direct route has no need of workspace.
      using Built = decltype(builder.build(gpu));
      typename Built::Arguments arguments;
      arguments.seed = 7;
      const auto limited = test::on_route<Built>(
          gpu, builder.spec(), limit == 1 << 21 ? policy : policy.workspace_limit(limit),
          [](const auto& routes) { return routes.size() > 2 ? routes.end() - 2 : routes.begin(); },
          arguments);
      CHECK((limit == 1 << 21 || limited.workspace_bytes() <= limit));
      test::check_against_reference(gpu, limited, random);
    });
  });
}

TEST_CASE("random short sequences match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(64, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    d.type = family.pick({sd::DataType::float16, sd::DataType::bfloat16});
    d.head_size = 8 * family.between(1, 8);
    d.value_size = family.one_in(2) ? d.head_size : 8 * family.between(1, 8);
    d.batch = std::max<std::int64_t>(d.batch, 1);
    d.keys = std::min<std::int64_t>(d.keys, 512);
    d.dropout = 0;
    d.strided = false;
    d.alignment = 16;
    with_random_attention(family, d, [&](const auto& builder, const sd::Policy& policy) {
      using Built = decltype(builder.build(gpu));
      // One of the passes may keep its first route, since they share the saved statistics.
      const int on_flash = family.pick({-1, -1, -1, 1, 2});
      int call = 0;
      const auto attention = test::on_route<Built>(
          gpu, builder.spec(), policy,
          [&](const auto& routes) { return routes.begin() + (call++ == on_flash ? 0 : 1); },
          typename Built::Arguments());
      call = 0;
      for (const sd::PlanReport& plan : attention.explain().plans)
        CHECK((call++ == on_flash || plan.route == "short sequences"));
      test::check_against_reference(gpu, attention, random);
    });
  });
}

TEST_CASE("random float attentions match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(48, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    d.type = sd::DataType::float32;
    d.alignment = std::max<std::size_t>(d.alignment, 4);
    d.head_size = 4 * family.between(1, family.one_in(4) ? 32 : 16);
    d.value_size = family.one_in(2) ? d.head_size : 4 * family.between(1, 16);
    d.draw_sizes(random);
    d.batch = std::max<std::int64_t>(d.batch, 1);
    with_random_attention(family, d, [&](const auto& builder, const sd::Policy& policy) {
      test::check_against_reference(gpu, builder.policy(policy.only_route("in float")).build(gpu),
                                    random);
    });
  });
}

TEST_CASE("random attentions have a route on an H100", "[sweep]") {
  test::sweep(320, [](Random& random) {
    const Drawn d(random);
    with_random_attention(random, d, [](const auto& builder, const sd::Policy& policy) {
      const sd::Report report = builder.policy(policy).check(sd::GpuProfile::h100());
      INFO(report);
      REQUIRE(report.ok());
      for (const sd::PlanReport& plan : report.plans) CHECK(plan.route != "direct");
    });
  });
}

TEST_CASE("random attention layers match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(80, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    if (sd::size_of(d.type) != 2 || d.dropout > 0) d.draw_sizes(random);
    const std::int64_t inputs = family.between(1, 3);
    if (inputs == 1) d.keys = d.queries;
    d.value_size = std::min<std::int64_t>(d.value_size, 64);
    const std::int64_t width = family.pick({15, 32, 64});
    const auto input = [&](std::int64_t length, bool any_width) {
      return d.layout(family, {d.batch, length, any_width && family.one_in(3) ? 24 : width});
    };
    test::with_float_type(d.type, [&](auto zero) {
      using T = decltype(zero);
      auto builder = sd::multi_head_attention<T>()
                         .heads(d.heads)
                         .key_heads(d.key_heads)
                         .head_size(d.head_size)
                         .value_head_size(d.value_size);
      builder = d.with_scores<T>(family, builder.query(input(d.queries, false)));
      if (inputs > 1) builder = builder.key(input(d.keys, true));
      if (inputs > 2) builder = builder.value(input(d.keys, true));
      builder = builder.projection_bias(!family.one_in(3));
      builder = builder.float_parameter_gradients(family.one_in(3));
      builder = builder.output_dropout(family.one_in(4) ? 0.25 : 0);
      builder = family.one_in(2) ? builder.residual() : builder.output_size(family.pick({9, 48}));
      // The reference cannot draw cuDNN's random numbers; the attention sweep covers that route.
      builder =
          builder.policy(d.dropout > 0 && d.batch > 0 ? d.policy.only_route("products") : d.policy);
      test::check_against_reference(
          gpu, builder.weights(test::random_weights<T>(builder.spec(), random)).build(gpu), random);
    });
  });
}

TEST_CASE("an attention layer takes a broadcast gradient", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape x{2, 33, 64};
  const auto builder =
      sd::multi_head_attention<sd::half>()
          .query(x)
          .heads(2)
          .residual(GENERATE(false, true))
          .training()
          .output_gradient(sd::Layout(GENERATE(sd::Shape(), sd::Shape{64})).broadcast_to(x));
  Random random;
  test::check_against_reference(
      gpu, builder.weights(test::random_weights<sd::half>(builder.spec(), random)).build(gpu),
      random);
}

}  // namespace attention_sweep_test
