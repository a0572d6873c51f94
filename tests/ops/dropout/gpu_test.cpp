#include "ops/against_reference.hpp"

namespace dropout_test {

TEST_CASE("dropout and its gradient match the reference in any layout", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const bool is_broadcast = GENERATE(false, true);
  test::Random random;
  for (const sd::Shape& shape :
       {sd::Shape{}, sd::Shape{0, 4}, sd::Shape{1027}, sd::Shape{3, 8, 5, 4}, sd::Shape{2, 6, 7}}) {
    test::with_float_type(random.float_type(), [&](auto zero) {
      using T = decltype(zero);
      const sd::Layout input = random.any_strides(shape, true);
      const sd::Layout gradient = is_broadcast ? sd::Layout(sd::Shape()).broadcast_to(shape)
                                               : random.any_strides(shape, false);
      const auto dropout = sd::dropout<T>()
                               .input(input)
                               .output(random.any_strides(shape, false))
                               .output_gradient(gradient)
                               .probability(0.3)
                               .seed(5)
                               .build(gpu);
      const sd::DropoutSpec& spec = dropout.spec();
      INFO(spec);
      const test::Operands make(gpu, dropout, random);
      const test::Guarded x = make.input(spec.input()), y = make.output(spec.output());
      const test::Guarded dy = make.input(gradient), dx = make.output(spec.input_gradient());
      sd::Saved saved(dropout);
      const sd::RandomState state = dropout.generator().state();
      dropout.forward(x.view(), y.view(), saved);
      dropout.backward(dy.view(), saved, dx.view());
      make.check(y, sd::reference::forward(spec, x.initial(), state));
      make.check(dx, sd::reference::forward(spec, dy.initial(), state));
    });
  }
}

TEST_CASE("two sizes share one generator, and each backward has its own forward's mask", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Generator generator(gpu, 1);
  const auto builder = sd::dropout<float>().probability(0.5).generator(generator);
  const auto small = builder.input({1024}).build(gpu);
  const auto large = builder.input({2048}).build(gpu);
  const sd::Tensor<float> ones = gpu.upload(test::filled<float>({2048}, 1));
  const auto half = ones.view().slice(0, 0, 1024);
  sd::Tensor<float> y = gpu.uninitialized<float>({1024});
  sd::Tensor<float> dx = gpu.uninitialized<float>({1024});
  sd::Saved saved(small);
  CHECK_REFUSED(small.backward(half, saved, dx), sd::InvalidArgument, "dropout.backward",
                "no forward pass");

  CHECK_REFUSED(builder.input({8}).build(sd::Context()), sd::InvalidArgument, "another stream");

  small.forward(half, y, saved);
  const sd::Tensor<float> later = large(ones);
  small.backward(half, saved, dx);
  CHECK(generator.state().offset == 3072);
  const sd::HostTensor<float> first = gpu.download(y);
  CHECK(sd::compare(gpu.download(dx), first, 0).ok());
  CHECK(sd::compare(gpu.download(later.view().slice(0, 0, 1024)), first, 0).mismatches > 400);
  CHECK(sd::compare(gpu.download(builder.input({1024}).seed(1).build(gpu)(half)), first, 0).ok());
}

TEST_CASE("the replays of a graph draw new masks, in place", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto dropout = sd::dropout<float>().input({1 << 16}).probability(0.5).seed(9).build(gpu);
  sd::Tensor<float> x = gpu.upload(test::filled<float>({1 << 16}, 1));
  const sd::CudaGraph graph(gpu, [&] { dropout.forward(x, x); });
  graph.replay();
  graph.replay();
  const std::vector<float> values = gpu.download(x).values();
  CHECK(static_cast<double>(std::count(values.begin(), values.end(), 4.0F)) ==
        Approx(1 << 14).epsilon(0.05));
}

}  // namespace dropout_test
