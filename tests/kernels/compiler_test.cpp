#include "support/operands.hpp"

namespace compiler_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)

TensorRef ref(sd::DataType type, const sd::Layout& layout) { return {0, type, layout, 16}; }

/// One call of each kind of kernel, on tensors of `batch` images.
std::vector<KernelCall> every_kernel(sd::DataType type, std::int64_t batch) {
  const sd::Shape image{batch, 16, 12, 12};
  const TensorRef x = ref(type, test::nhwc(image));
  std::vector<KernelCall> calls{copy_kernel(x, ref(sd::DataType::int8, x.layout)),
                                copy_kernel(ref(sd::DataType::int64, image), x),
                                map_kernel(x, "x0 + x1", {x, ref(type, {16, 1, 1})})};
  const sd::Window window(2, {12, 12, 3, 1, 1, 1, 1});
  for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_filter}) {
    calls.push_back(direct_convolution_kernel(
        {pass, {window, 1, true}, x, ref(type, {16, 16, 3, 3}), x, true}));
  }
  PoolingArguments arguments;
  arguments.input = image;
  arguments.window = sd::Integers{3, 3};
  for (const sd::PoolingMode mode : {sd::PoolingMode::max, sd::PoolingMode::average}) {
    arguments.mode = mode;
    const sd::PoolingSpec spec(type, arguments);
    calls.push_back(pooling_forward_kernel(spec, x, ref(type, test::nhwc(spec.output().shape()))));
  }
  return calls;
}

TEST_CASE("every generic kernel compiles, for the oldest GPU too, and with 64-bit indices") {
  const Compiler compiler;
  const auto [type, architecture, batch] =
      GENERATE(table<sd::DataType, int, int>({{sd::DataType::float16, 90, 2},
                                              {sd::DataType::bfloat16, 75, 2},
                                              {sd::DataType::float32, 80, 1 << 20},
                                              {sd::DataType::float64, 90, 2}}));
  for (const KernelCall& call : every_kernel(type, batch)) {
    INFO(call.name() << " on " << type);
    CHECK_THAT(compiler.compile(call.source(), architecture), StartsWith("\177ELF"));
  }
}

TEST_CASE("a GPU newer than NVRTC gets PTX") {
  const KernelCall call = every_kernel(sd::DataType::float32, 2).front();
  CHECK_THAT(Compiler().compile(call.source(), 990), ContainsSubstring(".entry safednn_map"));
}

TEST_CASE("another batch size needs no other kernel") {
  const std::vector<KernelCall> some = every_kernel(sd::DataType::float16, 2);
  const std::vector<KernelCall> more = every_kernel(sd::DataType::float16, 37);
  for (std::size_t i = 0; i < some.size(); ++i) CHECK(some[i].source() == more[i].source());
}

TEST_CASE("a missing library is named") {
  CHECK_REFUSED(SharedLibrary("libnvrtc.so.0"), sd::Unsupported, "libnvrtc.so.0",
                "LD_LIBRARY_PATH");
}

}  // namespace compiler_test
