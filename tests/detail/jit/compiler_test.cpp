#include <safednn/detail/jit/compiler.hpp>
#include <safednn/detail/kernels/convolution.hpp>
#include <safednn/detail/kernels/difference.hpp>
#include <safednn/detail/kernels/dropout.hpp>
#include <safednn/detail/kernels/row_reduction_kernel.hpp>
#include <safednn/ops/convolution/patch_kernels.hpp>
#include <safednn/ops/pooling/kernels.hpp>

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
  const sd::Window window =
      sd::convolution<float>().input(image).filter({16, 16, 3, 3}).padding(1).spec().window();
  const Epilogue then{false, std::nullopt, std::nullopt, sd::Activation::gelu()};
  calls.push_back(zero_kernel(x));
  calls.push_back(RowReductionKernel(sum_into(ref(type, {1, 16, 1, 1}), x)).call());
  calls.push_back(RowReductionKernel(sum_into(ref(type, {batch, 1, 12, 12}), x)).call());
  calls.push_back(
      RowReductionKernel(sum_into(ref(type, {batch, 1}), ref(type, {batch, 197}))).call());
  for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_filter}) {
    calls.push_back(direct_convolution_kernel(
        {pass, {window, 1, true}, x, ref(type, {16, 16, 3, 3}), x, then}));
  }
  const Patches patches{window, x, ref(type, test::nhwc({batch, 144, 12, 12})), true};
  const Patches planes{window, ref(type, image), ref(type, {batch, 144, 12, 12}), false};
  calls.push_back(
      side_by_side(std::vector{gather_kernel(patches), gather_kernel(planes), calls[1]}));
  calls.push_back(scatter_kernel(patches, then));
  calls.push_back(
      difference_kernel(ref(type, {9}), ref(type, {9}), ref(sd::DataType::float32, {4})));
  for (const sd::DataType drawn : {type, sd::DataType::int32})
    calls.push_back(whole_numbers_kernel(ref(drawn, {9}), {-1, 2, 2, 0.5}, 1));
  PoolingArguments arguments;
  arguments.input = image;
  arguments.window = sd::Integers{3, 3};
  for (const sd::PoolingMode mode : {sd::PoolingMode::max, sd::PoolingMode::average}) {
    arguments.mode = mode;
    const sd::PoolingSpec spec(type, arguments);
    const TensorRef y = ref(type, test::nhwc(spec.output().shape()));
    const TensorRef winners = ref(sd::DataType::uint8, y.layout);
    calls.push_back(pooling_forward_kernel(spec, x, y));
    if (mode == sd::PoolingMode::max) {
      calls.push_back(winners_kernel(spec, x, winners));
      calls.push_back(pooling_backward_kernel(spec, winners, y, x, false));
      calls.push_back(pooling_backward_kernel(spec, x, y, x, false));
    } else {
      calls.push_back(pooling_backward_kernel(spec, std::nullopt, y, x, false));
    }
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

TEST_CASE("every activation and its gradient compile") {
  using A = sd::Activation;
  std::string sum = "x0";
  for (const A& one : {A::relu(), A::leaky_relu(), A::clipped_relu(), A::sigmoid(), A::tanh(),
                       A::elu(), A::softplus(), A::gelu(), A::gelu_tanh(), A::swish(), A::mish()}) {
    sum += " + " + activated(one, "x0") + " + " + gradient_from_result(one, sd::DataType::float16);
  }
  for (const sd::DataType type : {sd::DataType::float16, sd::DataType::float64}) {
    const TensorRef x = ref(type, {5});
    CHECK_THAT(Compiler().compile(map_kernel(x, sum, {x, x}).source(), 90), StartsWith("\177ELF"));
  }
}

TEST_CASE("dropout's kernels compile") {
  const TensorRef x = ref(GENERATE(sd::DataType::float16, sd::DataType::float64), {2, 2, 8, 8});
  const TensorRef random = ref(sd::DataType::int64, {2});
  for (const KernelCall& call :
       {dropout_kernel({0.5, random, x.layout}, x, x, x), advance_kernel(random, std::nullopt, 4)})
    CHECK_THAT(Compiler().compile(call.source(), 90), StartsWith("\177ELF"));
}

TEST_CASE("a GPU newer than NVRTC gets PTX") {
  const KernelCall call = every_kernel(sd::DataType::float32, 2).front();
  CHECK_THAT(Compiler().compile(call.source(), 990), ContainsSubstring(".entry safednn_map"));
}

TEST_CASE("another batch size needs no other kernel") {
  const std::vector<KernelCall> some = every_kernel(sd::DataType::float16, 16);
  const std::vector<KernelCall> more = every_kernel(sd::DataType::float16, 37);
  for (std::size_t i = 0; i < some.size(); ++i) CHECK(some[i].source() == more[i].source());
}

TEST_CASE("a missing library is named") {
  CHECK_REFUSED(SharedLibrary("libnvrtc.so.0"), sd::Unsupported, "libnvrtc.so.0",
                sd::detail::library_path_variable);
}

}  // namespace compiler_test
