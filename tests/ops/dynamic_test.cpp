#include <cmath>
#include <tuple>

#include "ops/multi_head_attention/checks.hpp"
#include "support/faults.hpp"

namespace dynamic_test {

using sd::detail::OperandLayouts;
using test::nhwc;

sd::Layout images(std::int64_t count) { return nhwc({count, 16, 8, 8}); }

sd::Dynamic<sd::Convolution<sd::half>> convolution(const sd::Context& gpu,
                                                   const sd::DynamicOptions& options = {},
                                                   const sd::Policy& policy = {}) {
  const auto builder = sd::convolution<sd::half>().filter({16, 16, 3, 3}).policy(policy);
  return sd::dynamic(
      gpu, [=](const sd::Layout& x) { return builder.input(x); }, options);
}

TEST_CASE("shapes are near by the ratio of their sizes, and only in one format") {
  const OperandLayouts eight(images(8));
  CHECK(OperandLayouts(images(12)).factor_from(eight) == 1.5);
  CHECK(OperandLayouts(nhwc({4, 16, 16, 8})).factor_from(eight) == 4);
  CHECK(std::isinf(OperandLayouts(sd::Layout({8, 16, 8, 8})).factor_from(eight)));
  CHECK(std::isinf(OperandLayouts(images(0)).factor_from(eight)));
  CHECK(eight.is_between(OperandLayouts(images(1)), eight));
  CHECK_FALSE(eight.is_between(OperandLayouts(images(1)), OperandLayouts(images(7))));
}

TEST_CASE("options that are out of range are refused") {
  CHECK_REFUSED(sd::DynamicOptions().capacity(0), sd::InvalidArgument, "capacity(0)");
  CHECK_REFUSED(sd::DynamicOptions().borrow_nearest(0.5), sd::InvalidArgument, "such as 2");
}

TEST_CASE("one object takes any batch size, and keeps the latest few", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto conv = convolution(gpu, sd::DynamicOptions().capacity(2).borrow_nearest());
  test::Random random;
  const auto w = random.tensor<sd::half>({16, 16, 3, 3});
  const auto held = conv.at(images(4));
  for (const int batch : {5, 0, 1, 8, 5, 40, 4}) {
    const auto x = random.tensor<sd::half>(images(batch).shape());
    const auto y = gpu.download(conv(gpu.upload(x, images(batch)), gpu.upload(w)));
    const auto op = conv.at(images(batch));
    test::check_matches(y, sd::reference::forward(op->spec(), x, w).as<double>());
    CHECK((op->explain().origin == sd::Origin::borrowed) == (batch == 5 || batch == 8));
    CHECK(conv.size() == 2);
  }
  test::check_against_reference(gpu, *held, random);
  CHECK_REFUSED(conv.at(nhwc({2, 3, 8, 8})), sd::InvalidArgument, "3 channels", "dynamic_test.cpp");
  CHECK_REFUSED(conv.at(images(1), images(1)), sd::InvalidArgument, "takes 1 layout");
}

TEST_CASE("a shape that borrows is not tuned", "[gpu]") {
  REQUIRE_GPU();
  sd::Context gpu;
  int tunings = 0;
  gpu.on_tuning([&](const sd::TuningProgress& progress) { tunings += progress.finished ? 1 : 0; });
  auto conv = convolution(gpu, sd::DynamicOptions().borrow_nearest(),
                          sd::Policy().tuning_budget(std::chrono::milliseconds(300)));
  test::Random random;
  for (const int batch : {8, 7, 16, 4})
    test::check_against_reference(gpu, *conv.at(images(batch)), random);
  CHECK(tunings == 1);
}

TEST_CASE("after a warm-up, its range needs no more workspace, and can be captured", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  // The filter has to be repacked for it, so it needs workspace from Ampere on.
  auto conv = convolution(gpu, {}, sd::Policy().only_route("cuDNN"));
  const std::size_t bound = conv.warm_up(1, 30, images, /*step=*/8);
  CHECK(conv.size() == 5);
  CHECK((bound > 0 || test::is_turing()));
  const auto x = gpu.upload(test::filled<sd::half>(images(30).shape(), 1), images(30));
  const auto w = gpu.upload(test::filled<sd::half>({16, 16, 3, 3}, 1));
  auto y = gpu.zeros<sd::half>(conv.at(x.layout())->spec().output());
  const auto capture = [&](int batch) {
    return sd::CudaGraph(
        gpu, [&] { conv.forward(x.view().slice(0, 0, batch), w, y.view().slice(0, 0, batch)); });
  };
  CHECK_REFUSED(capture(2), sd::InvalidArgument, "is a new shape", "warm_up()");
  capture(30).replay();
  CHECK(test::all_equal(gpu.download(y), 144));
  for (int batch = 1; batch <= 30; ++batch)
    CHECK(conv.at(images(batch))->workspace_bytes() <= bound);
  CHECK(gpu.workspace_bytes() == bound);
  CHECK_REFUSED(conv.warm_up(1, 1000, images), sd::InvalidArgument, "1000 shapes", "capacity()");
  CHECK_REFUSED(conv.warm_up(5, 4, images), sd::InvalidArgument, "from 5 to 4");
}

TEST_CASE("attention takes any two lengths", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto attention = sd::dynamic(
      gpu,
      [](const sd::Layout& q, const sd::Layout& k) {
        return sd::attention<sd::half>().query(q).key(k).value(k);
      },
      sd::DynamicOptions().borrow_nearest());
  const auto heads = [](std::int64_t length) { return sd::Layout({2, 2, length, 32}); };
  attention.warm_up(40, 41, [&](std::int64_t keys) { return std::tuple(heads(9), heads(keys)); });
  test::Random random;
  for (const int keys : {41, 64, 1})
    test::check_against_reference(gpu, *attention.at(heads(9), heads(keys)), random);
}

TEST_CASE("all shapes share one generator, and one set of weights", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto dropout = sd::dynamic(gpu, [](const sd::Layout& x) {
    return sd::dropout<float>().input(x).probability(0.5).seed(1);
  });
  const auto ones = gpu.upload(test::filled<float>({256}, 1));
  const auto first = dropout(ones.view().slice(0, 0, 128));
  const auto second = dropout(ones);
  CHECK_FALSE(
      sd::compare(gpu.download(first), gpu.download(second.view().slice(0, 0, 128)), 0).ok());

  auto layer = sd::dynamic(gpu, [](const sd::Layout& x) {
    return sd::multi_head_attention<float>().heads(2).query(x).weights(sd::init::xavier(1));
  });
  CHECK(layer.at({1, 5, 8})->weights().weights()[0].data() ==
        layer.at({1, 6, 8})->weights().weights()[0].data());
}

TEST_CASE("host memory levels off over 20,000 shapes", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache::in_memory(1 << 20));
  // cuDNN takes 16 MB when it is first asked, which the default does only for a late shape.
  const sd::Policy on_cudnn = sd::Policy().only_route("cuDNN");
  static_cast<void>(convolution(gpu, {}, on_cudnn).at(nhwc({20, 16, 32, 47})));
  const bool asks_cudnn = GENERATE(false, true);
  if (asks_cudnn && test::is_held()) SKIP("asking cuDNN about two GPUs for each takes minutes");
  auto conv =
      convolution(gpu, sd::DynamicOptions().borrow_nearest(), asks_cudnn ? on_cudnn : sd::Policy());
  const auto used_after = [&](int first, int last) {
    for (int i = first; i < last; ++i)
      static_cast<void>(conv.at(nhwc({1 + i % 20, 16, 8 + i / 20 % 25, 8 + i / 500})));
    return test::heap_bytes();
  };
  const double half_way = used_after(0, 10'000);
  CHECK(used_after(10'000, 20'000) - half_way < 4e6);  // One live plan is over 10 kB.
}

}  // namespace dynamic_test
