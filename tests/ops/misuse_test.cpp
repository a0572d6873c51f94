// Values that are out of range, seeds that are used twice, and the advice of refusals.

#include <string>
#include <vector>

#include "support/operands.hpp"

namespace misuse_test {

sd::Tensor<int> integers(const sd::Context& gpu, const sd::Shape& shape, std::vector<int> values) {
  return gpu.upload(sd::HostTensor<int>(shape, std::move(values)));
}

template <class Call>
std::string refusal_of(const Call& call) {
  try {
    call();
  } catch (const sd::InvalidArgument& error) {
    return error.what();
  }
  return "threw nothing";
}

TEST_CASE("a label that is no class is an error at the next wait, once", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto loss =
      sd::cross_entropy<float>().input({2, 4}).labels({2}).ignore_label(-100).training().build(gpu);
  const sd::Tensor<float> x = gpu.zeros<float>({2, 4});
  CHECK(gpu.download(loss(x, integers(gpu, {2}, {3, -100}))).values()[0] == Approx(1.386294));
  CHECK_REFUSED(gpu.download(loss(x, integers(gpu, {2}, {0, 4}))), sd::InvalidArgument,
                "the value 4", "cross-entropy's labels", "from 0 to 3");
  CHECK_NOTHROW(gpu.synchronize());

  const sd::Tensor<int> negative = integers(gpu, {2}, {-1, 0});
  sd::Tensor<float> dx = gpu.uninitialized<float>({2, 4});
  const sd::CudaGraph graph(gpu, [&] { loss.backward(x, negative, dx); });
  graph.replay();
  CHECK_REFUSED(sd::Context().download(dx), sd::InvalidArgument, "the value -1");
  graph.replay();
  CHECK_REFUSED(gpu.stream().synchronize(), sd::InvalidArgument, "the value -1");
  const sd::Context other;
  sd::Tensor<float> theirs = other.uninitialized<float>({2, 4});
  loss.backward(x, negative, theirs);
  CHECK_REFUSED(other.download(theirs), sd::InvalidArgument, "the value -1");
  CHECK_NOTHROW(other.download(theirs));
  CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, "the value -1");
  CHECK_NOTHROW(gpu.synchronize());
}

TEST_CASE("a fault follows its results through other contexts", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context a, b, c;
  const auto embedding = sd::embedding<float>().indices({2}).table({3, 4}).build(a);
  const auto relu = sd::activation<float>(sd::Activation::relu()).input({2, 4});
  const sd::Tensor<float> rows = embedding(integers(a, {2}, {0, 3}), a.zeros<float>({3, 4}));
  const sd::Tensor<float> on_b = relu.build(b)(rows), on_c = relu.build(c)(on_b);
  CHECK_REFUSED(c.download(on_c), sd::InvalidArgument, "another context", "the value 3");
  CHECK_REFUSED(a.download(rows), sd::InvalidArgument, "the value 3");
}

TEST_CASE("an embedding's table is written whole, or marked", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto embedding = sd::embedding<float>().indices({2}).table({3, 4}).build(gpu);
  sd::Tensor<float> table = gpu.uninitialized<float>({3, 4});
  gpu.upload_into(test::filled<float>({2, 4}, 5), table.view().slice(0, 0, 2));
  const sd::Tensor<int> ids = integers(gpu, {2}, {0, 1});
  CHECK_REFUSED(embedding(ids, table), sd::InvalidArgument, "mark_written()");
  table.mark_written();
  CHECK(test::all_equal(gpu.download(embedding(ids, table)), 5));
}

TEST_CASE("an index that is no row is an error, but the tuner's own are not", "[gpu][tunes]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::embedding<float>().indices({2}).table({3, 4});
  const auto embedding = builder.policy(sd::Policy().tuned()).build(gpu);
  CHECK_NOTHROW(gpu.synchronize());
  const sd::Tensor<float> y = embedding(integers(gpu, {2}, {0, 3}), gpu.zeros<float>({3, 4}));
  static_cast<void>(builder.indices({5}).policy(sd::Policy().tuned()).build(gpu));
  CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, "the value 3", "embedding's indices");
}

TEST_CASE("CTC reports labels and lengths that are out of range, and ignores padding", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto ctc = sd::ctc_loss<float>().input({1, 4, 3}).labels({1, 2}).build(gpu);
  const auto loss = [&](std::vector<int> labels, int frames, int count) {
    return gpu
        .download(ctc(gpu.zeros<float>({1, 4, 3}), integers(gpu, {1, 2}, std::move(labels)),
                      {sd::lengths(integers(gpu, {1}, {frames})),
                       sd::label_lengths(integers(gpu, {1}, {count}))}))
        .values()[0];
  };
  CHECK(loss({1, -7}, 1, 1) == Approx(1.098612));
  CHECK_REFUSED(loss({1, 3}, 4, 2), sd::InvalidArgument, "the value 3", "labels", "from 0 to 2");
  CHECK_REFUSED(loss({1, 0}, 4, 2), sd::InvalidArgument, "blank");
  CHECK_REFUSED(loss({1, 2}, 5, 2), sd::InvalidArgument, "the value 5", "loss's lengths");
  CHECK_REFUSED(loss({1, 2}, 4, -1), sd::InvalidArgument, "the value -1", "label_lengths");
}

TEST_CASE("a recurrent network's lengths are copied, and checked", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto gru = sd::gru<float>()
                       .input({2, 4, 3})
                       .hidden_size(3)
                       .lengths()
                       .training()
                       .weights(sd::init::xavier(1))
                       .build(gpu);
  const sd::Tensor<float> x = gpu.upload(test::filled<float>({2, 4, 3}, 1));
  std::vector<std::int32_t> lengths{4, 2};
  const std::vector<float> right = gpu.download(gru(x, sd::lengths(lengths))).values();
  const sd::Extras<float> kept{sd::lengths(lengths)};
  lengths = std::vector<std::int32_t>{-3, 100};
  CHECK(gpu.download(gru(x, kept)).values() == right);
  CHECK_REFUSED(gru(x, sd::lengths(lengths)), sd::InvalidArgument, "lengths[0] is -3", "0 to 4");

  sd::Saved saved(gru);
  sd::Tensor<float> y = gpu.uninitialized<float>(x.layout());
  sd::Tensor<float> dx = gpu.uninitialized<float>(x.layout());
  sd::Tensor<float> dw = gpu.uninitialized<float>(gru.weights().layout());
  gru.forward(x, y, saved, kept);
  CHECK_REFUSED(gru.backward(x, y, saved, x, dx, dw, sd::lengths(std::vector{4, 3})),
                sd::InvalidArgument, "lengths differs from the forward call's");
  CHECK_NOTHROW(gru.backward(x, y, saved, x, dx, dw, sd::lengths(std::vector{4, 2})));
}

TEST_CASE("operations from one seed draw different masks, and a run repeats", "[gpu]") {
  REQUIRE_GPU();
  const auto run = [] {
    const sd::Context gpu;
    const sd::Tensor<float> x = gpu.upload(test::filled<float>({256}, 1));
    const auto builder = sd::dropout<float>().input(x.layout()).probability(0.5).seed(1);
    std::vector<std::vector<float>> masks(3);
    for (auto& mask : masks) mask = gpu.download(builder.build(gpu)(x)).values();
    return masks;
  };
  const auto masks = run();
  CHECK(masks[0] != masks[1]);
  CHECK(masks[1] != masks[2]);
  CHECK(masks[0] != masks[2]);
  CHECK(masks == run());
}

TEST_CASE("a refusal names a fix that works", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<float> logits = gpu.zeros<float>({2, 4});
  const sd::Tensor<std::int64_t> ids = gpu.zeros<std::int64_t>({2});
  const auto entropy = sd::cross_entropy<float>().input({2, 4}).labels({2}).build(gpu);
  CHECK_REFUSED(entropy(logits, ids), sd::InvalidArgument, ".labels<int64_t>(layout)");
  CHECK_REFUSED(sd::embedding<float>().indices({2}).table({2, 4}).build(gpu)(ids, logits),
                sd::InvalidArgument, ".indices<int64_t>(layout)");
  sd::Tensor<float> one = gpu.zeros<float>({1});
  CHECK_THAT(refusal_of([&] { entropy.forward(logits, gpu.zeros<int>({2}), one); }),
             ContainsSubstring("sd::Shape()") && !ContainsSubstring(".output("));
  CHECK_REFUSED(entropy(gpu.zeros<float>({1, 4}), gpu.zeros<int>({1})), sd::InvalidArgument,
                "sd::dynamic()");

  const auto norm =
      sd::batch_norm(sd::DataType::float16).input({2, 4, 3}).running_statistics(false).build(gpu);
  const sd::AnyView halves = gpu.zeros<sd::half>({4});
  CHECK_THAT(refusal_of([&] {
               return norm(gpu.zeros<sd::half>({2, 4, 3}), {sd::scale(halves), sd::bias(halves)});
             }),
             ContainsSubstring("a tensor of float") && !ContainsSubstring("build"));

  const auto conv =
      sd::convolution<float>().input({1, 2, 5, 5}).filter({4, 2, 3, 3}).training().build(gpu);
  sd::Tensor<float> dx = gpu.zeros<float>({1, 2, 5, 5});
  CHECK_THAT(
      refusal_of([&] {
        conv.backward_data(gpu.zeros<float>({4, 2, 3, 3}), gpu.zeros<float>({1, 4, 3, 3}), dx);
      }),
      ContainsSubstring("order is dy, then w") && !ContainsSubstring("output_gradient"));
}

}  // namespace misuse_test
