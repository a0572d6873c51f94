#include <cstdint>
#include <limits>

#include "support/operands.hpp"

namespace conversion_test {

template <class To, class From>
void check_conversion(const sd::Context& gpu, const sd::HostTensor<From>& values) {
  INFO(sd::data_type_of<From> << " to " << sd::data_type_of<To>);
  const sd::Layout nhwc = test::nhwc(values.shape());
  const sd::ConversionSpec spec =
      sd::conversion<From, To>().input(values.shape()).output(nhwc).spec();
  const sd::Tensor<To> result = sd::convert<To>(gpu, gpu.upload(values), nhwc);
  CHECK(result.layout() == nhwc);
  const sd::Comparison comparison =
      sd::compare(gpu.download(result), sd::reference::forward<To>(spec, values), 0);
  INFO(comparison);
  CHECK(comparison.ok());
}

TEST_CASE("conversions round once, and saturate, exactly as the reference does",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  // The first two round the wrong way if they pass through float.
  const sd::HostTensor<double> edges(
      {1, 3, 4}, {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40, -2.5, 2.9, 65519, 65520, 1e-7, -300,
                  3e9, -1e30, infinity, 0});
  check_conversion<sd::half>(gpu, edges);
  check_conversion<sd::bfloat16>(gpu, edges);
  check_conversion<float>(gpu, edges);
  check_conversion<std::int8_t>(gpu, edges);
  check_conversion<std::int64_t>(gpu, edges);
  check_conversion<std::uint8_t>(gpu, edges.cast<sd::half>());
  check_conversion<std::int32_t>(gpu, edges.as<float>());
  check_conversion<sd::bfloat16>(gpu, edges.cast<sd::half>());
  check_conversion<sd::half>(gpu, sd::HostTensor<std::uint8_t>({1, 2, 2}, {0, 1, 128, 255}));
  check_conversion<std::int32_t>(
      gpu, sd::HostTensor<std::int64_t>({1, 2, 2}, {-(1LL << 40), -1, 7, 1LL << 62}));
}

TEST_CASE("upload_as and download_as refuse a value that would become infinite", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::HostTensor<float> large({2}, {1, 70000});
  CHECK_REFUSED(gpu.upload_as(sd::DataType::float16, large), sd::InvalidArgument, "element [1]",
                "70000", "65504");
  CHECK_REFUSED(gpu.download_as<sd::half>(gpu.upload(large)), sd::InvalidArgument, "70000");
}

TEST_CASE("a conversion takes a broadcast, an unaligned slice and an empty tensor",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<float> row = gpu.upload(sd::HostTensor<float>({3}, {1, 2, 3}));
  const sd::Tensor<double> grid =
      sd::convert<double>(gpu, row.view().slice(0, 1, 3).broadcast_to({2, 2}));
  CHECK(gpu.download(grid).values() == std::vector<double>{2, 3, 2, 3});
  CHECK(gpu.download(sd::convert<sd::half>(gpu, gpu.zeros<float>({0, 3}))).shape() ==
        sd::Shape{0, 3});
  CHECK_REFUSED(sd::convert<float>(gpu, row, {4}), sd::InvalidArgument, "conversion", "[4]", "[3]");
}

}  // namespace conversion_test
