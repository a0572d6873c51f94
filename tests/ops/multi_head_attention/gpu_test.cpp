#include "ops/multi_head_attention/checks.hpp"

namespace multi_head_attention_test {

template <class T>
sd::MultiHeadAttentionBuilder<T> small() {
  return sd::multi_head_attention<T>().heads(8).query({32, 10, 15}).head_size(15);
}

template <class Builder>
sd::Report check_layer(const sd::Context& gpu, const Builder& builder) {
  using T = typename decltype(builder.weights(sd::init::xavier(1))
                                  .build(gpu)(std::declval<sd::AnyView>()))::value_type;
  test::Random random;
  return test::check_built(gpu, builder.weights(test::random_weights<T>(builder.spec(), random)));
}

TEST_CASE("the layer's own route and cuDNN's multi-head API both match the reference",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Policy legacy = sd::Policy().only_route(sd::cudnn_multi_head_route);
  const auto layer = small<float>().projection_bias().scale(0.1);
  CHECK(check_layer(gpu, layer.training()).plans[0].route != sd::cudnn_multi_head_route);
  CHECK(check_layer(gpu, layer.policy(legacy)).plans[0].route == sd::cudnn_multi_head_route);
  check_layer(gpu, layer.key({32, 7, 9})
                       .value({32, 7, 11})
                       .value_head_size(4)
                       .causal()
                       .residual()
                       .policy(legacy));
  check_layer(gpu, sd::multi_head_attention<sd::half>()
                       .heads(2)
                       .query({2, 16, 32})
                       .projection_bias()
                       .policy(legacy));
  CHECK_REFUSED(layer.training().policy(legacy).weights(sd::init::xavier(1)).build(gpu),
                sd::Unsupported, "only_route");
}

TEST_CASE("a tuned layer in half is three kernels, and right", "[gpu]") {
  REQUIRE_GPU();
  const auto builder = sd::multi_head_attention<sd::half>()
                           .heads(4)
                           .query({2, 128, 256})
                           .projection_bias()
                           .residual();
  const sd::Context gpu;
  CHECK(check_layer(gpu, builder.policy(sd::Policy().tuned())).plans[0].steps.size() == 3);
  check_layer(gpu, builder.key_lengths().policy(sd::Policy().tuned()));
}

TEST_CASE("weights may be PyTorch's packed tensors or separate ones, and are not copied",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto builder = sd::multi_head_attention<double>().heads(2).query({2, 5, 4}).training();
  const sd::Tensor<double> in = gpu.upload(random.tensor<double>({12, 4}));
  const sd::Tensor<double> in_bias = gpu.upload(random.tensor<double>({12}));
  sd::Tensor<double> out = gpu.upload(random.tensor<double>({4, 4}));
  const sd::Tensor<double> out_bias = gpu.zeros<double>({4});
  const auto third = [](const sd::Tensor<double>& tensor, int i) {
    return tensor.view().slice(0, 4 * i, 4 * i + 4);
  };
  using Weights = sd::AttentionWeights<double>;
  const auto packed =
      builder.weights(Weights::packed(in, out).with_biases(in_bias, out_bias)).build(gpu);
  const auto separate =
      builder
          .weights(
              Weights::separate(third(in, 0), third(in, 1), third(in, 2), out)
                  .with_biases(third(in_bias, 0), third(in_bias, 1), third(in_bias, 2), out_bias))
          .build(gpu);
  test::check_against_reference(gpu, packed, random);
  test::check_against_reference(gpu, separate, random);

  const sd::Tensor<double> x = gpu.upload(random.tensor<double>({2, 5, 4}));
  test::check_matches(gpu.download(packed(x)), gpu.download(separate(x, x, x)));
  gpu.upload_into(test::filled<double>({4, 4}, 0), out);
  CHECK(test::all_equal(gpu.download(packed(x)), 0));
  CHECK_REFUSED(packed({x, gpu.zeros<double>(x.layout())}), sd::InvalidArgument, "takes 1 input",
                ".key(");
}

TEST_CASE("an unwritten or misshapen weight is refused at build(), by its projection", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  using Weights = sd::AttentionWeights<float>;
  const sd::Tensor<float> in = gpu.upload(test::filled<float>({120, 15}, 1));
  const sd::Tensor<float> out = gpu.zeros<float>({15, 120});
  const sd::Tensor<float> unwritten = gpu.uninitialized<float>({120, 15});
  const auto build = [&](const Weights& weights) {
    return small<float>().weights(weights).build(gpu);
  };
  CHECK_REFUSED(build(Weights::separate(in, unwritten, in, out)), sd::InvalidArgument,
                "key projection's weight", "nothing has written", "gpu_test.cpp:");
  CHECK_REFUSED(build(Weights::separate(in, in, in, in)), sd::InvalidArgument, "output projection",
                "[120,15]", "[15,120]");
  CHECK_REFUSED(build(Weights::separate(in, in, out.view().permuted({1, 0}), out)),
                sd::InvalidArgument, "value projection", "strides");
  CHECK_REFUSED(small<float>().weights(Weights::separate(in, in, in, in)).spec(),
                sd::InvalidArgument, "output projection");
  CHECK_REFUSED(build(Weights::packed(in, out)), sd::InvalidArgument, "query, key and value",
                "[360,15]");
  CHECK_REFUSED(
      small<float>().projection_bias().weights(Weights::separate(in, in, in, out)).build(gpu),
      sd::InvalidArgument, "query projection has no bias");
}

TEST_CASE("spec() and check() refuse misshapen weights, with no GPU") {
  auto host = sd::init::xavier(1).weights<float>(small<float>().spec());
  CHECK_NOTHROW(small<float>().weights(host).spec());
  host[sd::Projection::key].weight = sd::HostTensor<float>({15, 120});
  CHECK_REFUSED(small<float>().weights(host).spec(), sd::InvalidArgument, "key projection",
                "[15,120]");
  CHECK_THAT(small<float>().weights(host).check(sd::GpuProfile::h100()).error,
             ContainsSubstring("key projection"));
  CHECK_NOTHROW(small<float>().weights(host).weights(sd::init::xavier(1)).spec());
}

TEST_CASE("weights that nobody wrote are refused at build(), behind a raw pointer too", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  using Weights = sd::AttentionWeights<float>;
  const auto builder = sd::multi_head_attention<float>().heads(2).query({1, 3, 8});
  const sd::Tensor<float> out = gpu.upload(test::filled<float>({8, 8}, 1));

  // A raw view knows of no writes. Fresh memory from cudaMalloc usually holds zeros, as this does.
  sd::Tensor<float> memory = gpu.zeros<float>({24, 8});
  const auto raw = builder.weights(Weights::packed(sd::view(memory.mutable_data(), {24, 8}), out));
  CHECK_REFUSED(raw.build(gpu), sd::InvalidArgument, "value projection's weight is all zero",
                "load_weights_later()", "gpu_test.cpp:");
  CHECK_THAT(raw.check(gpu).error, ContainsSubstring("all zero"));
  gpu.upload_into(test::filled<float>({8, 8}, 1), memory.view().slice(0, 0, 8));
  CHECK_REFUSED(raw.build(gpu), sd::InvalidArgument, "value projection's weight is all zero");

  sd::Tensor<float> in = gpu.uninitialized<float>({24, 8});
  gpu.upload_into(test::filled<float>({8, 8}, 1), in.view().slice(0, 0, 8));
  CHECK_REFUSED(builder.weights(Weights::packed(in, out)).build(gpu), sd::InvalidArgument,
                "key projection's weight", "nothing has written");

  auto host = sd::init::xavier(1).weights<float>(builder.spec());
  host[sd::Projection::value].weight = sd::HostTensor<float>({8, 8});
  CHECK_REFUSED(builder.weights(host).build(gpu), sd::InvalidArgument, "all zero");
}

TEMPLATE_TEST_CASE("a weight that is not finite is refused at build()", "[gpu]", sd::half,
                   sd::bfloat16, float, double) {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder =
      sd::multi_head_attention<TestType>().heads(2).query({1, 3, 8}).projection_bias();
  auto host = sd::init::xavier(1).weights<TestType>(builder.spec());
  host[sd::Projection::output].bias->values()[7] = sd::element_cast<TestType>(-HUGE_VAL);
  CHECK_REFUSED(builder.weights(host).build(gpu), sd::InvalidArgument, "output projection's bias",
                "infinity");
  host[sd::Projection::query].weight.values()[63] = sd::element_cast<TestType>(std::nan(""));
  CHECK_REFUSED(builder.weights(host).build(gpu), sd::InvalidArgument, "query projection's weight",
                "NaN");
}

TEST_CASE("projections that start at zero on purpose, and weights loaded later, are taken",
          "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::multi_head_attention<float>().heads(2).query({1, 3, 8});
  auto host = sd::init::xavier(1).weights<float>(builder.projection_bias().spec());
  host[sd::Projection::query].weight = host[sd::Projection::output].weight =
      sd::HostTensor<float>({8, 8});
  CHECK_NOTHROW(builder.weights(host).build(gpu));

  sd::Tensor<float> in = gpu.uninitialized<float>({24, 8}), out = gpu.uninitialized<float>({8, 8});
  const auto weighted = builder.weights(sd::AttentionWeights<float>::packed(in, out));
  const auto layer = weighted.load_weights_later().build(gpu);
  test::Random random;
  const sd::Tensor<float> x = gpu.upload(random.tensor<float>({1, 3, 8}));
  CHECK_REFUSED(layer(x), sd::InvalidArgument, "packed weight", "written");
  gpu.upload_into(random.tensor<float>({24, 8}), in);
  gpu.upload_into(random.tensor<float>({8, 8}), out);
  test::check_against_reference(gpu, layer, random);
}

TEST_CASE("a built layer does not drop the lengths of a seq-data descriptor", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto full = sd::seq_data<float>().shape({2, 4, 8});
  const auto xd = full.lengths({2, 4}).descriptor(gpu);
  const auto start = sd::multi_head_attention<float>().heads(2).weights(sd::init::xavier(1));
  const auto builder = start.query(xd);
  CHECK_REFUSED(builder.build(gpu), sd::InvalidArgument, ".query_lengths()", "device_lengths()");
  CHECK_THAT(builder.check(gpu).error, ContainsSubstring(".query_lengths()"));
  CHECK_REFUSED(builder.query_lengths().build(gpu), sd::InvalidArgument, ".key_lengths()");
  CHECK_REFUSED(start.query(xd.layout()).key(xd).build(gpu), sd::InvalidArgument, ".key_lengths()");
  CHECK_NOTHROW(builder.descriptor(gpu));
  CHECK(builder.query(full.descriptor(gpu)).check(gpu).ok());

  const auto layer = builder.query_lengths().key_lengths().build(gpu);
  const sd::HostTensor<float> x = test::Random().tensor<float>(xd.shape());
  sd::reference::ScoreOperands host;
  host.query_lengths = host.key_lengths = sd::HostTensor<std::int32_t>({2}, xd.lengths());
  test::check_matches(
      gpu.download(layer(gpu.upload(x), {sd::query_lengths(xd.device_lengths()),
                                         sd::key_lengths(xd.device_lengths())})),
      sd::reference::forward(layer.spec(), layer.weights().download(gpu, layer.spec()), {x}, host)
          .as<double>());
}

TEST_CASE("NaN in a layer's padding reaches no output and no gradient", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto self = sd::multi_head_attention<sd::half>().heads(2).query({4, 9, 32}).training();
  check_layer(gpu, self.query_lengths().key_lengths());
  check_layer(gpu, small<float>().key({32, 7, 9}).key_lengths().projection_bias().training());
}

TEST_CASE("a layer trains on a batch of 65,536", "[gpu]") {
  REQUIRE_GPU();
  check_layer(sd::Context(),
              sd::multi_head_attention<sd::half>().heads(1).query({65536, 2, 8}).training());
}

TEST_CASE("a 16-bit layer writes its weights' gradients in float on request", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::multi_head_attention<sd::half>().heads(2).query({2, 9, 32}).training();
  const auto layer =
      builder.projection_bias().float_parameter_gradients().weights(sd::init::xavier(1)).build(gpu);
  CHECK(layer.new_gradients<float>().biases()[0].type() == sd::DataType::float32);
  CHECK_REFUSED(layer.new_gradients(), sd::InvalidArgument, "new_gradients<float>()");
  test::Random random;
  test::check_against_reference(gpu, layer, random);
}

}  // namespace multi_head_attention_test
