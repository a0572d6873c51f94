// Attention at its edges: rows that are not used, rows that a mask swamps, and very large sizes.

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "ops/attention/checks.hpp"

namespace attention_limits_test {

using Half = sd::half;
using Values = sd::HostTensor<double>;

struct Inputs {
  Values q, k, v, d_o;
};

struct Results {
  Values o;
  sd::reference::AttentionGradients<double> gradients;
};

template <class T>
Inputs random_inputs(const sd::Shape& q, const sd::Shape& k) {
  test::Random random;
  const auto draw = [&](const sd::Shape& shape) {
    return random.values(shape, sd::data_type_of<T>);
  };
  return {draw(q), draw(k), draw(k), draw(q)};
}

template <class T>
sd::AttentionBuilder<T> for_inputs(const Inputs& x) {
  return sd::attention<T>().query(x.q.shape()).key(x.k.shape()).value(x.v.shape()).training();
}

/// Runs both passes, and checks them against the reference.
template <class T>
Results check_passes(const sd::Context& gpu, const sd::Attention<T>& attention, const Inputs& x,
                     const sd::Extras<T>& extras = {},
                     const sd::reference::ScoreOperands& host = {}) {
  INFO(attention.explain());
  const sd::AttentionSpec& spec = attention.spec();
  const auto upload = [&](const Values& values) { return gpu.upload(values.as<T>()); };
  const auto fresh = [&](const Values& like) {
    return gpu.upload(test::filled<T>(like.shape(), std::nan("")));
  };
  const auto host_of = [&](const sd::Tensor<T>& tensor) { return gpu.download_as<double>(tensor); };
  const sd::Tensor<T> q = upload(x.q), k = upload(x.k), v = upload(x.v);
  sd::Tensor<T> o = fresh(x.d_o), dq = fresh(x.q), dk = fresh(x.k), dv = fresh(x.v);
  const Values expected = sd::reference::forward(spec, x.q, x.k, x.v, host);
  const double size = test::largest(expected);
  test::check_matches(host_of(attention(q, k, v, extras)), expected, spec.type(), {}, 2 * size);

  sd::Saved saved(attention);
  attention.forward(q, k, v, o, saved, extras);
  attention.backward(q, k, v, o, saved, upload(x.d_o), dq, dk, dv, extras);
  Results results{host_of(o), {host_of(dq), host_of(dk), host_of(dv)}};
  test::check_matches(results.o, expected, spec.type(), {}, 2 * size);
  test::check_gradients(spec, {}, results.gradients,
                        sd::reference::backward(spec, x.q, x.k, x.v, x.d_o, host),
                        size * test::largest(x.d_o));
  return results;
}

void fill_rows(Values& tensor, std::int64_t first, std::int64_t end, double value) {
  const std::int64_t size = tensor.shape()[tensor.shape().rank() - 1];
  std::fill(tensor.values().begin() + first * size, tensor.values().begin() + end * size, value);
}

TEST_CASE("NaN and infinity past the key length reach no result", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Inputs x = random_inputs<Half>({1, 1, 2, 64}, {1, 1, 4, 64});
  sd::reference::ScoreOperands host;
  host.key_lengths = test::filled<std::int32_t>({1}, 2);
  const auto builder = for_inputs<Half>(x).key_lengths();
  const char* const route = GENERATE("flash", "short", "large tiles", "products", "direct");
  if (!test::has_route(route)) return;
  const auto attention = builder.policy(sd::Policy().only_route(route)).build(gpu);
  const sd::Tensor<std::int32_t> lengths = gpu.upload(*host.key_lengths);
  for (const double unused : {std::nan(""), std::numeric_limits<double>::infinity()}) {
    fill_rows(x.k, 2, 4, unused);
    fill_rows(x.v, 2, 4, unused);
    check_passes<Half>(gpu, attention, x, sd::key_lengths(lengths), host);
    const auto ones = gpu.upload(test::filled<Half>(x.k.shape(), 1));
    Values v = test::filled<double>(x.v.shape(), 1);
    fill_rows(v, 2, 4, unused);
    CHECK(
        test::all_equal(gpu.download(attention(gpu.upload(test::filled<Half>(x.q.shape(), 1)), ones,
                                               gpu.upload(v.as<Half>()), sd::key_lengths(lengths))),
                        1));
  }
}

TEST_CASE("NaN in rows that lengths or a mask leave out reaches no result in float",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Inputs x = random_inputs<float>({1, 1, 40, 20}, {1, 1, 70, 20});
  for (Values* unused : {&x.k, &x.v}) fill_rows(*unused, 50, 70, std::nan(""));
  for (Values* unused : {&x.q, &x.d_o}) fill_rows(*unused, 35, 40, std::nan(""));
  const auto builder = for_inputs<float>(x).policy(sd::Policy().only_route("in float"));

  sd::reference::ScoreOperands lengths;
  lengths.query_lengths = test::filled<std::int32_t>({1}, 35);
  lengths.key_lengths = test::filled<std::int32_t>({1}, 50);
  check_passes<float>(gpu, builder.query_lengths().key_lengths().build(gpu), x,
                      {sd::query_lengths(gpu.upload(*lengths.query_lengths)),
                       sd::key_lengths(gpu.upload(*lengths.key_lengths))},
                      lengths);

  sd::reference::ScoreOperands masked;
  masked.mask = Values({40, 70});
  for (std::size_t i = 0; i < std::size_t{35} * 70; ++i)
    masked.mask->values()[i] = i % 70 < 50 ? 1 : 0;
  check_passes<float>(gpu, builder.mask({40, 70}).build(gpu), x,
                      sd::mask(gpu.upload(masked.mask->as<std::uint8_t>())), masked);
}

TEST_CASE("a float attention keeps its precision among very many keys", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Inputs x = random_inputs<float>({1, 1, 3, 16}, {1, 1, 1 << 17, 16});
  for (double& value : x.v.values()) value = static_cast<float>(value + 2);
  const sd::Policy policy = sd::Policy().only_route(GENERATE("", "in float"));
  const auto attention = for_inputs<float>(x).training(false).policy(policy).build(gpu);
  const auto upload = [&](const Values& values) { return gpu.upload(values.as<float>()); };
  test::check_matches(gpu.download(attention(upload(x.q), upload(x.k), upload(x.v))),
                      sd::reference::forward(attention.spec(), x.q, x.k, x.v));
}

TEST_CASE("an infinite key or value stays an infinity in a float attention", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const sd::Shape shape{1, 1, 4, 16};
  const sd::Policy policy = sd::Policy().only_route(GENERATE("", "in float"));
  const auto attention =
      sd::attention<float>().query(shape).key(shape).value(shape).policy(policy).build(gpu);
  auto k = test::filled<float>(shape, 1), v = k;
  k.values()[0] = -infinity;  // So the first value gets no weight.
  v.values()[0] = 100;
  v.values()[16 + 5] = infinity;
  const Values o = gpu.download_as<double>(
      attention(gpu.upload(test::filled<float>(shape, 1)), gpu.upload(k), gpu.upload(v)));
  for (std::size_t i = 0; i < o.values().size(); ++i)
    CHECK(o.values()[i] == Approx(i % 16 == 5 ? infinity : 1));
}

TEST_CASE("a signalling NaN in a key reaches the output of a float attention", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape shape{1, 1, 4, 16};
  const sd::Policy policy = sd::Policy().only_route(GENERATE("", "in float"));
  const auto attention =
      sd::attention<float>().query(shape).key(shape).value(shape).policy(policy).build(gpu);
  const auto ones = gpu.upload(test::filled<float>(shape, 1));
  auto k = test::filled<float>(shape, 1);
  const std::uint32_t minus_infinity_in_tf32 = 0xff800001;
  std::memcpy(k.values().data(), &minus_infinity_in_tf32, sizeof(float));
  const auto o = gpu.download(attention(ones, gpu.upload(k), ones));
  for (const float value : o.values()) CHECK(std::isnan(value));
}

TEST_CASE("NaN in a value that is used still reaches the output", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape shape{1, 1, 4, 64};
  const auto attention =
      sd::attention<Half>().query(shape).key(shape).value(shape).key_lengths().build(gpu);
  Values v = test::filled<double>(shape, 1);
  v.values()[5] = std::nan("");
  const sd::Tensor<Half> zeros = gpu.zeros<Half>(shape);
  const Values o = gpu.download_as<double>(
      attention(zeros, zeros, gpu.upload(v.as<Half>()),
                sd::key_lengths(gpu.upload(test::filled<std::int32_t>({1}, 2)))));
  for (std::size_t i = 0; i < o.values().size(); ++i)
    CHECK((i % 64 == 5 ? std::isnan(o.values()[i]) : o.values()[i] == 1));
}

TEST_CASE("unused rows may hold anything, with large heads and under a mask of whole keys",
          "[gpu][sweep]") {
  test::require_ampere("flash attention in cuDNN");
  const sd::Context gpu;
  const auto sized = [](std::int64_t size) {
    const sd::Shape k{3, 1, 321, size};
    return sd::attention<sd::bfloat16>().query({3, 2, 130, size}).key(k).value(k).training();
  };
  const std::vector builders{
      sized(256).key_lengths().query_lengths().training(test::architecture() == 90),
      sized(128).key_lengths().causal(sd::Diagonal::bottom_right), sized(72).mask({3, 1, 1, 321}),
      sized(64).key_lengths().query_lengths().dropout(0.25).seed(1), sized(32).causal()};
  test::sweep(
      builders.size(),
      [&](test::Random& random) {
        const auto attention = builders[random.problem()].policy(test::flash()).build(gpu);
        CHECK(test::is_fused(attention.explain().plans[0]));
        test::check_against_reference(gpu, attention, random);
      },
      /*resizable=*/false);
}

TEST_CASE("NaN in a key that a full mask hides from all queries reaches no result", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape rows{1, 2, 3, 64};
  sd::HostTensor<Half> padded = test::filled<Half>(rows, 1);
  for (std::size_t i = 0; i < padded.values().size(); ++i) {
    if (i / 64 % 3 == 2) padded.values()[i] = sd::element_cast<Half>(std::nan(""));
  }
  const sd::Tensor<Half> x = gpu.upload(padded);
  const auto mask = gpu.upload(sd::HostTensor<std::uint8_t>({3, 3}, {1, 0, 0, 1, 1, 0, 0, 0, 0}));
  const char* const route = GENERATE("flash", "short", "large tiles", "products", "direct");
  if (!test::has_route(route)) return;
  CAPTURE(route);
  const auto builder = sd::attention<Half>().query(rows).key(rows).value(rows).mask({3, 3});
  const auto attention = builder.training().policy(sd::Policy().only_route(route)).build(gpu);
  sd::Tensor<Half> o = attention(x, x, x, {sd::mask(mask)});
  CHECK(test::all_equal(gpu.download(o.view().slice(2, 0, 2)), 1));
  CHECK(test::all_equal(gpu.download(o.view().slice(2, 2, 3)), 0));

  sd::Saved saved(attention);
  sd::Tensor<Half> dq = gpu.zeros<Half>(rows), dk = gpu.zeros<Half>(rows),
                   dv = gpu.zeros<Half>(rows);
  attention.forward(x, x, x, o, saved, {sd::mask(mask)});
  attention.backward(x, x, x, o, saved, x, dq, dk, dv, {sd::mask(mask)});
  CHECK(test::all_equal(gpu.download(dq), 0));
  CHECK(test::all_equal(gpu.download(dk), 0));
  for (const auto& [key, expected] : {std::pair{0, 1.5}, std::pair{1, 0.5}, std::pair{2, 0.0}})
    CHECK(test::all_equal(gpu.download(dv.view().slice(2, key, key + 1)), expected));
}

TEST_CASE("a graph's key cache needs only its first rows written", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<Half> q = gpu.zeros<Half>({1, 1, 2, 64});
  sd::Tensor<Half> cache = gpu.uninitialized<Half>({1, 1, 4, 64});
  gpu.upload_into(test::filled<Half>(q.shape(), 1), cache.view().slice(2, 0, 2));
  sd::Graph g;
  const sd::Symbol query = g.input<Half>(q.layout()), keys = g.input<Half>(cache.layout());
  const sd::Symbol lengths = g.input<std::int32_t>({1});
  g.output(g.apply(sd::attention<Half>(), query, keys, keys, {sd::key_lengths(lengths)}));
  sd::Tensor<Half> o = gpu.uninitialized<Half>(q.layout());
  g.build(gpu).forward({q, cache, gpu.upload(test::filled<std::int32_t>({1}, 2))}, {o});
  CHECK(test::all_equal(gpu.download(o), 1));
}

TEST_CASE("a cache needs only its first rows written, and a length out of range is reported",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<Half> q = gpu.zeros<Half>({2, 1, 2, 64});
  sd::Tensor<Half> cache = gpu.uninitialized<Half>({2, 1, 4, 64});
  gpu.upload_into(test::filled<Half>(q.shape(), 1), cache.view().slice(2, 0, 2));
  const auto builder =
      sd::attention<Half>().query(q.layout()).key(cache.layout()).value(cache.layout());
  const char* const route =
      GENERATE("flash", "short", "large tiles", "split keys", "products", "direct");
  if (!test::has_route(route)) return;
  const auto attention =
      builder.query_lengths().key_lengths().policy(sd::Policy().only_route(route)).build(gpu);
  const auto run = [&](std::int32_t queries, std::int32_t keys) {
    const auto lengths = [&](std::int32_t second) {
      return gpu.upload(sd::HostTensor<std::int32_t>({2}, {2, second}));
    };
    return gpu.download(attention(
        q, cache, cache, {sd::query_lengths(lengths(queries)), sd::key_lengths(lengths(keys))}));
  };
  CAPTURE(route);
  CHECK_REFUSED(run(2, 1000), sd::InvalidArgument, "key_lengths", "1000");
  CHECK_REFUSED(run(2, -5), sd::InvalidArgument, "key_lengths", "-5");
  CHECK_REFUSED(run(3, 2), sd::InvalidArgument, "query_lengths");
  CHECK(test::all_equal(run(2, 2), 1));
}

template <class T>
void check_uniform_row(const sd::Context& gpu, const char* route) {
  Inputs x = random_inputs<T>({1, 1, 16, 16}, {1, 1, 16, 16});
  fill_rows(x.d_o, 0, 16, 0);
  fill_rows(x.d_o, 5, 6, 1);
  const auto attention = for_inputs<T>(x)
                             .template mask<float>({16, 16})
                             .policy(sd::Policy().only_route(route))
                             .build(gpu);
  for (const float hidden : {-1e9F, -1e30F, std::numeric_limits<float>::lowest()}) {
    CAPTURE(route, hidden);
    sd::reference::ScoreOperands host;
    host.mask = Values({16, 16});
    fill_rows(*host.mask, 5, 6, hidden);
    const Results results =
        check_passes<T>(gpu, attention, x, sd::mask(gpu.upload(host.mask->as<float>())), host);
    CHECK(test::all_equal(results.gradients.value, 0.0625));
    double mean = 0;
    for (std::size_t key = 0; key < 16; ++key) mean += x.v.values()[key * 16] / 16;
    CHECK_THAT(results.o.values()[std::size_t{5} * 16], WithinRel(mean, 0.01));
  }
}

TEST_CASE("a row that a finite mask hides whole is uniform, on every route", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  for (const char* route : {"flash", "short", "large tiles", "products", "direct"}) {
    if (test::has_route(route)) check_uniform_row<Half>(gpu, route);
  }
  for (const char* route : {"in float", "direct"}) check_uniform_row<float>(gpu, route);
}

TEST_CASE("a causal mask with padding on the left may use any large value", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr std::size_t tokens = 300, padding = 140;
  const Inputs x = random_inputs<Half>({1, 4, tokens, 64}, {1, 2, tokens, 64});
  const char* const route = GENERATE("", "flash");
  if (!test::has_route(route)) return;
  const auto attention = for_inputs<Half>(x)
                             .mask<float>({tokens, tokens})
                             .policy(sd::Policy().only_route(route))
                             .build(gpu);
  for (const float hidden : {-1e4F, -65504.0F, -1e9F, std::numeric_limits<float>::lowest()}) {
    CAPTURE(hidden);
    sd::reference::ScoreOperands host;
    host.mask = Values({tokens, tokens});
    for (std::size_t i = 0; i < tokens * tokens; ++i)
      host.mask->values()[i] = i % tokens < padding || i % tokens > i / tokens ? hidden : 0;
    check_passes<Half>(gpu, attention, x, sd::mask(gpu.upload(host.mask->as<float>())), host);
  }
}

TEST_CASE("half keeps its precision on the matrix products, among very many keys", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Inputs x = random_inputs<Half>({1, 2, 2, 8}, {1, 1, 1 << 18, 8});
  for (double& value : x.d_o.values()) value *= 64;  // So that half can hold dK and dV.
  check_passes(gpu, for_inputs<Half>(x).policy(sd::Policy().only_route("products")).build(gpu), x);
}

TEST_CASE("the mean of over 2^22 equal values is that value", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape one{1, 1, 1, 1};
  const sd::Tensor<float> x = gpu.upload(test::filled<float>(one, 0.7));
  const auto all = x.view().broadcast_to(one.with(2, 5'000'000));
  const auto attention =
      sd::attention<float>().query(one).key(all.layout()).value(all.layout()).build(gpu);
  INFO(attention.explain());
  test::check_matches(gpu.download(attention(x, all, all)), test::filled<double>(one, 0.7));
}

TEST_CASE("the batch and the heads may each pass 65,535", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto check = [&](auto zero, const sd::Shape& q) {
    using T = decltype(zero);
    const Inputs x = random_inputs<T>(q, q.with(2, 2));
    check_passes(gpu, for_inputs<T>(x).build(gpu), x);
    if (sizeof(T) == 2 && q[0] == 65537 && test::has_route("flash"))
      check_passes(gpu, for_inputs<T>(x).policy(test::flash()).build(gpu), x);
  };
  const std::vector<sd::Shape> shapes{
      {65536, 1, 1, 8}, {65537, 1, 2, 8}, {1, 65536, 2, 8}, {300, 300, 2, 8}};
  test::sweep(
      2 * shapes.size(),
      [&](test::Random& random) {
        const sd::Shape& q = shapes[random.problem() / 2];
        random.problem() % 2 == 0 ? check(Half(), q) : check(0.0F, q);
      },
      /*resizable=*/false);
}

TEST_CASE("a batch past 65,535 stays on the flash kernel, in parts") {
  const sd::Shape shape{70000, 2, 49, 128};
  const auto builder = sd::attention<Half>().query(shape).key(shape).value(shape).training();
  const sd::Report report = builder.key_lengths()
                                .bias({70000, 1, 1, 49})
                                .policy(test::flash())
                                .check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  CHECK(test::is_fused(report.plans.at(2)));
  CHECK_THAT(report.to_string(), ContainsSubstring("backward, 2 times"));
  CHECK_FALSE(
      test::is_fused(builder.dropout(0.1).seed(1).check(sd::GpuProfile::h100()).plans.at(0)));
}

}  // namespace attention_limits_test
