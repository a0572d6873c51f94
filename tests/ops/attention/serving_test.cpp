// Attention as a server uses it: shapes that change, sequences of any lengths, and long caches.

#include <cmath>
#include <numeric>
#include <safednn/detail/planner/context_state.hpp>

#include "ops/attention/checks.hpp"

namespace attention_serving_test {

using T = sd::bfloat16;
using Indices = sd::HostTensor<std::int32_t>;

Indices indices(std::vector<std::int32_t> values) {
  const sd::Shape shape{values.size()};
  return {shape, std::move(values)};
}

auto causal(const sd::Layout& q, const sd::Layout& k) {
  return sd::attention<T>().query(q).key(k).value(k).causal(sd::Diagonal::bottom_right);
}

/// For sizes that would take the host too long.
void check_against_direct(const sd::Context& gpu, const sd::AttentionBuilder<T>& builder,
                          const char* route, const sd::Extras<T>& extras) {
  test::Random random;
  const sd::AttentionSpec spec = builder.spec();
  const auto draw = [&](const sd::Layout& layout) {
    return gpu.upload(random.tensor<T>(layout.shape()));
  };
  const sd::Tensor<T> q = draw(spec.query()), k = draw(spec.key()), v = draw(spec.value());
  const auto results = [&](const char* name) {
    const auto attention = builder.policy(sd::Policy().only_route(name)).build(gpu);
    std::vector all{gpu.download_as<double>(attention(q, k, v, extras))};
    if (!spec.trains()) return all;
    sd::Tensor<T> o = draw(spec.output()), dq = draw(spec.query()), dk = draw(spec.key()),
                  dv = draw(spec.value());
    sd::Saved saved(attention);
    attention.forward(q, k, v, o, saved, extras);
    attention.backward(q, k, v, o, saved, q, dq, dk, dv, extras);
    for (const sd::Tensor<T>* gradient : {&dq, &dk, &dv})
      all.push_back(gpu.download_as<double>(*gradient));
    return all;
  };
  const auto actual = results(route), expected = results("direct");
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    test::check_matches(actual[i], expected[i], spec.type(), {}, 2 * test::largest(expected[i]));
  }
}

TEST_CASE("decoding takes the kernel that splits the keys, with pages too") {
  const std::int64_t batch = GENERATE(1, 8, 64), key_heads = GENERATE(8, 32),
                     size = GENERATE(64, 128);
  const auto step = causal({batch, 32, 1, size}, {batch, key_heads, 4096, size}).key_lengths();
  const sd::Shape pool{batch * 8, key_heads, 16, size};
  for (const auto& builder : {step, step.key(pool).value(pool).pages({batch, 256})})
    CHECK(builder.check(sd::GpuProfile::h100()).plans.at(0).route == "split keys");
}

TEST_CASE("once each kind of shape has been met, new ones compile nothing", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  if (!test::has_route("large tiles")) SKIP("elsewhere, cuDNN's kernel may be much faster");
  auto attention = sd::dynamic(gpu, [](const sd::Layout& q, const sd::Layout& k) {
    return causal(q, k).training(q.shape()[2] > 1);
  });
  const auto meet = [&](std::int64_t first) {
    for (std::int64_t keys = first; keys < 20000; keys += 333) {
      const std::int64_t batch = 1 + keys % 7;
      for (const std::int64_t queries : {keys, std::int64_t{1}}) {
        for (const sd::PlanReport& plan :
             attention.at({batch, 32, queries, 64}, sd::Layout{batch, 8, keys, 64})
                 ->explain()
                 .plans)
          CHECK_FALSE(test::is_fused(plan));
      }
    }
    return gpu.state()->kernels.compilations();
  };
  const std::size_t compiled = meet(600);
  CHECK(compiled <= 8);
  CHECK(meet(701) == compiled);
}

TEST_CASE("one captured plan serves packed batches of any lengths", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::Layout tokens = sd::Layout{1, 300, 2, 64}.permuted({0, 2, 1, 3});
  const auto attention = causal(tokens, tokens).query_offsets(4).key_offsets(4).build(gpu);
  const sd::HostTensor<double> host = random.values(tokens.shape(), sd::DataType::bfloat16);
  const sd::Tensor<T> x = gpu.upload(host.as<T>(), tokens);
  sd::Tensor<T> o = gpu.uninitialized<T>(tokens);
  sd::Tensor<std::int32_t> offsets = gpu.zeros<std::int32_t>({5});
  const sd::CudaGraph step(gpu, [&] {
    attention.forward(x, x, x, o, {sd::query_offsets(offsets), sd::key_offsets(offsets)});
  });
  for (const Indices& starts : {indices({0, 300, 300, 300, 300}), indices({0, 1, 130, 131, 290}),
                                indices({0, 0, 7, 7, 9})}) {
    gpu.upload_into(starts, offsets);
    step.replay();
    sd::reference::ScoreOperands operands;
    operands.query_offsets = operands.key_offsets = starts;
    test::check_matches(gpu.download(o),
                        sd::reference::forward(attention.spec(), host, host, host, operands));
  }
}

TEST_CASE("NaN in one packed sequence stays in it, and bad offsets and pages are reported",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const char* const route = GENERATE("short", "large tiles", "split keys", "direct");
  if (!test::has_route(route)) return;
  CAPTURE(route);
  const sd::Shape tokens{1, 1, 8, 64}, pool{4, 1, 2, 64};
  auto values = test::filled<T>(tokens, 1);
  values.values()[0] = sd::element_cast<T>(std::nan(""));
  const sd::Tensor<T> x = gpu.upload(values);
  const auto builder =
      causal(tokens, tokens).query_offsets(2).policy(sd::Policy().only_route(route));
  const auto second_of = [&](const sd::Tensor<T>& o) {
    return gpu.download(o.view().slice(2, 4, 8));
  };

  const auto packed = builder.key_offsets(2).build(gpu);
  const auto with_offsets = [&](const Indices& queries, const Indices& keys) {
    return second_of(packed(
        x, x, x, {sd::query_offsets(gpu.upload(queries)), sd::key_offsets(gpu.upload(keys))}));
  };
  const Indices halves = indices({0, 4, 8});
  CHECK(test::all_equal(with_offsets(halves, halves), 1));
  CHECK_REFUSED(with_offsets(indices({0, 4, 9}), halves), sd::InvalidArgument, "query_offsets",
                "9");
  CHECK_REFUSED(with_offsets(indices({1, 4, 8}), halves), sd::InvalidArgument, "query_offsets");
  CHECK_REFUSED(with_offsets(halves, indices({0, 4, INT32_MIN})), sd::InvalidArgument,
                "key_offsets");

  const auto paged = builder.key(pool).value(pool).pages({2, 3}).key_lengths().build(gpu);
  const auto with_page = [&](std::int32_t page) {
    const auto cache = x.view().as(pool);
    return second_of(
        paged(x, cache, cache,
              {sd::query_offsets(gpu.upload(halves)), sd::key_lengths(gpu.upload(indices({4, 4}))),
               sd::pages(gpu.upload(Indices({2, 3}, {0, 1, -1, 3, page, -1})))}));
  };
  CHECK(test::all_equal(with_page(2), 1));
  CHECK_REFUSED(with_page(4), sd::InvalidArgument, "pages", "0 to 3");
  CHECK_REFUSED(with_page(INT32_MIN), sd::InvalidArgument, "pages");
}

TEST_CASE("the tuner compares routes on valid offsets and pages", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape tokens{1, 4, 40, 64};
  const auto queries =
      causal(tokens, {30, 2, 16, 64}).query_offsets(5).policy(sd::Policy().tuned());
  const auto builder = GENERATE(true, false) ? queries.pages({5, 6}).key_lengths()
                                             : queries.key(tokens).value(tokens).key_offsets(5);
  const sd::Report report = builder.build(gpu).explain();
  INFO(report);
  CHECK(report.origin == sd::Origin::tuning);
  CHECK_THAT(report.to_string(), !ContainsSubstring("differ"));
  gpu.synchronize();
}

TEST_CASE("heads in no whole words are read from a large pool where they lie") {
  const auto step = causal({2, 8, 1, 100}, {50000, 8, 16, 100}).pages({2, 16}).key_lengths();
  CHECK(step.check(sd::GpuProfile::h100()).plans.at(0).workspace_bytes == 0);
}

TEST_CASE("no short prompt compiles a kernel for its shape") {
  for (std::int64_t keys = 1; keys < 700; keys += 10)
    CHECK_FALSE(test::is_fused(
        causal({1, 32, keys, 64}, {1, 8, keys, 64}).check(sd::GpuProfile::h100()).plans.at(0)));
}

TEST_CASE("a long cache is split by lengths that differ widely", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const std::int64_t batch = GENERATE(1, 70, 700), keys = 100000 / batch + 1000;
  test::Random random;
  Indices lengths({batch});
  for (std::int32_t& length : lengths.values())
    length =
        static_cast<std::int32_t>(random.between(0, random.pick<std::int64_t>({3, 300, keys})));
  lengths.values().back() = static_cast<std::int32_t>(keys);
  check_against_direct(gpu, causal({batch, 6, 2, 32}, {batch, 1, keys, 32}).key_lengths(),
                       "split keys", sd::key_lengths(gpu.upload(lengths)));
}

TEST_CASE("large tiles take many more items than there are SMs", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  if (!test::has_route("large tiles")) SKIP("needs a Hopper GPU");
  const sd::Shape dense{5, 12, 700, 64}, packed{1, 16, 2500, 128};
  check_against_direct(gpu, causal(dense, dense).causal(GENERATE(false, true)).training(),
                       "large tiles", {});
  const auto offsets = gpu.upload(indices({0, 1, 1, 900, 1030, 1158, 2400}));
  check_against_direct(gpu,
                       causal(packed, packed.with(1, 8)).query_offsets(6).key_offsets(6).training(),
                       "large tiles", {sd::query_offsets(offsets), sd::key_offsets(offsets)});
}

TEST_CASE("scores too large for their last digits still give the largest one's value", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const char* const route = GENERATE("short", "large tiles", "split keys");
  if (!test::has_route(route)) return;
  sd::HostTensor<double> x = test::Random().values(
      {1, 1, std::string(route) == "split keys" ? 16 : 200, 64}, sd::DataType::bfloat16);
  for (double& value : x.values()) value *= 0x1p20;
  const sd::Tensor<T> on_device = gpu.upload(x.as<T>());
  const auto attention =
      causal(x.shape(), x.shape()).scale(0.3).policy(sd::Policy().only_route(route)).build(gpu);
  test::check_matches(gpu.download(attention(on_device, on_device, on_device)), x);
}

}  // namespace attention_serving_test
