#include <safednn/detail/kernels/map.hpp>
#include <safednn/detail/planner/context_state.hpp>

#include "support/operands.hpp"

namespace map_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)

TEST_CASE("a map over random shapes, strides and types equals the host's", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(200, [&](test::Random& random) {
    sd::Integers extents;
    for (std::int64_t rank = random.between(0, 5), room = 300'000; rank > 0; --rank) {
      extents.push_back(
          std::min<std::int64_t>(room, random.pick({1, 2, 3, 6, 8, 20, 49, 64, 200, 3000})));
      room /= extents[extents.size() - 1];
    }
    const sd::Shape shape(extents);
    std::vector<test::Guarded> operands;
    std::vector<TensorRef> refs;
    std::vector<void*> buffers;
    for (std::size_t i = 0; i < 3; ++i) {  // The output is the last.
      const sd::DataType type = random.float_type();
      const sd::Layout layout = random.one_in(2) ? random.any_strides(shape, i < 2).dense()
                                                 : random.any_strides(shape, i < 2);
      refs.push_back({i, type, layout, random.one_in(4) ? sd::size_of(type) : 16});
      operands.push_back(i < 2 ? test::Guarded(gpu, type, layout, refs[i].alignment, random)
                               : test::Guarded(gpu, type, layout, refs[i].alignment));
      buffers.push_back(operands[i].view().mutable_data());
    }
    const KernelCall call = map_kernel(refs[2], "x0 - 2.0 * x1", {refs[0], refs[1]});
    INFO(call.name() << ": " << refs[2].layout << " from " << refs[0].layout << " and "
                     << refs[1].layout);
    gpu.state()->kernels.get(call)->launch(call, {buffers}, gpu.stream().get());

    sd::HostTensor<double> expected = operands[0].initial();
    for (std::size_t i = 0; i < expected.values().size(); ++i) {
      expected.values()[i] -= 2 * operands[1].initial().values()[i];
    }
    test::check_matches(operands[2], expected);
  });
}

TEST_CASE("transposing images with a short, odd side is exact", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  for (const sd::Shape& shape : {sd::Shape{2, 3, 50, 46}, sd::Shape{3, 132, 7, 7},
                                 sd::Shape{2, 2, 9, 6}, sd::Shape{2, 6, 5, 1}}) {
    const sd::HostTensor<sd::half> values = test::Random().tensor<sd::half>(shape);
    const sd::Tensor<sd::half> last =
        sd::convert<sd::half>(gpu, gpu.upload(values), test::nhwc(shape));
    CHECK(sd::compare(gpu.download(last), values, 0).ok());
    CHECK(sd::compare(gpu.download(sd::convert<sd::half>(gpu, last, shape)), values, 0).ok());
  }
}

}  // namespace map_test
