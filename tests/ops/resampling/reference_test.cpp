// The expected values are PyTorch's, ONNX's and NumPy's.

#include <iomanip>
#include <limits>
#include <set>

#include "ops/resampling/problems.hpp"

namespace resampling_reference_test {

using sd::Coordinates, sd::Interpolation, sd::InvalidArgument, sd::PadMode, sd::Rounding;
using List = std::vector<double>;
using Values = sd::HostTensor<double>;

constexpr std::int64_t least = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();

Values counting(const sd::Shape& shape) {
  Values x(shape);
  double next = 0;
  for (double& value : x.values()) value = ++next;
  return x;
}

template <class Builder>
List forward(const Builder& builder, const Values& x) {
  return sd::reference::forward(builder.input(x.shape()).spec(), x).values();
}

/// For a `dy` of 1, 2, 3...
template <class Builder>
List backward(const Builder& builder, const sd::Shape& x) {
  const auto spec = builder.input(x).spec();
  return sd::reference::backward(spec, counting(spec.output().shape())).values();
}

auto near(const List& expected) {
  return Catch::Matchers::Approx(expected).epsilon(0).margin(1e-6);
}

TEST_CASE("a resizing and its gradient are PyTorch's") {
  const Values x({5}, {1, 4, 2, 8, 5});
  const auto check = [&](const sd::ResizeBuilder<double>& builder, const List& y, const List& dx) {
    const auto sized = builder.size({y.size()});
    INFO(sized.input(x.shape()).spec());
    CHECK_THAT(forward(sized, x), near(y));
    CHECK_THAT(backward(sized, x.shape()), near(dx));
  };
  const auto nearest = sd::resize<double>();
  const auto linear = nearest.interpolation(Interpolation::linear);
  const auto cubic = nearest.interpolation(Interpolation::cubic);
  check(nearest, {1, 1, 4, 2, 2, 8, 5}, {3, 3, 9, 6, 7});
  check(nearest.coordinates(Coordinates::half_pixel).rounding(Rounding::round_prefer_ceil),
        {1, 2, 5}, {1, 0, 2, 0, 3});
  check(linear, {1, 2.714286, 3.428571, 2, 6.285714, 6.714286, 5},
        {1.857143, 3.285714, 6.285714, 7, 9.571429});
  check(linear.coordinates(Coordinates::align_corners), {1, 3, 3.333333, 2, 6, 7, 5},
        {1.666667, 3.333333, 6.666667, 7.333333, 9});
  check(cubic, {0.763848, 2.950437, 3.537901, 2, 6.657434, 7.370262, 4.763848},
        {1.590379, 3.609329, 5.620991, 7.655977, 9.523324});
  check(linear.antialias().exclude_outside(), {2.285714, 3.777778, 6.285714},
        {0.571429, 0.873016, 1.111111, 1.730159, 1.714286});
  check(cubic.antialias().exclude_outside().cubic_coefficient(-0.5), {2.123077, 3.897674, 6.369231},
        {0.510197, 0.846869, 1.162791, 1.800716, 1.679428});
  CHECK_THAT(forward(linear.scale({1.3}), x),
             near({1, 2.961538, 3.153846, 3.153846, 7.769231, 5.807692}));
}

TEST_CASE("a resizing has ONNX's coordinates") {
  const auto linear = sd::resize<double>().interpolation(Interpolation::linear);
  const Values x = counting({4});
  CHECK_THAT(forward(linear.scale({0.6}), x), near({1.333333, 3}));
  CHECK_THAT(forward(linear.scale({0.6}).coordinates(Coordinates::half_pixel_symmetric), x),
             near({1.666667, 3.333333}));
  CHECK_THAT(forward(linear.size({3}).scale({0.6}), x), near({1.333333, 3, 4}));
  CHECK(forward(linear.size({1}), x) == List{2.5});
  CHECK(forward(linear.size({1}).coordinates(Coordinates::pytorch_half_pixel), x) == List{1});
  CHECK(forward(linear.size({2}).antialias(), x) == List{1.625, 3.375});
  CHECK(forward(linear.size({3, 3}).coordinates(Coordinates::align_corners), counting({2, 2})) ==
        List{1, 1.5, 2, 2, 2.5, 3, 3, 3.5, 4});
}

TEST_CASE("the nearest pixel is exact on a tie") {
  const auto twice = sd::resize<double>().scale({2});
  const Values x = counting({3});
  CHECK(forward(twice, x) == List{1, 1, 2, 2, 3, 3});
  CHECK(forward(twice.rounding(Rounding::ceil), x) == List{1, 2, 2, 3, 3, 3});
  const auto fourfold = twice.size({6}).scale({4});
  CHECK(forward(fourfold.rounding(Rounding::round_prefer_floor), x) == List{1, 1, 1, 2, 2, 2});
  CHECK(forward(fourfold.rounding(Rounding::round_prefer_ceil), x) == List{1, 1, 2, 2, 2, 2});
  // In double, 33 / 1.1 is under 30. The float nearest to 0.6 is over it by far more.
  CHECK(forward(twice.scale({1.1}), counting({40})).at(33) == 31);
  CHECK(forward(twice.scale({0.6F}), counting({10})).at(3) == 5);
}

TEST_CASE("padding is NumPy's, however wide, and crops first") {
  const auto pad = sd::pad<double>().before({5}).after({2});
  const Values x = counting({3});
  CHECK(forward(pad.value(9), x) == List{9, 9, 9, 9, 9, 1, 2, 3, 9, 9});
  CHECK(forward(pad.mode(PadMode::reflect), x) == List{2, 1, 2, 3, 2, 1, 2, 3, 2, 1});
  CHECK(forward(pad.mode(PadMode::edge), x) == List{1, 1, 1, 1, 1, 1, 2, 3, 3, 3});
  CHECK(forward(pad.mode(PadMode::wrap), x) == List{2, 3, 1, 2, 3, 1, 2, 3, 1, 2});
  CHECK(forward(pad.mode(PadMode::reflect), counting({1})) == List(8, 1));
  CHECK(forward(pad.before({-1}).mode(PadMode::wrap), x) == List{2, 3, 2, 3});
  CHECK(forward(pad.before({-4}).value(9), x) == List{9});
  CHECK(forward(sd::pad<double>().after({1, -1}), counting({2, 2})) == List{1, 3, 0});
  CHECK(backward(pad.mode(PadMode::reflect), {3}) == List{18, 25, 12});
  CHECK(backward(pad.before({-1}), {3}) == List{0, 1, 2});
}

TEST_CASE("a slice is Python's") {
  const auto slice = sd::slice<double>();
  const Values x = counting({5});
  CHECK(forward(slice.range(0, 1, -1), x) == List{2, 3, 4});
  CHECK(forward(slice.range(-1, -99, most, 2), x) == List{1, 3, 5});
  CHECK(forward(slice.range(0, -1, least, -1), x) == List{5, 4, 3, 2, 1});
  CHECK(forward(slice.range(0, 99, 0, -2), x) == List{5, 3});
  CHECK(forward(slice.range(0, 3, least, least), x) == List{4});
  CHECK(forward(slice.range(0, 3, -1, -1), x).empty());
  CHECK(forward(slice.range(1, 2, 0, -1).range(0, 1, 2), counting({2, 3})) == List{6, 5});
  CHECK(backward(slice.range(0, 99, 0, -2), {5}) == List{0, 0, 2, 0, 1});

  const sd::HostTensor<std::int64_t> large({2}, {most, most - 1});
  const auto last = sd::slice<std::int64_t>().input({2}).range(0, 1, 2);
  CHECK(sd::reference::forward(last.spec(), large).at({0}) == most - 1);
}

TEST_CASE("depth_to_space is PyTorch's pixel_shuffle or ONNX's DCR, and has an inverse") {
  const bool block_first = GENERATE(false, true);
  const auto order = block_first ? sd::DepthOrder::block_first : sd::DepthOrder::channel_first;
  const Values deep = counting({1, 8, 1, 2});
  const List wide = block_first ? List{1, 5, 2, 6, 9, 13, 10, 14, 3, 7, 4, 8, 11, 15, 12, 16}
                                : List{1, 3, 2, 4, 5, 7, 6, 8, 9, 11, 10, 12, 13, 15, 14, 16};
  const auto inverse = sd::space_to_depth<double>().block(2).order(order);
  CHECK(forward(sd::depth_to_space<double>().block(2).order(order), deep) == wide);
  CHECK(forward(inverse, Values({1, 2, 2, 4}, wide)) == Values(deep).values());
  CHECK(backward(inverse, {1, 2, 2, 4}) == wide);
}

TEST_CASE("a resampled image keeps its channels last") {
  const sd::Layout row = test::nhwc({2, 8, 1, 6});
  CHECK(sd::resize<float>().input(row).size({3, 4}).spec().output() == test::nhwc({2, 8, 3, 4}));
  CHECK(sd::pad<int>().input(row).after({2, 0}).spec().output() == test::nhwc({2, 8, 3, 6}));
  CHECK(sd::slice<int>().input(row).range(1, 0, 3).spec().output() == test::nhwc({2, 3, 1, 6}));
  CHECK(sd::depth_to_space<int>().input(row).block(2).spec().output() == test::nhwc({2, 2, 2, 12}));
}

TEST_CASE("every setting of a resampling is in its cache key") {
  std::set<std::string> keys;
  const auto is_new = [&](const auto& builder) {
    const auto spec = builder.input({1, 4, 4, 4}).spec();
    return keys.insert(sd::detail::message(std::setprecision(17), spec)).second;
  };
  const auto nearest = sd::resize<float>().size({3});
  const auto cubic = nearest.interpolation(Interpolation::cubic);
  for (const auto& one :
       {nearest, nearest.scale({0.8}), nearest.scale({0.800000001}),
        nearest.rounding(Rounding::ceil), nearest.coordinates(Coordinates::half_pixel), cubic,
        cubic.cubic_coefficient(-0.5), cubic.antialias(), cubic.exclude_outside()})
    CHECK(is_new(one));
  const auto pad = sd::pad<float>().before({1}).after({0});
  for (const auto& one : {pad, pad.before({0}).after({1}), pad.value(1), pad.mode(PadMode::edge)})
    CHECK(is_new(one));
  const auto slice = sd::slice<float>();
  for (const auto& one : {slice.range(1, 0, 2), slice.range(1, 1, 3), slice.range(1, 0, 4, 2)})
    CHECK(is_new(one));
  const auto blocks = sd::depth_to_space<float>().block(2);
  for (const auto& one : {blocks, blocks.order(sd::DepthOrder::block_first)}) CHECK(is_new(one));
}

TEST_CASE("the mistakes of a resizing are refused") {
  const auto resize = sd::resize<float>().input({2, 4});
  const auto linear = resize.interpolation(Interpolation::linear);
  CHECK_REFUSED(resize.spec(), InvalidArgument, "resize: ", ".size({...}) or .scale({...})");
  CHECK_REFUSED(resize.size({1, 2, 3}).spec(), InvalidArgument, "size() has 3", "rank 2");
  CHECK_REFUSED(resize.scale({1, 2, 3}).spec(), InvalidArgument, "scale() has 3", "rank 2");
  CHECK_REFUSED(resize.size({2, 8}).scale({2}).spec(), InvalidArgument, "the same axes");
  CHECK_REFUSED(resize.size({-1}).spec(), InvalidArgument, "negative extent -1");
  CHECK_REFUSED(resize.scale({0}).spec(), InvalidArgument, "factors over 0");
  CHECK_REFUSED(resize.scale({NAN}).spec(), InvalidArgument, "finite factors");
  CHECK_REFUSED(resize.scale({1e30}).spec(), InvalidArgument, "overflow 64 bits");
  CHECK_REFUSED(resize.size({2}).scale({1e-9}).spec(), InvalidArgument, "to nothing");
  CHECK_REFUSED(resize.size({2}).antialias().spec(), InvalidArgument, "Interpolation::linear");
  CHECK_REFUSED(resize.size({2}).cubic_coefficient(NAN).spec(), InvalidArgument,
                "cubic_coefficient(");
  CHECK_REFUSED(resize.input({2, 0}).size({2}).spec(), InvalidArgument, "no elements");
  CHECK_REFUSED(resize.input({1LL << 40}).size({(1LL << 40) + 1}).spec(), InvalidArgument,
                "a simpler ratio");
  CHECK_REFUSED(linear.size({9}).scale({1}).exclude_outside().spec(), InvalidArgument,
                "a whole pixel outside");
  const auto bytes = sd::resize<std::uint8_t>().input({4}).size({2});
  CHECK_REFUSED(bytes.interpolation(Interpolation::linear).spec(), InvalidArgument, "uint8_t",
                "sd::conversion()");
  CHECK_REFUSED(bytes.training().spec(), InvalidArgument, "Leave out training()");
}

TEST_CASE("the mistakes of a padding, a slice or a move of blocks are refused") {
  const auto pad = sd::pad<std::int8_t>().input({2, 4});
  CHECK_REFUSED(pad.spec(), InvalidArgument, "pad: ", ".before({...})");
  CHECK_REFUSED(pad.before({1}).after({1, 1}).spec(), InvalidArgument, "the same axes");
  CHECK_REFUSED(pad.after({1, 1, 1}).spec(), InvalidArgument, "after() has 3", "rank 2");
  CHECK_REFUSED(pad.before({-3}).after({-2}).spec(), InvalidArgument, "axis 1", "Crop less");
  CHECK_REFUSED(pad.before({most}).spec(), InvalidArgument, "overflows");
  CHECK_REFUSED(pad.before({-4}).after({1}).mode(PadMode::edge).spec(), InvalidArgument,
                "no element to repeat");
  CHECK_REFUSED(pad.before({1}).value(200).spec(), InvalidArgument, "value() is 200", "to 127");

  const auto slice = sd::slice<float>().input({2, 4});
  CHECK_REFUSED(slice.range(2, 0, 1).spec(), InvalidArgument, "slice: ", "no axis 2");
  CHECK_REFUSED(slice.range(1, 0, 1, 0).spec(), InvalidArgument, "a step of 0");
  CHECK_REFUSED(slice.range(1, 0, 4).range(-1, 0, 2).spec(), InvalidArgument, "two ranges");

  const auto blocks = sd::depth_to_space<float>().input({1, 6, 4, 3});
  CHECK_REFUSED(blocks.spec(), InvalidArgument, "depth_to_space: ", ".block(");
  CHECK_REFUSED(blocks.block(0).spec(), InvalidArgument, "block(0)");
  CHECK_REFUSED(blocks.block(2).spec(), InvalidArgument, "6 channels", "a multiple of 4");
  CHECK_REFUSED(blocks.block(2).input({4, 4, 4}).spec(), InvalidArgument, "(N,C,H,W)");
  CHECK_REFUSED(blocks.block(2).input({1, 0, 4, 4}).spec(), InvalidArgument, "Only the batch");
  CHECK_REFUSED(sd::space_to_depth<float>().input({1, 6, 4, 3}).block(2).spec(), InvalidArgument,
                "space_to_depth: ", "multiples of 2");
}

}  // namespace resampling_reference_test
