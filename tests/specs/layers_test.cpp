// The shapes and the refusals of the layers without a window.

#include "support/operands.hpp"

namespace specs_layers_test {

#define CHECK_INVALID(builder, ...) \
  CHECK_REFUSED((builder).spec(), sd::InvalidArgument, __VA_ARGS__)

TEST_CASE("arithmetic broadcasts as NumPy does, and follows its larger operand's layout") {
  const auto add = sd::arithmetic<float>(sd::Operator::add);
  CHECK(add.left({3, 1, 4}).right({5, 1}).spec().output() == sd::Shape{3, 5, 4});
  CHECK(add.left({3, 1, 1}).right(test::nhwc({2, 3, 4, 5})).spec().output() ==
        test::nhwc({2, 3, 4, 5}));
  CHECK(add.left({0, 1}).right({1, 2}).spec().output() == sd::Shape{0, 2});
  CHECK_INVALID(add.left({2, 3, 4, 5}).right({3}), "add: left [2,3,4,5] and right [3]", "[C,1,1]");
  CHECK_INVALID(add.left({2}), "no right");
  CHECK_INVALID(add.left({2}).right({2}).left_gradient({2}), ".training()");
}

TEST_CASE("a reduction drops or keeps its axes") {
  const auto mean = sd::reduction<float>(sd::Reducer::mean).input({2, 3, 4});
  CHECK(mean.spec().output() == sd::Shape());
  CHECK(mean.axes({0, -1}).spec().output() == sd::Shape{3});
  CHECK(mean.axes({1}).keep_axes().spec().output() == sd::Shape{2, 1, 4});
  CHECK_INVALID(mean.axes({3}), "mean: input [2,3,4] has no axis 3", "-3 to 2");
  CHECK_INVALID(mean.axes({2, -1}), "twice");
  CHECK_INVALID(mean.input({0, 3}), "no elements along axis 0");
  CHECK_INVALID(sd::argmax<float>().input({3}).training(), "argmax: an index has no gradient");
  CHECK_INVALID(sd::softmax<float>().input(sd::Shape()), "A scalar has none");
}

TEST_CASE("each norm has the parameters that PyTorch's has") {
  const sd::Shape x{2, 6, 4, 5};
  CHECK(sd::group_norm<float>().input(x).groups(3).spec().parameters() == sd::Shape{6});
  CHECK(sd::layer_norm<float>().input(x).last_axes(2).spec().parameters() == sd::Shape{4, 5});
  CHECK(!sd::rms_norm<float>().input(x).spec().has_bias());
  CHECK(sd::batch_norm<sd::half>().input(x).spec().parameter_type() == sd::DataType::float32);
  CHECK_INVALID(sd::group_norm<float>().input(x).groups(4), "6 channels", "4 groups");
  CHECK_INVALID(sd::group_norm<float>().input(x), "no groups");
  CHECK_INVALID(sd::layer_norm<float>().input(x).last_axes(5), "last_axes(5)");
  CHECK_INVALID(sd::layer_norm<float>().input(x).epsilon(-1), "epsilon(-1)");
  CHECK_INVALID(sd::instance_norm<float>().input({2, 6}), "rank 2");
  CHECK_INVALID(sd::batch_norm<float>().input(x).momentum(9), "momentum(9)");
  CHECK_INVALID(sd::batch_norm<float>().input(x).frozen().running_statistics(false),
                "there are none");
  CHECK_INVALID(sd::local_response_norm<float>().input(x).size(0), "size(0)");
  CHECK_INVALID(sd::batch_norm_folding<float>().filter(x).transposed(4), "4 groups");
}

TEST_CASE("batch norm cannot train on one value per channel, but can infer") {
  const auto single = sd::batch_norm<float>().input({1, 4, 1, 1});
  CHECK_INVALID(single.training(), "1 value(s) per channel", "larger batch");
  CHECK(!single.spec().measures());
  CHECK(!single.training().frozen().spec().measures());
}

TEST_CASE("products have NumPy's shapes") {
  const auto product = sd::matmul<float>();
  CHECK(product.left({2, 1, 3, 4}).right({5, 4, 6}).spec().output() == sd::Shape{2, 5, 3, 6});
  CHECK(product.left({4}).right({5, 4, 6}).spec().output() == sd::Shape{5, 6});
  CHECK(product.left({4}).right({4}).spec().output() == sd::Shape());
  CHECK_INVALID(product.left({3, 4}).right({5, 4}), "4 columns", "5 rows", "transposed()");
  CHECK_INVALID(product.left({2, 3, 4}).right({3, 4, 1}), "do not broadcast");
  const auto layer = sd::linear<float>().input({2, 7, 4});
  CHECK(layer.weight({9, 4}).spec().output() == sd::Shape{2, 7, 9});
  CHECK_INVALID(layer.weight({4, 9}), "(outputs,inputs)", "transposed()");
  CHECK_INVALID(layer.weight({9, 28}), "flatten");
  CHECK_INVALID(layer.weight({9, 4}).activation(sd::Activation::gelu()).training(),
                "sd::activation()");
}

TEST_CASE("a linear layer's leading axes make one product, with no copy") {
  const sd::Report report = sd::linear<sd::half>()
                                .input({4, 16, 64})
                                .weight({32, 64})
                                .bias()
                                .training()
                                .check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  for (const sd::PlanReport& call : report.plans) CHECK(call.steps.size() == 1);
}

TEST_CASE("the mistakes of a loss and of a step are refused") {
  const auto entropy = sd::cross_entropy<float>().input({8, 10});
  CHECK_INVALID(entropy.labels({8, 10}), "needs [8]", "one-hot");
  CHECK_INVALID(entropy.labels<float>({8}), "class numbers");
  CHECK_INVALID(sd::ctc_loss<float>().input({50, 4, 29}).labels({4, 9}), "frames first");
  CHECK_INVALID(sd::ctc_loss<float>().input({4, 50, 29}).labels({4, 9}).blank(29), "0 to 28");
  CHECK_INVALID(sd::sgd<float>().parameter({4}), "no learning_rate");
  CHECK_INVALID(sd::sgd<float>().parameter({4}).learning_rate(0.1).nesterov(), "needs a momentum");
}

TEST_CASE("an initialiser follows its seed, and has the spread of its name") {
  const auto deviation = [](const sd::Initializer& initializer) {
    double sum = 0;
    for (const double value : initializer.values<double>({100, 20, 5, 5}).values())
      sum += value * value;
    return std::sqrt(sum / 50'000);
  };
  CHECK_THAT(deviation(sd::init::kaiming(1)), WithinRel(std::sqrt(2.0 / 500), 0.01));
  CHECK_THAT(deviation(sd::init::xavier(1)), WithinRel(std::sqrt(2.0 / 3000), 0.01));
  CHECK_THAT(deviation(sd::init::uniform(1, 3)), WithinRel(std::sqrt(3.0), 0.01));
  CHECK_THAT(deviation(sd::init::normal(1, 0.02)), WithinRel(0.02, 0.01));
  const auto first = [](std::uint64_t seed) {
    return sd::init::normal(seed, 1).values<float>({4}).values();
  };
  CHECK(first(1) == first(1));
  CHECK(first(1) != first(2));
  CHECK_REFUSED(sd::init::xavier(1).values<float>({8}), sd::InvalidArgument,
                "Start a bias at zeros");
}

#undef CHECK_INVALID

}  // namespace specs_layers_test
