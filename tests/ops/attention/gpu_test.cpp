#include <cmath>

#include <numeric>

#include "ops/attention/checks.hpp"

namespace attention_test {

using test::check_built;
using Half = sd::half;
using Brain = sd::bfloat16;

template <class T>
sd::AttentionBuilder<T> self(const sd::Layout& layout) {
  return sd::attention<T>().query(layout).key(layout).value(layout);
}

bool all_fused(const sd::Report& report) {
  return report.ok() && std::all_of(report.plans.begin(), report.plans.end(), test::is_fused);
}

TEST_CASE("cuDNN offers its flash kernel on an H100, for every option and both passes") {
  const sd::GpuProfile h100 = sd::GpuProfile::h100();
  const auto plain = self<Brain>({2, 4, 256, 64}).training();
  const auto grouped = plain.key({2, 2, 512, 64}).value({2, 2, 512, 128});
  const std::array builders{plain,
                            plain.causal(),
                            grouped,
                            grouped.causal(sd::Diagonal::bottom_right).key_lengths(),
                            plain.bias({2, 1, 1, 256}),
                            plain.mask({256, 256}),
                            plain.dropout(0.1).seed(1),
                            plain,
                            self<Brain>({2, 8, 10, 15}).training()};
  for (const auto& builder : builders) {
    const sd::Policy flash = test::flash().deterministic(&builder == &builders[0]);
    const sd::Report report = builder.policy(flash).check(h100);
    INFO(report);
    CHECK(all_fused(report));
  }
  CHECK(self<float>({2, 8, 128, 64}).check(h100).plans.at(0).route == "flash attention in float");
}

TEST_CASE("a sliding window is kept from cuDNN 9.14.0") {
  const auto builder = self<Brain>({2, 4, 1024, 64}).sliding_window(32).training();
  CHECK(builder.policy(test::flash()).check(sd::GpuProfile::h100()).ok() ==
        (cudnnGetVersion() != 91400));
}

TEST_CASE("decoding under a mask must name its diagonal") {
  const auto step = self<Half>({1, 2, 300, 64}).query({1, 2, 1, 64}).key_lengths();
  CHECK_REFUSED(step.causal().spec(), sd::InvalidArgument, "bottom_right");
  CHECK_REFUSED(step.sliding_window(8).spec(), sd::InvalidArgument, "bottom_right");
  CHECK(step.sliding_window(8)
            .diagonal(sd::Diagonal::bottom_right)
            .spec()
            .scores()
            .visible(0, 1, 100)
            .first == 92);
}

TEST_CASE("a bias and a mask are not merged into a tensor far larger than both") {
  const sd::Report report = self<Half>({32, 16, 4096, 64})
                                .bias({1, 16, 4096, 4096})
                                .mask({32, 1, 1, 4096})
                                .check(sd::GpuProfile::h100());
  CHECK(report.plans.at(0).workspace_bytes < std::size_t{1} << 30);
}

TEST_CASE("the backward pass's workspace grows in step with the tokens, also if deterministic") {
  const sd::Policy policy = sd::Policy().deterministic(GENERATE(false, true));
  const double dropout = GENERATE(0.0, 0.1);
  const auto workspace = [&](std::int64_t tokens) {
    const auto builder =
        self<Brain>({1, 16, tokens, 128}).causal().dropout(dropout).seed(1).training();
    return builder.policy(policy).check(sd::GpuProfile::h100()).plans.at(2).workspace_bytes;
  };
  constexpr std::size_t per_token = sizeof(float) * 16 * (128 + 4);
  CHECK(workspace(16384) <= 16384 * per_token);
  CHECK(workspace(65536) <= 65536 * per_token);
}

TEST_CASE("the masks that people reported as wrong are right", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const char* const route = GENERATE("", "flash");
  if (!test::has_route(route)) return;
  const auto builder = self<Half>({2, 4, 32, 16}).training().policy(sd::Policy().only_route(route));
  check_built(gpu, builder.mask<float>({32, 32}));
  check_built(gpu, builder.bias({2, 1, 1, 32}));
}

TEST_CASE("the shapes that people reported as failing work", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto one_head = [](std::int64_t queries, std::int64_t keys) {
    return self<Brain>({1, 1, keys, 64}).query({1, 1, queries, 64}).training();
  };
  const std::vector builders{self<Brain>({8, 2, 128, 128}).value({8, 2, 128, 144}).training(),
                             one_head(1, 65536), one_head(64, 1), one_head(1, 1)};
  test::sweep(
      4,
      [&](test::Random& random) {
        test::check_against_reference(gpu, builders[random.problem()].build(gpu), random);
      },
      /*resizable=*/false);
}

/// Both passes on given values, against the reference.
void check_values(const sd::Context& gpu, const sd::AttentionBuilder<Brain>& builder,
                  const sd::HostTensor<double>& q, const sd::HostTensor<double>& k,
                  const sd::Extras<Brain>& extras, const sd::reference::ScoreOperands& host) {
  const auto attention = builder.training().build(gpu);
  INFO(attention.explain());
  const sd::AttentionSpec& spec = attention.spec();
  const sd::HostTensor<double> v = test::Random().values(k.shape(), spec.type());
  const auto dq = [&] { return gpu.uninitialized<Brain>(q.shape()); };
  const sd::Tensor<Brain> query = gpu.upload(q.as<Brain>()), key = gpu.upload(k.as<Brain>()),
                          value = gpu.upload(v.as<Brain>());
  sd::Tensor<Brain> o = dq(), d_query = dq(), d_key = dq(), d_value = dq();
  sd::Saved saved(attention);
  attention.forward(query, key, value, o, saved, extras);
  attention.backward(query, key, value, o, saved, value, d_query, d_key, d_value, extras);
  const auto output = sd::reference::forward(spec, q, k, v, host);
  test::check_matches(gpu.download(o), output);
  test::check_gradients(spec, {},
                        {gpu.download_as<double>(d_query), gpu.download_as<double>(d_key),
                         gpu.download_as<double>(d_value)},
                        sd::reference::backward(spec, q, k, v, v, host), test::largest(output),
                        std::max(test::largest(q), test::largest(k)));
}

TEST_CASE("a row that sees nothing gives zeros and finite gradients", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::HostTensor<double> x = test::Random(2).values({1, 1, 64, 64}, sd::DataType::bfloat16);
  sd::reference::ScoreOperands masked;
  masked.mask = test::filled<double>({64, 64}, 1);
  std::fill_n(masked.mask->values().begin() + 5 * 64L, 64, 0);
  check_values(gpu, self<Brain>(x.shape()).mask({64, 64}), x, x,
               sd::mask(gpu.upload(masked.mask->as<std::uint8_t>())), masked);

  sd::reference::ScoreOperands empty;
  empty.key_lengths = sd::HostTensor<std::int32_t>({1});
  check_values(gpu, self<Brain>(x.shape()).key_lengths(), x, x,
               sd::key_lengths(gpu.upload(*empty.key_lengths)), empty);
}

TEST_CASE("a row whose scores are all very negative has a finite gradient", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::HostTensor<double> q = test::Random(2).values({1, 1, 704, 64}, sd::DataType::bfloat16);
  sd::HostTensor<double> k = test::Random(3).values(q.shape(), sd::DataType::bfloat16);
  for (std::size_t key = 0; key < 704; ++key) k.values()[key * 64] = 8;
  q.values()[0] = -112;  // Every score of the first row is about -112.
  sd::reference::ScoreOperands host;
  host.mask = test::filled<double>({704, 704}, 1);
  check_values(gpu, self<Brain>(q.shape()).mask({704, 704}), q, k,
               sd::mask(gpu.upload(host.mask->as<std::uint8_t>())), host);
}

TEST_CASE("Q, K, V and their gradients interleave in one buffer with no copy, also in a graph",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::Tensor<Half> qkv = gpu.upload(random.tensor<Half>({2, 200, 3, 4, 32}));
  sd::Tensor<Half> gradients = gpu.uninitialized<Half>(qkv.layout());
  const sd::Layout heads = sd::Layout::strided({2, 4, 200, 32}, {200 * 384, 32, 384, 1});
  const auto part = [&](auto& buffer, int i) { return buffer.view().as(heads, 128 * i); };
  const auto attention = self<Half>(heads).causal().training().build(gpu);
  CHECK_THAT(attention.explain().to_string(), !ContainsSubstring("pack"));

  sd::Saved saved(attention);
  sd::Tensor<Half> o = gpu.uninitialized<Half>(attention.spec().output());
  const sd::Tensor<Half> d_o = gpu.upload(random.tensor<Half>(heads.shape()), o.layout());
  sd::CudaGraph(gpu, [&] {
    attention.forward(part(qkv, 0), part(qkv, 1), part(qkv, 2), o, saved);
    attention.backward(part(qkv, 0), part(qkv, 1), part(qkv, 2), o, saved, d_o, part(gradients, 0),
                       part(gradients, 1), part(gradients, 2));
  }).replay();
  const auto host = [&](const auto& view) { return gpu.download(view).template as<double>(); };
  const auto expected = sd::reference::backward(attention.spec(), host(part(qkv, 0)),
                                                host(part(qkv, 1)), host(part(qkv, 2)), host(d_o));
  test::check_gradients(
      attention.spec(), {},
      {host(part(gradients, 0)), host(part(gradients, 1)), host(part(gradients, 2))}, expected,
      test::largest(host(o)));
}

template <class T>
void check_decoding(const sd::Context& gpu, const sd::Policy& policy = {}) {
  const sd::Shape all{2, 2, 300, 64};
  test::Random random;
  const sd::HostTensor<T> prompt = random.tensor<T>(all.with(2, 126));
  sd::Tensor<T> cache = gpu.upload(test::filled<T>(all, std::nan("")));
  gpu.upload_into(prompt, cache.view().slice(2, 0, 126));
  sd::Tensor<T> q = gpu.zeros<T>({2, 4, 1, 64});
  sd::Tensor<T> o = gpu.uninitialized<T>(q.layout());
  sd::Tensor<std::int32_t> lengths = gpu.zeros<std::int32_t>({2});
  const auto builder = self<T>(all).query(q.layout()).causal(sd::Diagonal::bottom_right);
  const auto attention = builder.key_lengths().policy(policy).build(gpu);
  INFO(attention.explain());
  const sd::CudaGraph step(
      gpu, [&] { attention.forward(q, cache, cache, o, sd::key_lengths(lengths)); });
  for (int length = 127; length < 131; ++length) {
    gpu.upload_into(random.tensor<T>(all.with(2, 1)), cache.view().slice(2, length - 1, length));
    gpu.upload_into(random.tensor<T>(q.shape()), q);
    gpu.upload_into(test::filled<std::int32_t>({2}, length), lengths);
    step.replay();
    const auto keys = gpu.download(cache.view().slice(2, 0, length)).template as<double>();
    test::check_matches(gpu.download(o),
                        sd::reference::forward(builder.key(keys.shape()).value(keys.shape()).spec(),
                                               gpu.download(q).template as<double>(), keys, keys));
  }
}

TEST_CASE("one plan decodes against a growing cache, whatever lies past its length",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  check_decoding<Half>(gpu);
  for (const char* route : {"flash", "short sequences", "large tiles", "split keys"}) {
    if (test::has_route(route)) check_decoding<Half>(gpu, sd::Policy().only_route(route));
  }
  check_decoding<float>(gpu);
}

TEST_CASE("the unfused routes honour a workspace limit, in parts or with none", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder =
      self<float>({2, 2, 100, 12}).causal().query_lengths().dropout(0.5).seed(3).training();
  const sd::Report in_parts =
      check_built(gpu, builder.policy(sd::Policy().only_route("matrix").workspace_limit(150'000)));
  CHECK_THAT(in_parts.to_string(),
             ContainsSubstring("matrix products") && ContainsSubstring(" times"));
  CHECK(check_built(gpu, builder.policy(sd::Policy().workspace_limit(0))).plans[2].route ==
        "direct");
}

TEST_CASE("dropout has its probability, also one that is no multiple of 1/16", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const char* const route = GENERATE("flash", "short");
  if (!test::has_route(route)) return;
  const auto attention = self<Half>({4, 8, 128, 64})
                             .dropout(0.1)
                             .seed(1)
                             .policy(sd::Policy().only_route(route))
                             .build(gpu);
  const std::vector<double> kept =
      test::kept_scores<Half>(gpu, attention, {}).as<double>().values();
  CAPTURE(route);
  CHECK_THAT(std::accumulate(kept.begin(), kept.end(), 0.0) / double(kept.size()),
             WithinAbs(0.9, 0.002));
}

TEST_CASE("a deterministic backward pass repeats bit for bit", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<Brain> x = gpu.upload(test::Random().tensor<Brain>({2, 8, 1024, 64}));
  const auto attention =
      self<Brain>(x.layout()).training().policy(sd::Policy().deterministic()).build(gpu);
  const auto fresh = [&] { return gpu.uninitialized<Brain>(x.layout()); };
  sd::Tensor<Brain> o = fresh(), dq = fresh(), dk = fresh(), dv = fresh();
  sd::Saved saved(attention);
  attention.forward(x, x, x, o, saved);
  const auto gradient = [&] {
    attention.backward(x, x, x, o, saved, x, dq, dk, dv);
    return gpu.download(dq);
  };
  const sd::HostTensor<Brain> first = gradient();
  CHECK_FALSE(test::all_equal(first, 0));
  for (int run = 0; run < 5; ++run) test::check_equal(gradient(), first);
}

TEST_CASE("misuse of attention is refused with the fix", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape shape{1, 2, 128, 64};
  const sd::Tensor<Half> x = gpu.zeros<Half>(shape);
  const sd::Tensor<Half> longer = gpu.zeros<Half>({shape.element_count() + 1});
  const auto attention = self<Half>(shape).build(gpu);
  CHECK_REFUSED(attention(longer.view().as(shape, 1), x, x), sd::InvalidArgument,
                "Q is aligned to 2", ".alignment(2)");
  if (test::has_route("flash"))
    CHECK(all_fused(check_built(gpu, self<Half>(shape).alignment(2).policy(test::flash()))));
  CHECK_REFUSED(sd::Saved(attention), sd::InvalidArgument, ".training()");
  CHECK_REFUSED(attention.generator(), sd::InvalidArgument, "no dropout");

  const auto builder = self<float>(shape).key_lengths().training();
  const auto trained = builder.build(gpu);
  const auto twin = builder.build(gpu);
  const sd::Tensor<float> y = gpu.zeros<float>(shape);
  sd::Tensor<float> a = gpu.zeros<float>(shape), b = gpu.zeros<float>(shape),
                    c = gpu.zeros<float>(shape);
  sd::Saved saved(trained);
  CHECK_REFUSED(trained(y, y, y), sd::InvalidArgument, "sd::key_lengths(");
  CHECK_REFUSED(trained(y, y, y, sd::key_lengths(gpu.zeros<std::int64_t>({1}))),
                sd::InvalidArgument, "int64_t", "int32_t");
  CHECK_REFUSED(trained.backward(y, y, y, y, saved, y, a, b, c), sd::InvalidArgument,
                "no forward pass");
  CHECK_REFUSED(twin.forward(y, y, y, a, saved), sd::InvalidArgument, "another operation");
}

}  // namespace attention_test
