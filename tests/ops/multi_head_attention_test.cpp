#include "ops/attention_checks.hpp"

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
  return test::check_attention(gpu,
                               builder.weights(test::random_weights<T>(builder.spec(), random)));
}

TEST_CASE("the layer's own route and cuDNN's multi-head API both match the reference",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Policy legacy = sd::Policy().only_route(sd::cudnn_multi_head_route);
  const auto layer = small<float>().projection_bias().scale(0.1);
  CHECK(check_layer(gpu, layer.training()).plans[0].route == "matrix products");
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
  CHECK(sd::compare(gpu.download(packed(x)), gpu.download(separate(x, x, x)), 1e-12).ok());
  gpu.upload_into(test::filled<double>({4, 4}, 0), out);
  CHECK(test::all_equal(gpu.download(packed(x)), 0));
  CHECK_REFUSED(packed({x, gpu.zeros<double>(x.layout())}), sd::InvalidArgument, "takes 1 input",
                ".key(");
}

TEST_CASE("an unwritten or misshapen weight is refused at build(), by its projection", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  using Weights = sd::AttentionWeights<float>;
  const sd::Tensor<float> in = gpu.zeros<float>({120, 15});
  const sd::Tensor<float> out = gpu.zeros<float>({15, 120});
  const sd::Tensor<float> unwritten = gpu.uninitialized<float>({120, 15});
  const auto build = [&](const Weights& weights) {
    return small<float>().weights(weights).build(gpu);
  };
  CHECK_REFUSED(build(Weights::separate(in, unwritten, in, out)), sd::InvalidArgument,
                "key projection's weight", "nothing has written", "multi_head_attention_test.cpp:");
  CHECK_REFUSED(build(Weights::separate(in, in, in, in)), sd::InvalidArgument, "output projection",
                "[120,15]", "[15,120]");
  CHECK_REFUSED(build(Weights::separate(in, in, out.view().permuted({1, 0}), out)),
                sd::InvalidArgument, "value projection", "strides");
  CHECK_REFUSED(build(Weights::packed(in, out)), sd::InvalidArgument, "query, key and value",
                "[360,15]");
  CHECK_REFUSED(
      small<float>().projection_bias().weights(Weights::separate(in, in, in, out)).build(gpu),
      sd::InvalidArgument, "query projection has no bias");
}

}  // namespace multi_head_attention_test
