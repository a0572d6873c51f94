#include "ops/multi_head_attention/checks.hpp"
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

  /// The shape of a bias or a mask.
  [[nodiscard]] sd::Shape broadcast(Random& random) const {
    const auto maybe = [&](std::int64_t extent) { return random.one_in(2) ? extent : 1; };
    return random.one_in(3) ? sd::Shape{queries, keys}
                            : sd::Shape{maybe(batch), maybe(heads), maybe(queries), keys};
  }

  template <class T, class Builder>
  [[nodiscard]] Builder with_scores(Random& random, Builder builder) const {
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
    if (!may_have_bias) return builder;
    if (random.one_in(5)) {
      const sd::Shape shape = broadcast(random);
      builder = builder.bias(strided ? random.branch().any_strides(shape, true) : shape);
    }
    const std::int64_t mask = random.between(0, 9);
    if (mask == 0) return builder.mask(broadcast(random));
    if (mask == 1) return builder.mask(broadcast(random), sd::accumulator_of(type));
    return mask == 2 ? builder.template mask<T>(broadcast(random)) : builder;
  }

  sd::DataType type;
  std::int64_t head_size, value_size;
  double dropout;
  bool strided;
  std::size_t alignment;
  sd::Policy policy;
  bool may_have_bias = true;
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

/// Adds what only attention itself has: packed sequences, pages, and other scores.
template <class Visit>
void with_serving_attention(Random random, const Drawn& d, const Visit& visit) {
  const bool packs_queries = random.one_in(2), is_paged = random.one_in(3);
  const bool packs_keys = !is_paged && (packs_queries ? !random.one_in(4) : random.one_in(6));
  const std::int64_t page = random.pick({1, 5, 16, 16, 64, 256});
  const std::int64_t columns = sd::detail::divide_up(d.keys, page);
  const std::int64_t pages = std::max<std::int64_t>(1, d.batch * columns + random.between(-1, 2));
  const sd::Shape q = packs_queries ? sd::Shape{1, d.heads, d.batch * d.queries, d.head_size}
                                    : sd::Shape{d.batch, d.heads, d.queries, d.head_size};
  const sd::Shape k = is_paged     ? sd::Shape{pages, d.key_heads, page, d.head_size}
                      : packs_keys ? sd::Shape{1, d.key_heads, d.batch * d.keys, d.head_size}
                                   : sd::Shape{d.batch, d.key_heads, d.keys, d.head_size};
  Drawn scores = d;
  scores.keys = is_paged ? columns * page : d.keys;
  scores.may_have_bias = !packs_queries && !packs_keys;
  test::with_float_type(d.type, [&](auto zero) {
    using T = decltype(zero);
    auto builder = sd::attention<T>()
                       .query(d.layout(random, q))
                       .key(d.layout(random, k))
                       .value(d.layout(random, k.with(3, d.value_size)));
    builder = scores.with_scores<T>(random, builder)
                  .diagonal(random.pick({sd::Diagonal::top_left, sd::Diagonal::bottom_right}));
    if (packs_queries) builder = builder.query_offsets(d.batch);
    if (packs_keys) builder = builder.key_offsets(d.batch);
    if (is_paged) builder = builder.pages({d.batch, columns}).key_lengths().training(false);
    if (random.one_in(3)) builder = builder.soft_cap(random.pick({0.5, 30.0, 1e4}));
    builder = builder.alibi(random.one_in(4));
    builder = builder.sinks(random.one_in(4));
    if (scores.may_have_bias && builder.spec().trains() && random.one_in(2))
      builder = builder.bias(scores.broadcast(random)).bias_gradient();
    visit(builder);
  });
}

/// On the first route from the one with this `name` that takes it, or by the default if that is
/// empty.
void check_serving(const sd::Context& gpu, Random& family, Random& random, Drawn d,
                   const std::string& name) {
  d.batch = random.one_in(8) ? random.between(4, 40) : std::max<std::int64_t>(d.batch, 1);
  if (d.batch > 3)
    d.queries = std::min<std::int64_t>(d.queries, 9), d.keys = std::min<std::int64_t>(d.keys, 70);
  with_serving_attention(family, d, [&](auto builder) {
    if (name == "split keys" && builder.spec().trains()) {
      if (!builder.spec().scores().has_bias_gradient()) builder = builder.training(false);
    }
    using Built = decltype(builder.build(gpu));
    if (name.empty())
      return test::check_against_reference(gpu, builder.policy(d.policy).build(gpu), random);
    typename Built::Arguments arguments;
    arguments.seed = 7;
    const auto first = [&](const auto& routes) {
      return std::find_if(routes.begin(), routes.end() - 1,
                          [&](const auto& route) { return route.name == name; });
    };
    test::check_against_reference(
        gpu, test::on_route<Built>(gpu, builder.spec(), d.policy, first, arguments), random);
  });
}

TEST_CASE("random packed and paged attentions match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(96, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    const std::string small = sd::size_of(d.type) == 2 ? "small tiles" : "flash attention in float";
    const auto name =
        family.pick<std::string>({"", small, "short sequences", "matrix products", "direct"});
    if (!name.empty()) d.draw_sizes(random);
    check_serving(gpu, family, random, d, name);
  });
}

TEST_CASE("random attentions in large tiles match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(64, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    d.type = family.pick({sd::DataType::float16, sd::DataType::bfloat16});
    d.head_size = family.pick({8, 20, 64, 64, 80, 96, 128, 128, 192, 256});
    d.value_size = family.one_in(3) ? family.pick({16, 72, 128, 256}) : d.head_size;
    d.draw_sizes(random);
    if (random.one_in(3))
      d.queries = random.between(129, 300), d.keys = random.between(129, 600), d.batch = 1;
    check_serving(gpu, family, random, d, "large tiles");
  });
}

TEST_CASE("random attentions with split keys match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu = caching_context();
  test::sweep(96, [&](Random& random) {
    Random family = random.family();
    Drawn d(family);
    if (d.type == sd::DataType::float64) d.type = sd::DataType::float32;
    d.value_size = std::min<std::int64_t>(d.value_size, 256);
    d.draw_sizes(random);
    d.heads = d.key_heads * random.pick({1, 1, 4, 7, 20});
    d.queries = random.pick({1, 1, 1, 2, 5});
    d.keys = random.between(1, random.pick({40, 700, 700, 9000}));
    check_serving(gpu, family, random, d, "split keys");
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
