#include <cmath>
#include <limits>

#include "support/operands.hpp"

namespace pooling_test {

TEST_CASE("2x2 max pooling halves the height and the width", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::HostTensor<float> x({1, 1, 2, 4}, {1, 5, -3, -2, 4, 2, -7, -9});
  const auto pooling = sd::max_pooling<float>().input(x.shape()).window({2, 2}).build(gpu);
  const sd::HostTensor<float> y = gpu.download(pooling(gpu.upload(x)));
  CHECK(sd::compare(y, sd::HostTensor<float>({1, 1, 1, 2}, {5, -2}), 0).ok());
}

template <class T>
void check_special_values(const sd::Context& gpu, const sd::Layout& layout) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  sd::HostTensor<double> x = test::filled<double>(layout.shape(), -infinity);
  x.values()[3] = std::nan("");  // At (0,3), which only the window at (0,1) covers.
  x.values()[2] = 1;
  x.values()[7] = 2;
  const auto builder = sd::max_pooling<T>().input(layout).window({2, 2});
  for (const bool tuned : {false, true}) {
    const auto pooling = builder.policy(sd::Policy().tuned(tuned)).build(gpu);
    INFO(pooling.explain());
    const auto y = gpu.download(pooling(gpu.upload(x.as<T>(), layout))).template as<double>();
    CHECK(y.at({0, 0, 0, 0}) == -infinity);
    CHECK(std::isnan(y.at({0, 0, 0, 1})));
  }
}

TEST_CASE("a maximum keeps NaN and minus infinity", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  for (const sd::Layout& layout : {sd::Layout{1, 8, 4, 4}, test::nhwc({1, 8, 4, 4})}) {
    check_special_values<float>(gpu, layout);
    check_special_values<sd::half>(gpu, layout);
    check_special_values<double>(gpu, layout);
  }
}

}  // namespace pooling_test
