// The reference's values are held to ONNX's in tests/onnx/, and its gradients to finite
// differences in the harness.

#include <cmath>
#include <limits>

#include "ops/against_reference.hpp"
#include "support/kernels.hpp"

namespace spatial_transformer_test {

using test::Guarded;
using test::Random;
using Values = sd::HostTensor<double>;

TEST_CASE("a spatial transformer refuses shapes that do not belong together") {
  const auto grids = sd::affine_grid<float>().input({4, 2, 3});
  CHECK(grids.size({5, 6}).spec().output() == sd::Layout{4, 5, 6, 2});
  CHECK_REFUSED(grids.spec(), sd::InvalidArgument, "affine_grid: ", ".size(");
  CHECK_REFUSED(grids.size({4, 3, 5, 6}).spec(), sd::InvalidArgument, "without the batch");
  CHECK_REFUSED(grids.size({3, 5, 6}).spec(), sd::InvalidArgument, "(N,3,4)");
  CHECK_REFUSED(grids.input({4, 6}).size({5, 6}).spec(), sd::InvalidArgument, "(N,2,3)");
  CHECK_REFUSED(grids.size({0, 6}).spec(), sd::InvalidArgument, "size");

  const auto sampler = sd::grid_sample<float>().input(test::nhwc({4, 3, 8, 8}));
  CHECK(sampler.grid({4, 5, 6, 2}).spec().output() == test::nhwc({4, 3, 5, 6}));
  CHECK_REFUSED(sampler.grid({4, 2, 5, 6}).spec(), sd::InvalidArgument, "(N,H,W,2)", "permuted()");
  CHECK_REFUSED(sampler.grid({1, 5, 6, 2}).spec(), sd::InvalidArgument, "broadcast_to()");
  CHECK_REFUSED(sampler.input({3, 8, 8}).grid({3, 5, 2}).spec(), sd::InvalidArgument, "batch axis");
  CHECK_REFUSED(sampler.grid({4, 5, 6, 2}).grid_gradient({4, 5, 6, 2}).spec(), sd::InvalidArgument,
                "training()");
}

TEST_CASE("the identity matrix samples an image as it is") {
  const bool aligned = GENERATE(false, true);
  const Values x = Random().values({1, 2, 3, 5}, sd::DataType::float64);
  const Values grid = sd::reference::forward(
      sd::affine_grid<double>().input({1, 2, 3}).size({3, 5}).align_corners(aligned).spec(),
      Values({1, 2, 3}, {1, 0, 0, 0, 1, 0}));
  const auto sampler =
      sd::grid_sample<double>().input(x.shape()).grid(grid.shape()).align_corners(aligned);
  test::check_matches(sd::reference::forward(sampler.spec(), x, grid), x);
}

TEST_CASE("a spatial transformer's kernels compile, and a policy picks the gradient in order") {
  const auto sampler = sd::grid_sample<sd::half>()
                           .input(GENERATE(test::nhwc({2, 16, 5, 5}), sd::Layout{2, 3, 5, 5}))
                           .grid({2, 4, 4, 2})
                           .padding(sd::GridPadding::reflection)
                           .training();
  std::set<std::string> compiled;
  test::compile_kernels(sd::detail::calls_of(sampler.spec()), compiled);
  test::compile_kernels(
      sd::detail::calls_of(
          sd::affine_grid<float>().input({2, 3, 4}).size({2, 3, 4}).training().spec()),
      compiled);
  const auto route_under = [&](const sd::Policy& policy) {
    return sampler.policy(policy).check(sd::GpuProfile::h100()).plans.at(1).route;
  };
  CHECK(route_under({}) == "direct, with atomics");
  CHECK(route_under(sd::Policy().deterministic()) == "direct, in order");
  CHECK(route_under(sd::Policy().workspace_limit(0)) == "direct, in order");
}

TEST_CASE("many channels are summed channels last, if points are dense and there is room") {
  const auto workspace_for = [](const sd::Layout& input, std::int64_t side, std::size_t limit) {
    const auto sampler = sd::grid_sample<float>().input(input).grid({2, side, side, 2}).training();
    const auto report =
        sampler.policy(sd::Policy().workspace_limit(limit)).check(sd::GpuProfile::h100());
    CHECK(report.plans.at(1).route == "direct, with atomics");
    return report.plans.at(1).workspace_bytes;
  };
  constexpr std::size_t bytes = sizeof(float) * 2 * 32 * 16 * 16;
  CHECK(workspace_for({2, 32, 16, 16}, 16, 2 * bytes) == bytes);
  CHECK(workspace_for({2, 32, 16, 16}, 16, bytes / 2) == 0);
  CHECK(workspace_for({2, 32, 16, 16}, 2, 2 * bytes) == 0);
  CHECK(workspace_for({2, 3, 16, 16}, 16, 2 * bytes) == 0);
  CHECK(workspace_for(test::nhwc({2, 32, 16, 16}), 16, 2 * bytes) == 0);
}

void check_sampler(const sd::Context& gpu, const sd::GridSampleBuilder<void>& builder,
                   Random& random, const std::function<double(double)>& place) {
  const auto sampler = builder.training().build(gpu);
  INFO(sampler.explain());
  const sd::GridSampleSpec& spec = sampler.spec();
  const test::Operands make(gpu, sampler, random);
  const Guarded x = make.input(spec.input()), grid = make.input(spec.grid(), place);
  const Guarded y = make.output(spec.output()), dy = make.input(spec.output_gradient());
  sampler.forward(x.view(), grid.view(), y.view());
  make.check(y, sd::reference::forward(spec, x.initial(), grid.initial()));
  make.check_gradient("dx", spec.input_gradient(),
                      sd::reference::backward_data(spec, dy.initial(), grid.initial()),
                      [&](const auto& dx) { sampler.backward_data(dy.view(), grid.view(), dx); });
  // A slope is a difference of two pixels, which a broadcast makes equal.
  const sd::Shape& image = spec.input().shape();
  const double terms =
      sd::detail::overlaps_itself(spec.input())
          ? static_cast<double>(*std::max_element(image.begin() + 2, image.end())) / 2
          : 0;
  make.check_gradient(
      "d_grid", spec.grid_gradient(),
      sd::reference::backward_grid(spec, x.initial(), grid.initial(), dy.initial()),
      [&](const auto& d_grid) { sampler.backward_grid(x.view(), grid.view(), dy.view(), d_grid); },
      terms);
}

void check_grids(const sd::Context& gpu, const sd::AffineGridBuilder<void>& builder,
                 Random& random) {
  const auto grids = builder.training().build(gpu);
  INFO(grids.explain());
  const sd::AffineGridSpec& spec = grids.spec();
  const test::Operands make(gpu, grids, random);
  const Guarded theta = make.input(spec.input()), grid = make.output(spec.output());
  const Guarded d_grid = make.input(spec.output_gradient());
  grids.forward(theta.view(), grid.view());
  make.check(grid, sd::reference::forward(spec, theta.initial()));
  make.check_gradient("d_theta", spec.input_gradient(),
                      sd::reference::backward(spec, d_grid.initial()),
                      [&](const auto& d_theta) { grids.backward(d_grid.view(), d_theta); });
}

TEST_CASE("random spatial transformers match the reference", "[gpu][sweep][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(48, [&](Random& random) {
    Random family = random.family();
    const sd::DataType type = family.float_type();
    const std::int64_t axes = family.pick({2, 2, 3}), batch = family.pick({0, 1, 2, 2, 3, 3, 5});
    sd::Integers image{batch, family.pick({1, 2, 3, 5, 8, 16, 33, 72, 260})}, size, points{batch};
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      image.push_back(random.between(1, axes == 2 ? 19 : 6));
      size.push_back(family.pick({1, 2, 3, 7, axes == 2 ? 33 : 4}));
      points.push_back(size[size.size() - 1]);
    }
    points.push_back(axes);
    const std::int64_t format = family.between(0, 3);
    const auto laid_out = [&](const sd::Shape& shape, bool may_broadcast) {
      return format == 0 ? family.branch().any_strides(shape, may_broadcast) : sd::Layout(shape);
    };
    const bool aligned = family.one_in(2);
    const std::size_t alignment = family.one_in(5) ? sd::size_of(type) : 16;
    auto sampler =
        sd::grid_sample(type)
            .input(format == 1 ? test::nhwc(sd::Shape(image)) : laid_out(sd::Shape(image), true))
            .grid(laid_out(sd::Shape(points), true))
            .padding(family.pick(
                {sd::GridPadding::zeros, sd::GridPadding::border, sd::GridPadding::reflection}))
            .align_corners(aligned)
            .alignment(alignment)
            .policy(sd::Policy().deterministic(family.one_in(3)));
    if (format == 0) sampler = sampler.output(laid_out(sampler.spec().output().shape(), false));
    // Quarters fall on pixels and on edges, where the slopes jump.
    const double reach = random.pick({1.0, 1.25, 6.0});
    const bool in_quarters = random.one_in(3);
    check_sampler(gpu, sampler, random, [&](double value) {
      return in_quarters ? std::round(4 * reach * value) / 4 : reach * value;
    });
    check_grids(gpu,
                sd::affine_grid(type)
                    .input(laid_out({batch, axes, axes + 1}, true))
                    .size(size)
                    .output(laid_out(sd::Shape(points), false))
                    .align_corners(aligned)
                    .alignment(alignment),
                random);
  });
}

TEST_CASE("a large grid keeps its precision", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Random random;
  constexpr auto type = sd::DataType::float32;
  check_grids(gpu, sd::affine_grid(type).input({2, 2, 3}).size({500, 700}), random);
  check_sampler(gpu, sd::grid_sample(type).input({1, 1, 3, 100000}).grid({1, 40, 50, 2}), random,
                nullptr);

  // Every point adds a tenth to the one pixel.
  const sd::Shape one{1, 1, 1, 1}, y{1, 1, 1500, 1500}, grid{1, 1500, 1500, 2};
  const auto sampler = sd::grid_sample<float>()
                           .input(one)
                           .grid(grid)
                           .training()
                           .policy(sd::Policy().deterministic(GENERATE(false, true)))
                           .build(gpu);
  sd::Tensor<float> dx = gpu.uninitialized<float>(one);
  sampler.backward_data(gpu.upload(test::filled<float>(y, 0.1)), gpu.zeros<float>(grid), dx);
  test::check_matches(gpu.download(dx), test::filled<double>(one, 225000));
}

TEST_CASE("a point that is NaN or far away spoils no other", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const sd::HostTensor<float> x({1, 1, 2, 2}, {1, 2, 3, 4});
  const sd::HostTensor<float> grid({1, 1, 4, 2}, {NAN, 0, infinity, -1, -1, -3e38F, 0, 0});
  const auto sampled = [&](sd::GridPadding padding) {
    const auto builder =
        sd::grid_sample<float>().input(x.shape()).grid(grid.shape()).padding(padding);
    const auto y = gpu.download(builder.build(gpu)(gpu.upload(x), gpu.upload(grid)));
    CHECK(std::isnan(y.values()[0]));
    CHECK(std::isnan(sd::reference::forward(builder.spec(), x, grid).values()[0]));
    return std::vector(y.values().begin() + 1, y.values().end());
  };
  CHECK(sampled(sd::GridPadding::zeros) == std::vector<float>{0, 0, 2.5});
  CHECK(sampled(sd::GridPadding::border) == std::vector<float>{2, 1, 2.5});
  CHECK(sampled(sd::GridPadding::reflection)[2] == 2.5);
}

SAFEDNN_BEGIN_DEPRECATED_CALLS
TEST_CASE("with aligned corners, a spatial transformer is cuDNN's", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Random random;
  const auto theta = gpu.upload(random.tensor<float>({2, 2, 3}));
  const auto x = gpu.upload(random.tensor<float>({2, 3, 9, 8}));
  const auto grid =
      sd::affine_grid<float>().input(theta.layout()).size({5, 6}).align_corners().build(gpu)(theta);
  const auto y = sd::grid_sample<float>()
                     .input(x.layout())
                     .grid(grid.layout())
                     .align_corners()
                     .build(gpu)(x, grid);

  const sd::detail::Descriptor<cudnnSpatialTransformerDescriptor_t,
                               cudnnCreateSpatialTransformerDescriptor,
                               cudnnDestroySpatialTransformerDescriptor>
      transformer;
  const std::array extents{2, 3, 5, 6};
  sd::check(cudnnSetSpatialTransformerNdDescriptor(transformer.get(), CUDNN_SAMPLER_BILINEAR,
                                                   CUDNN_DATA_FLOAT, 4, extents.data()),
            "describing");
  auto its_grid = gpu.uninitialized<float>(grid.layout()),
       its_y = gpu.uninitialized<float>(y.layout());
  const sd::TensorDescriptor<float> xd(x.layout()), yd(y.layout());
  const float one = 1, zero = 0;
  sd::check(cudnnSpatialTfGridGeneratorForward(gpu.handle().get(), transformer.get(), theta.data(),
                                               its_grid.mutable_data()),
            "the grid");
  sd::check(
      cudnnSpatialTfSamplerForward(gpu.handle().get(), transformer.get(), &one, xd.get(), x.data(),
                                   its_grid.data(), &zero, yd.get(), its_y.mutable_data()),
      "sampling");
  test::check_matches(gpu.download(grid), gpu.download_as<double>(its_grid));
  test::check_matches(gpu.download(y), gpu.download_as<double>(its_y));
}
SAFEDNN_END_DEPRECATED_CALLS

}  // namespace spatial_transformer_test
