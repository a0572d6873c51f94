// The rules that hold for every built operation, shown on a convolution.

#include <memory>
#include <optional>
#include <safednn/detail/cuda/operand_check.hpp>
#include <safednn/detail/cuda/recording.hpp>
#include <vector>

#include "support/operands.hpp"

namespace operation_test {

const sd::Shape input{2, 4, 8, 8};
const sd::Shape filter{4, 4, 3, 3};

/// The filter has to be repacked for it, so it needs workspace on every GPU.
sd::Policy on_cudnn() { return sd::Policy().only_route("cuDNN"); }

sd::ConvolutionBuilder<float> builder() {
  return sd::convolution<float>()
      .input(input)
      .filter(test::nhwc(filter))
      .padding(1)
      .policy(on_cudnn());
}

struct Fixture {
  std::shared_ptr<test::CountingResource> memory = std::make_shared<test::CountingResource>();
  sd::Context gpu = sd::Context::on_device(0, memory);
  sd::Tensor<float> x = gpu.upload(test::filled<float>(input, 1));
  sd::Tensor<float> w = gpu.upload(test::filled<float>(filter, 1), test::nhwc(filter));
  sd::Tensor<float> y = gpu.uninitialized<float>(input);

  [[nodiscard]] float centre() const { return gpu.download(y).at({1, 3, 4, 4}); }
};

TEST_CASE("a wrong operand is refused by name before any launch", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  Fixture f;
  const auto conv = builder().build(f.gpu);

  CHECK_REFUSED(conv(f.y, f.w), sd::InvalidArgument, "convolution.forward: x",
                "nothing has written");
  CHECK_REFUSED(conv(f.gpu.zeros<float>({2, 4, 8, 9}), f.w), sd::InvalidArgument, "x is [2,4,8,9]",
                "[2,4,8,8]", ".input(");
  CHECK_REFUSED(conv(f.x, f.gpu.zeros<float>(filter)), sd::InvalidArgument, "w is [4,4,3,3] packed",
                "channels last", ".filter(");
  const sd::AnyView doubles = f.gpu.zeros<double>(input);
  CHECK_REFUSED(conv(doubles, f.w), sd::InvalidArgument, "x holds double", "float");
  CHECK_REFUSED(conv.forward(f.x, f.w, f.y.view().any().read_only()), sd::InvalidArgument, "y",
                "read-only");
  std::vector<float> host(512);
  CHECK_REFUSED(conv(sd::view(host.data(), input), f.w), sd::InvalidArgument, "x is host memory");
  CHECK_REFUSED(conv.forward(f.x, f.w, f.x), sd::InvalidArgument, "y overlaps x");

  sd::Tensor<float> longer = f.gpu.zeros<float>({600});
  CHECK_REFUSED(conv(longer.view().as(input, 1), f.w), sd::InvalidArgument, "x is aligned to 4",
                ".alignment(4)");
  CHECK_REFUSED(conv.forward(longer.view().as(input), f.w, longer.view().as(input, 64)),
                sd::InvalidArgument, "y overlaps x");
  const sd::Tensor<float> taken = std::move(f.x);
  CHECK_REFUSED(conv(f.x, f.w), sd::InvalidArgument, "x was moved from");
  CHECK_FALSE(f.y.is_written());
}

TEST_CASE("slices of one tensor may be input and output", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  Fixture f;
  sd::Tensor<float> both =
      f.gpu.upload(test::filled<float>({2, 8, 8, 8}, 1), test::nhwc({2, 8, 8, 8}));
  const sd::View<float> x = both.view().slice(1, 0, 4);
  const sd::View<float> y = both.view().slice(1, 4, 8);
  builder().input(x.layout()).output(y.layout()).build(f.gpu).forward(x, f.w, y);
  CHECK(f.gpu.download(y).at({1, 3, 4, 4}) == 36);
  CHECK(test::all_equal(f.gpu.download(x), 1));
}

TEST_CASE("only building grows the workspace, and only operator() allocates", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  Fixture f;
  const auto conv = builder().build(f.gpu);
  CHECK(conv.workspace_bytes() > 0);
  CHECK(f.gpu.workspace_bytes() == conv.workspace_bytes());
  const int built = f.memory->allocations;
  const auto twin = builder().build(f.gpu);
  twin.forward(f.x, f.w, f.y);
  CHECK(f.memory->allocations == built);
  CHECK(f.centre() == 36);
  CHECK(conv(f.x, f.w).is_written());
  CHECK(f.memory->allocations == built + 1);
}

TEST_CASE("the workspace can be the caller's, and is checked", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  Fixture f;
  const auto callers = builder().policy(on_cudnn().caller_workspace());
  REQUIRE(callers.check(f.gpu).ok());  // It may be verified, on operands that are freed again.
  const int before = f.memory->allocations;
  const auto conv = callers.build(f.gpu);
  CHECK(f.memory->allocations == before);
  const std::size_t bytes = conv.workspace_bytes();
  sd::DeviceBuffer<std::byte> memory(f.gpu, bytes + 256);
  const auto call = [&](sd::Extras<float> extras) { conv.forward(f.x, f.w, f.y, extras); };

  CHECK_REFUSED(call({}), sd::InvalidArgument, "sd::workspace(", std::to_string(bytes));
  CHECK_REFUSED(call({sd::workspace(memory.get(), bytes - 1)}), sd::InvalidArgument,
                "the workspace has", "workspace_bytes()");
  CHECK_REFUSED(call({sd::workspace(memory.get() + 8, bytes)}), sd::InvalidArgument,
                "aligned to 256");
  CHECK_REFUSED(call({sd::workspace(memory), sd::workspace(memory)}), sd::InvalidArgument, "twice");
  sd::Tensor<float> arena = f.gpu.zeros<float>({bytes + 512});
  CHECK_REFUSED(conv.forward(arena.view().as(input), f.w, f.y, {sd::workspace(arena)}),
                sd::InvalidArgument, "workspace overlaps x");
  call({sd::workspace(memory)});
  CHECK(f.centre() == 36);
}

TEST_CASE("an operation and its tensors outlive their context", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  auto f = std::make_unique<Fixture>();
  const auto memory = f->memory;
  {
    auto first = builder().build(f->gpu);
    const auto conv = std::move(first);
    CHECK_REFUSED(first(f->x, f->w), sd::InvalidArgument, "moved from");  // NOLINT
    const sd::View<const float> x = f->x;
    const sd::View<const float> w = f->w;
    f.reset();
    const sd::Tensor<float> y = conv(x, w);
    CHECK(sd::Context().download(y).at({1, 3, 4, 4}) == 36);
  }
  CHECK(memory->live_bytes == 0);
}

TEST_CASE("with no memory for a workspace, a build takes a route that needs none", "[gpu]") {
  REQUIRE_GPU();
  Fixture f;
  const sd::Tensor<float> ones = f.gpu.upload(test::filled<float>({1 << 20}, 1));
  sd::Tensor<float> total = f.gpu.uninitialized<float>(sd::Shape());
  f.memory->budget = f.memory->live_bytes;
  const auto sum = sd::reduction<float>(sd::Reducer::sum).input(ones.layout()).build(f.gpu);
  CHECK(sum.workspace_bytes() == 0);
  CHECK_THAT(sum.explain().to_string(), ContainsSubstring("out of memory"));
  CHECK_REFUSED(sum(ones), sd::OutOfMemory, "could not allocate 4 bytes");
  sum.forward(ones, total);
  CHECK(f.gpu.download(total).at({}) == 1 << 20);
}

TEST_CASE("under capture, running works and building or allocating is refused", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  Fixture f;
  const auto conv = builder().build(f.gpu);
  std::optional<sd::Tensor<float>> dying = f.gpu.zeros<float>({1000});
  const sd::detail::Recording recording(f.gpu.stream(), [&] {
    CHECK_REFUSED(builder().build(f.gpu), sd::InvalidArgument, "building", "captured");
    CHECK_REFUSED(conv(f.x, f.w), sd::InvalidArgument, "allocating", "forward(");
    CHECK_REFUSED(f.gpu.download(f.x), sd::InvalidArgument, "downloading");
    CHECK_FALSE(builder().check(f.gpu).ok());
    dying.reset();
    conv.forward(f.x, f.w, f.y);
  });
  const sd::Shape large{64, 4, 64, 64};  // Grows the workspace, which the recording still uses.
  const auto larger = builder().input(large).output(test::nhwc(large)).build(f.gpu);
  recording.launch(f.gpu.stream());
  CHECK(f.centre() == 36);
}

TEST_CASE("a context works on the caller's handle, and notices a changed stream",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Stream stream = sd::Stream::create();
  const sd::Handle handle(stream);
  const sd::Context gpu = sd::Context::on_handle(handle.get());
  CHECK(gpu.stream().get() == stream.get());
  const auto pooling = sd::max_pooling<float>().input(input).window({2, 2}).build(gpu);
  const sd::Tensor<float> x = gpu.upload(test::filled<float>(input, 3));
  CHECK(test::all_equal(gpu.download(pooling(x)), 3));
  REQUIRE(cudnnSetStream(handle.get(), nullptr) == CUDNN_STATUS_SUCCESS);
  CHECK_REFUSED(pooling(x), sd::InvalidArgument, "no longer on the context's stream");
}

TEST_CASE("check() on a GPU plans as build() does, and allocates nothing", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const Fixture f;
  const sd::Report report = builder().check(f.gpu);
  CHECK(f.gpu.workspace_bytes() == 0);
  CHECK(report.to_string() == builder().build(f.gpu).explain().to_string());
  CHECK_THAT(builder().groups(3).check(f.gpu).error, ContainsSubstring("groups"));
}

TEST_CASE("an operand on another device is refused by name", "[gpu]") {
  REQUIRE_GPU();
  const Fixture f;
  const sd::detail::Parameter x{"x", sd::detail::Access::read, sd::DataType::float32, input, 4};
  CHECK_REFUSED(sd::detail::check_operand(x, f.x, /*device=*/1), sd::InvalidArgument,
                "x is on device 0", "runs on device 1");
}

}  // namespace operation_test
