#include <cstdint>
#include <limits>

#include "support/operands.hpp"

namespace elementwise_loss_test {

using Values = sd::HostTensor<double>;

TEST_CASE("the reference's squared error and binary cross-entropy equal PyTorch's", "[reference]") {
  const auto check = [](const auto& builder, double loss, const Values& gradient) {
    const auto both = sd::reference::loss(builder.input({3}).spec(), Values({3}, {-30, 0.5, 2}),
                                          Values({3}, {1, 0.25, 0}));
    CHECK_THAT(both.loss.at({}), WithinRel(loss, 1e-10));
    CHECK(sd::compare(both.gradient, gradient, 1e-10).ok());
  };
  check(sd::mse_loss<double>(), 321.6875, {{3}, {-20.6666666667, 0.166666666667, 1.33333333333}});
  check(sd::binary_cross_entropy<double>(), 10.9920016651,
        {{3}, {-0.333333333333, 0.124153110401, 0.293599025993}});
}

TEST_CASE("a target is never broadcast unasked") {
  CHECK_REFUSED(sd::mse_loss<float>().input({4, 1}).target({4}).spec(), sd::InvalidArgument, "[4]",
                "[4,1]", "reshape");
}

TEST_CASE("binary cross-entropy takes targets of bytes, and logits of any size", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Values x({5}, {infinity, -infinity, 60000, -60000, 0});
  const sd::HostTensor<std::uint8_t> target({5}, {1, 0, 0, 1, 1});
  const auto entropy =
      sd::binary_cross_entropy<sd::half>().input({5}).target<std::uint8_t>({5}).training().build(
          gpu);
  auto logits = gpu.upload(x.as<sd::half>());
  CHECK_THAT(gpu.download(entropy(logits, gpu.upload(target))).at({}),
             WithinRel(120000.693147 / 5, 1e-6));
  entropy.backward(logits, gpu.upload(target), logits);
  test::check_matches(gpu.download(logits), Values({5}, {0, 0, 0.2, -0.2, -0.1}));
}

}  // namespace elementwise_loss_test
