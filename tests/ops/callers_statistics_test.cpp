// A `Saved` in the caller's own tensors, and what else a layer takes from its caller at the call.

#include <cmath>

#include "ops/attention/checks.hpp"

namespace callers_statistics_test {

using test::Guarded;
using test::Random;
using Values = sd::HostTensor<double>;
constexpr auto float32 = sd::DataType::float32;

/// Behind a raw pointer, which has no record of its use.
sd::AnyView raw(const Guarded& tensor) {
  return {tensor.view().mutable_data(), tensor.view().type(), tensor.view().layout()};
}

TEST_CASE("an attention saves in a caller's (B,H,T) floats, which another adopts",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto [type, route] =
      GENERATE(table<sd::DataType, const char*>({{sd::DataType::float16, "flash"},
                                                 {sd::DataType::bfloat16, "short"},
                                                 {float32, "in float"},
                                                 {sd::DataType::float16, "products"},
                                                 {float32, "direct"}}));
  if (route == std::string("flash")) test::require_ampere("flash attention in cuDNN");
  const std::size_t alignment = std::string(route) == "short" ? 16 : GENERATE(16U, 4U);
  const sd::Shape shape{1, 3, 7, 16};
  const auto builder = sd::attention(type)
                           .query(shape)
                           .key(shape)
                           .value(shape)
                           .causal()
                           .training()
                           .alignment(alignment)
                           .policy(sd::Policy().only_route(route));
  CAPTURE(route, alignment);
  Random random;
  const auto input = [&, of = type] { return Guarded(gpu, of, shape, alignment, random); };
  const Guarded q = input(), k = input(), v = input(), d_o = input(), o = input(), dq = input(),
                dk = input(), dv = input();
  const Guarded statistics(gpu, float32, {1, 3, 7}, alignment);
  const auto attention = builder.build(gpu), other = builder.build(gpu);
  CHECK(attention.saved_bytes() == 21 * sizeof(float));
  {
    sd::Saved saved(attention, raw(statistics));
    attention.forward(q.view(), k.view(), v.view(), o.view(), saved);
  }
  // The first query sees one key, so its log-sum-exp is that score.
  const double* const first = q.initial().values().data();
  CHECK_THAT(
      statistics.fetch().values()[0],
      WithinAbs(std::inner_product(first, first + 16, k.initial().values().data(), 0.0) / 4, 1e-4));
  other.backward(q.view(), k.view(), v.view(), o.view(),
                 sd::adopt_saved(other, raw(statistics).read_only()), d_o.view(), dq.view(),
                 dk.view(), dv.view());
  test::check_gradients(
      other.spec(), {}, {dq.fetch(), dk.fetch(), dv.fetch()},
      sd::reference::backward(other.spec(), q.initial(), k.initial(), v.initial(), d_o.initial()),
      test::largest(o.fetch()));
}

template <class Builder>
void check_norm(const sd::Context& gpu, const Builder& builder) {
  const auto norm = builder.input({4, 6, 5}).training().build(gpu);
  INFO(norm.explain());
  const sd::NormSpec& spec = norm.spec();
  Random random;
  const auto input = [&](const sd::Layout& layout) {
    return Guarded(gpu, spec.type(), layout, spec.alignment(), random);
  };
  const auto parameter = [&] {
    return Guarded(gpu, spec.parameter_type(), spec.parameters(), spec.alignment(), random);
  };
  const Guarded x = input(spec.input()), dy = input(spec.input()), y = input(spec.input()),
                dx = input(spec.input());
  const Guarded scale = parameter(), bias = parameter(), d_scale = parameter(),
                d_bias = parameter();
  const sd::Shape flat{spec.grouped_statistics().element_count()};
  const Guarded means(gpu, float32, flat, spec.alignment()),
      inverses(gpu, float32, flat, spec.alignment());
  sd::reference::NormParameters host{scale.initial()};
  if (spec.kind() == sd::NormKind::rms) {
    sd::Saved saved(norm, raw(inverses));
    norm.forward(x.view(), y.view(), saved, sd::scale(scale.view()));
    CHECK(test::all_equal(gpu.download<float>(norm.statistics(saved).first), 0));
    norm.backward(x.view(), sd::adopt_saved(norm, raw(inverses)), dy.view(), dx.view(),
                  d_scale.view(), sd::scale(scale.view()));
  } else {
    host.bias = bias.initial();
    sd::Saved saved(norm, raw(means), raw(inverses));
    norm.forward(x.view(), y.view(), saved, {sd::scale(scale.view()), sd::bias(bias.view())});
    norm.backward(x.view(), sd::adopt_saved(norm, raw(means), raw(inverses)), dy.view(), dx.view(),
                  d_scale.view(), d_bias.view(), sd::scale(scale.view()));
  }
  auto [mean, inverse] = sd::reference::statistics(spec, x.initial(), host);
  if (spec.kind() != sd::NormKind::rms)
    test::check_matches(means, Values(flat, std::move(mean).values()));
  test::check_matches(inverses, Values(flat, std::move(inverse).values()));
  const auto expected = sd::reference::backward(spec, x.initial(), dy.initial(), host);
  test::check_matches(dx, expected.input);
  test::check_matches(d_scale, expected.scale);
}

TEST_CASE("a norm saves in a caller's means and inverse deviations", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto batch = sd::batch_norm(sd::DataType::float16).running_statistics(false);
  check_norm(gpu, batch);
  check_norm(gpu, batch.policy(sd::Policy().only_route("cuDNN")));
  check_norm(gpu, sd::layer_norm(float32).alignment(4));
  check_norm(gpu, sd::group_norm(sd::DataType::bfloat16).groups(3));
  check_norm(gpu, sd::rms_norm(float32));
}

TEST_CASE("statistics that do not suit their operation are refused", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto norm =
      sd::layer_norm<float>().input({4, 8}).scale(false).bias(false).training().build(gpu);
  auto x = gpu.zeros<float>({4, 8}), y = gpu.zeros<float>({4, 8}), dx = gpu.zeros<float>({4, 8});
  auto means = gpu.uninitialized<float>({4}), inverses = gpu.uninitialized<float>({4});
  CHECK_REFUSED(sd::Saved(norm, means), sd::InvalidArgument, "means, and then the saved inverse");
  CHECK_REFUSED(sd::Saved(norm, means, x), sd::InvalidArgument, "[4,8]",
                "exactly 4 elements of float");
  CHECK_REFUSED(norm.backward(x, sd::Saved(norm, means, inverses), y, dx), sd::InvalidArgument,
                "sd::adopt_saved");
  CHECK_REFUSED(norm.backward(x, sd::adopt_saved(norm, means, inverses), y, dx),
                sd::InvalidArgument, "saved means", "nothing has written");
  sd::Saved twice(norm, means, means);
  CHECK_REFUSED(norm.forward(x, y, twice), sd::InvalidArgument, "overlaps");
  sd::Saved saved(norm, means, inverses);
  norm.forward(x, y, saved);
  CHECK_REFUSED(norm.backward(x, sd::adopt_saved(norm, inverses, means), y, dx),
                sd::InvalidArgument, "holds the saved means");

  const sd::Shape shape{1, 1, 4, 8};
  const auto builder = sd::attention<float>().query(shape).key(shape).value(shape);
  CHECK_REFUSED(sd::Saved(builder.dropout(0.5).seed(1).training().build(gpu), means),
                sd::InvalidArgument, "dropout", "saved_bytes()");
  CHECK_REFUSED(sd::adopt_saved(builder.build(gpu), means), sd::InvalidArgument, ".training()");
}

TEST_CASE("adopted statistics are another layer's only while they are known to be", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto norm = sd::rms_norm<float>().input({4, 8}).scale(false).training().build(gpu);
  Random random;
  const auto x = gpu.upload(random.tensor<float>({4, 8}));
  auto y = gpu.zeros<float>({4, 8}), z = gpu.zeros<float>({4, 8}), dx = gpu.zeros<float>({4, 8});
  auto statistics = gpu.uninitialized<float>({4});
  sd::Saved saved(norm, statistics);
  norm.forward(x, y, saved);
  const auto offloaded = gpu.download(statistics);
  norm.forward(y, z, saved);
  CHECK_REFUSED(norm.backward(x, sd::adopt_saved(norm, statistics), z, dx), sd::InvalidArgument,
                "another forward call");
  gpu.upload_into(offloaded, statistics);
  norm.backward(x, sd::adopt_saved(norm, statistics), x, dx);
  CHECK(test::largest(gpu.download_as<double>(dx)) < 1e-3);  // Scaling x changes nothing.
}

TEST_CASE("a norm's saved bytes can be copied away, and adopted elsewhere", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto norm =
      sd::layer_norm<float>().input({3, 8}).scale(false).bias(false).training().build(gpu);
  Random random;
  const auto x = random.tensor<float>({3, 8}), dy = random.tensor<float>({3, 8});
  sd::Tensor<float> result = gpu.uninitialized<float>({3, 8});
  sd::DeviceBuffer<std::byte> memory(gpu, norm.saved_bytes());
  sd::Saved saved(norm, memory);
  norm.forward(gpu.upload(x), result, saved);
  const sd::DeviceBuffer<std::byte> copy(gpu, memory.download());
  norm.backward(gpu.upload(x), sd::adopt_saved(norm, copy), gpu.upload(dy), result);
  test::check_matches(gpu.download(result),
                      sd::reference::backward(norm.spec(), x, dy).input.as<double>());
}

TEST_CASE("a batch norm takes its momentum at the call", "[gpu]") {
  CHECK_REFUSED(sd::momentum(1.5), sd::InvalidArgument, "sd::momentum(1.5)");
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto [shape, route] = GENERATE(table<sd::Shape, const char*>(
      {{sd::Shape{4, 3, 5}, ""}, {sd::Shape{4, 3, 5}, "cuDNN"}, {sd::Shape{2, 3, 300000}, ""}}));
  const auto builder =
      sd::batch_norm<sd::half>().input(shape).policy(sd::Policy().only_route(route));
  const auto norm = builder.training().build(gpu);
  Random random;
  const auto host_x = random.tensor<sd::half>(shape);
  const auto x = gpu.upload(host_x);
  const Values ones = test::filled<double>({3}, 1);
  sd::reference::NormParameters host{ones, ones, ones, ones};
  const auto scale = gpu.upload(ones.as<float>());
  auto mean = gpu.upload(ones.as<float>()), variance = gpu.upload(ones.as<float>());
  const auto with = [&](std::optional<double> momentum) {
    sd::Extras<float> extras{sd::scale(scale), sd::bias(scale), sd::running_mean(mean),
                             sd::running_variance(variance)};
    if (momentum) extras.add(sd::momentum(*momentum));
    return extras;
  };
  for (const std::optional<double> momentum :
       {std::optional(0.5), std::optional<double>(), std::optional(1 / 3.0)}) {
    static_cast<void>(norm(x, with(momentum)));
    host = sd::reference::updated(builder.training().momentum(momentum.value_or(0.1)).spec(),
                                  host_x, host);
    test::check_matches(gpu.download(mean), *host.running_mean);
    test::check_matches(gpu.download(variance), *host.running_variance);
  }
  CHECK_REFUSED(builder.build(gpu)(x, with(0.5)), sd::InvalidArgument, "no sd::momentum",
                "training()");
}

TEST_CASE("a softmax takes its gradient in place", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto [shape, route] =
      GENERATE(table<sd::Shape, const char*>({{sd::Shape{5, 10, 3, 3}, ""},
                                              {sd::Shape{5, 10, 3, 3}, "cuDNN"},
                                              {sd::Shape{70, 3000}, ""},
                                              {sd::Shape{70, 3000}, "cuDNN"},
                                              {sd::Shape{2, 300000}, ""}}));
  const auto softmax = (GENERATE(false, true) ? sd::log_softmax<float>() : sd::softmax<float>())
                           .input(shape)
                           .axis(1)
                           .training()
                           .policy(sd::Policy().only_route(route))
                           .build(gpu);
  Random random;
  const auto y = softmax(gpu.upload(random.tensor<float>(shape)));
  const Guarded d(gpu, float32, shape, 16, random);
  softmax.backward(y, d.view(), d.view());
  const Values expected =
      sd::reference::backward(softmax.spec(), gpu.download_as<double>(y), d.initial());
  test::check_matches(d, expected);
  const Values before = d.fetch();
  softmax.backward(y, d.view(), sd::accumulate(d.view()));
  test::check_matches(
      d, test::plus(sd::reference::backward(softmax.spec(), gpu.download_as<double>(y), before),
                    before));
}

}  // namespace callers_statistics_test
