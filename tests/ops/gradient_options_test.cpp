// Gradients that are added to, written in place, or float.

#include <cstdint>
#include <vector>

#include "support/operands.hpp"

namespace gradient_options_test {

using Values = sd::HostTensor<double>;
using sd::InvalidArgument;

Values doubled(Values values) {
  for (double& value : values.values()) value *= 2;
  return values;
}

TEST_CASE("attention and dropout add to their gradients if they were built to", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::Shape shape{2, 2, 9, 8};
  const auto drawn = [&] { return gpu.upload(random.tensor<float>(shape)); };
  auto q = drawn(), k = drawn(), v = drawn(), o = drawn(), dy = drawn(), dq = drawn(), dk = drawn(),
       dv = drawn();
  const auto builder =
      sd::attention<float>().query(shape).key(shape).value(shape).dropout(0.25).seed(1).training();
  const auto attention = builder.accumulated_gradients().build(gpu);
  sd::Saved saved(attention);
  attention.forward(q, k, v, o, saved);
  attention.backward(q, k, v, o, saved, dy, dq, dk, dv);
  const Values of_query = gpu.download_as<double>(dq), of_value = gpu.download_as<double>(dv);
  attention.backward(q, k, v, o, saved, dy, sd::accumulate(dq), sd::accumulate(dk),
                     sd::accumulate(dv));
  test::check_matches(gpu.download(dq), doubled(of_query));
  test::check_matches(gpu.download(dv), doubled(of_value));
  CHECK_REFUSED(attention.backward(q, k, v, o, saved, dy, sd::accumulate(dq), dk, dv),
                InvalidArgument, "Mark all");

  const auto dropping = sd::dropout<float>().input(shape).probability(0.5).seed(1);
  const auto dropout = dropping.accumulated_gradients().build(gpu), plain = dropping.build(gpu);
  sd::Saved mask(dropout), other(plain);
  dropout.forward(q, o, mask);
  dropout.backward(q, mask, sd::accumulate(o));
  dropout.backward(q, mask, dq);
  test::check_equal(gpu.download(o), doubled(gpu.download_as<double>(dq)));
  plain.forward(q, o, other);
  CHECK_REFUSED(plain.backward(q, other, sd::accumulate(o)), InvalidArgument,
                "accumulated_gradients()");
}

TEST_CASE("a multi-head layer adds to its weights' gradients, its input's, or both", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::Shape shape{2, 5, 16};
  const auto layer = sd::multi_head_attention<float>()
                         .heads(2)
                         .query(shape)
                         .weights(sd::init::xavier(1))
                         .training()
                         .accumulated_gradients()
                         .build(gpu);
  const auto x = gpu.upload(random.tensor<float>(shape)),
             dy = gpu.upload(random.tensor<float>(shape));
  auto y = gpu.zeros<float>(shape), dx = gpu.zeros<float>(shape);
  auto dw = layer.new_gradients();
  sd::Saved saved(layer);
  layer.forward(x, y, saved);
  layer.backward(x, saved, dy, dx, dw);
  const Values of_input = gpu.download_as<double>(dx),
               of_weight = gpu.download_as<double>(dw.weights()[0]);
  const auto check = [&](bool input_twice, bool weight_twice) {
    test::check_matches(gpu.download(dx), input_twice ? doubled(of_input) : of_input);
    test::check_matches(gpu.download<float>(dw.weights()[0]),
                        weight_twice ? doubled(of_weight) : of_weight);
  };
  layer.backward(x, saved, dy, dx, sd::accumulate(dw));
  check(false, true);
  layer.backward(x, saved, dy, sd::accumulate(dx), dw);
  check(true, false);
  layer.backward(x, saved, dy, dx, dw);
  layer.backward(x, saved, dy, sd::accumulate(dx), sd::accumulate(dw));
  check(true, true);
}

TEST_CASE("the gradients of losses and norms may overwrite their operand", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  for (const sd::Shape& shape : {sd::Shape{3, 7, 5}, {2, 1, 50257}}) {
    CAPTURE(shape);
    const auto values = random.tensor<float>(shape);
    const auto same_in_place = [&](const auto& backward) {
      auto operand = gpu.upload(values), apart = gpu.zeros<float>(shape);
      backward(operand, apart);
      backward(operand, operand);
      CHECK(test::largest(gpu.download_as<double>(apart)) > 0);
      test::check_equal(gpu.download(operand), gpu.download(apart));
    };
    const sd::Shape samples{shape[0], shape[1]};
    const auto labels = gpu.upload(random.integers<std::int32_t>(samples, 1, 4));
    const auto x = gpu.upload(random.tensor<float>(shape));
    const auto entropy =
        sd::cross_entropy<float>().input(shape).labels(samples).axis(2).training().build(gpu);
    same_in_place([&](auto& logits, auto& to) { entropy.backward(logits, labels, to); });
    const auto squares = sd::mse_loss<float>().input(shape).training().build(gpu);
    same_in_place([&](auto& input, auto& to) { squares.backward(input, x, to); });
    const auto ctc = sd::ctc_loss<float>().input(shape).labels(samples).training().build(gpu);
    const auto frames =
        gpu.upload(test::filled<std::int32_t>({shape[0]}, static_cast<double>(shape[1])));
    const auto letters = gpu.upload(test::filled<std::int32_t>({shape[0]}, shape[1] > 1 ? 3 : 1));
    same_in_place([&](auto& logits, auto& to) {
      ctc.backward(logits, labels, to, {sd::lengths(frames), sd::label_lengths(letters)});
    });

    const auto check_norm = [&](const auto& builder) {
      const auto norm = builder.input(shape).bias(false).training().build(gpu);
      const auto scale = gpu.upload(random.tensor<float>(norm.spec().parameters()));
      auto y = gpu.zeros<float>(shape), d_scale = gpu.zeros<float>(scale.layout());
      sd::Saved saved(norm);
      norm.forward(x, y, saved, sd::scale(scale));
      same_in_place(
          [&](auto& dy, auto& to) { norm.backward(x, saved, dy, to, d_scale, sd::scale(scale)); });
    };
    check_norm(sd::layer_norm<float>());
    check_norm(sd::batch_norm<float>().running_statistics(false));
  }
}

TEST_CASE("cuDNN's batch norm may also overwrite dy", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::Random random;
  for (const sd::Layout& layout : {sd::Layout{8, 16, 9, 9}, test::nhwc({32, 16, 40, 40})}) {
    const auto norm = sd::batch_norm<sd::half>()
                          .input(layout)
                          .running_statistics(false)
                          .training()
                          .policy(sd::Policy().only_route("descriptor"))
                          .build(gpu);
    const auto drawn = [&] { return gpu.upload(random.tensor<sd::half>(layout.shape()), layout); };
    auto x = drawn(), dy = drawn(), y = drawn(), dx = drawn();
    auto scale = gpu.upload(random.tensor<float>({16})), d_scale = gpu.zeros<float>({16}),
         d_bias = gpu.zeros<float>({16});
    sd::Saved saved(norm);
    norm.forward(x, y, saved, {sd::scale(scale), sd::bias(d_bias)});
    for (auto* const to : {&dx, &dy})
      norm.backward(x, saved, dy, *to, d_scale, d_bias, sd::scale(scale));
    test::check_matches(gpu.download(dy), gpu.download_as<double>(dx));
  }
}

TEST_CASE("a norm in 16 bits may keep its parameters in float", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto norm =
      sd::rms_norm<sd::bfloat16>().input({1, 8}).epsilon(0).float_parameters().build(gpu);
  const auto x =
      gpu.upload(sd::HostTensor<float>({1, 8}, {3, 1, 1, 1, 1, 1, 1, 1}).as<sd::bfloat16>());
  const auto scale = test::filled<float>({8}, 1.0035);  // In bfloat16 it would be 1.
  const Values expected =
      sd::reference::forward(norm.spec(), gpu.download_as<double>(x), {scale.as<double>()});
  test::check_equal(gpu.download(norm(x, sd::scale(gpu.upload(scale)))),
                    expected.as<sd::bfloat16>());
}

TEST_CASE("an embedding's gradient sums in float, and repeats its bits when asked", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  for (const std::int64_t count : {5, 3000}) {
    const auto rows = random.integers<std::int32_t>({count}, 0, 3);
    const auto dy = random.tensor<sd::bfloat16>({count, 24});
    for (const bool deterministic : {false, true}) {
      const auto embedding = sd::embedding<sd::bfloat16>()
                                 .indices({count})
                                 .table({6, 24})
                                 .training()
                                 .float_parameter_gradients()
                                 .policy(sd::Policy().deterministic(deterministic))
                                 .build(gpu);
      const Values expected = sd::reference::backward(embedding.spec(), rows, dy.as<double>());
      auto first = gpu.uninitialized<float>({6, 24}), second = gpu.uninitialized<float>({6, 24});
      for (auto* const table : {&first, &second})
        embedding.backward(gpu.upload(rows), gpu.upload(dy), *table);
      if (deterministic) test::check_equal(gpu.download(first), gpu.download(second));
      embedding.backward(gpu.upload(rows), gpu.upload(dy), sd::accumulate(second));
      test::check_matches(gpu.download(first), expected);
      test::check_matches(gpu.download(second), doubled(expected));
    }
  }
}

}  // namespace gradient_options_test
