#include <cstring>
#include <safednn/detail/graph/constant_cache.hpp>

#include "support/comparison.hpp"
#include "support/random.hpp"

namespace constants_test {

using sd::detail::HostConstant;

TEST_CASE("the quick rounding to half is the usual one") {
  std::size_t different = 0;
  for (std::uint32_t high = 0; high < 1U << 20U; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xfffU}) {
      const std::uint32_t bits = high << 12U | low;
      float value = 0;
      std::memcpy(&value, &bits, sizeof value);
      different += __half_raw(sd::detail::to_half(value)).x !=
                           __half_raw(sd::element_cast<sd::half>(value)).x
                       ? 1U
                       : 0U;
    }
  }
  CHECK(different == 0);
}

TEST_CASE("a constant keeps its values in any layout, over many blocks") {
  test::Random random;
  for (int i = 0; i < 20; ++i) {
    const sd::DataType type = random.float_type();
    const sd::Shape shape{random.between(1, 9), random.between(1, 70), random.pick({1, 3, 2049})};
    const sd::HostTensor<double> values = random.values(shape, type);
    const HostConstant constant =
        HostConstant::of(values, type, random.any_strides(shape, /*may_broadcast=*/false));
    test::check_equal(constant.values(), values);
    CHECK(constant.largest() == test::largest(values));
  }
}

TEST_CASE("only constants with equal values share a name, and only while a build holds it") {
  const auto constant = [](double one) {
    sd::HostTensor<double> values({100, 100});
    values.values()[4321] = one;
    return HostConstant::of(values, sd::DataType::float32, values.shape());
  };
  sd::detail::ConstantCache cache;
  const std::string name = cache.name_of(constant(1));
  sd::detail::ConstantCache::Used used = cache.take_used();
  CHECK(cache.name_of(constant(1)) == name);
  CHECK(cache.name_of(constant(2)) != name);
  HostConstant transposed = constant(1);
  transposed.view = transposed.view.transposed();
  CHECK(cache.name_of(transposed) != name);
  used = cache.take_used();
  used.clear();
  CHECK(cache.name_of(constant(1)) != name);
}

TEST_CASE("a large constant is uploaded whole, in the layout of its reader", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::HostTensor<float> w = random.sparse({1031, 1500}, 0.05).as<float>();
  const sd::HostTensor<double> x = random.sparse({2, 1031}, 0.3);
  sd::Graph g;
  g.output(g.apply(sd::matmul<sd::half>(), g.input<sd::half>(x.shape()), g.constant<sd::half>(w)));
  test::check_equal(gpu.download_as<double>(g.build(gpu)(gpu.upload(x.as<sd::half>()))),
                    sd::reference::forward(g, {x})[0]);
}

}  // namespace constants_test
