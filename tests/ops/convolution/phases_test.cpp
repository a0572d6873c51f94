// A data gradient with a stride, as several without one.

#include <safednn/ops/convolution/phases.hpp>
#include <set>

#include "ops/convolution/tile_cases.hpp"
#include "ops/layer_checks.hpp"

namespace phases_test {

using sd::detail::ConvolutionPass;

/// The byte offsets in x, w and y of each product of a pass along one axis.
void add_products(const ConvolutionPass& pass, std::multiset<std::array<std::int64_t, 3>>& all) {
  const sd::WindowAxis& axis = pass.geometry.window[0];
  const auto at = [](const sd::detail::TensorRef& tensor, std::int64_t i) {
    return tensor.offset + 2 * i * tensor.layout.strides()[2];
  };
  for (std::int64_t output = 0; output < axis.output; ++output) {
    for (std::int64_t tap = 0; tap < axis.size; ++tap) {
      const std::int64_t input = axis.source(output, tap);
      if (input < 0 || input >= axis.input) continue;
      all.insert({at(pass.x, input),
                  at(pass.w, pass.geometry.flips_filter ? axis.size - 1 - tap : tap),
                  at(pass.y, output)});
    }
  }
}

TEST_CASE("the phases of a stride have each product of the whole once") {
  test::sweep(
      2000,
      [](test::Random& random) {
        const sd::ConvolutionSpec spec = sd::convolution<sd::half>()
                                             .input({1, 1, random.between(25, 40)})
                                             .filter({1, 1, random.between(1, 7)})
                                             .stride(random.between(1, 6))
                                             .dilation(random.between(1, 4))
                                             .padding(random.between(0, 9), random.between(0, 9))
                                             .spec();
        const auto ref = [](const sd::Layout& layout) {
          return sd::detail::TensorRef{0, sd::DataType::float16, layout, 16};
        };
        const ConvolutionPass whole{sd::detail::Pass::backward_data,
                                    {spec.window(), 1, random.one_in(2)},
                                    ref(spec.input()),
                                    ref(spec.filter()),
                                    ref(spec.output())};
        std::multiset<std::array<std::int64_t, 3>> expected, found;
        add_products(whole, expected);
        for (std::int64_t first = 0; first < spec.window()[0].stride; ++first) {
          if (const auto phase = phase_of(whole, 0, first)) add_products(*phase, found);
        }
        CHECK(found == expected);
      },
      /*resizable=*/false);
}

TEST_CASE("phases are refused where a bias would miss the pixels that no tap meets") {
  const auto layer = sd::transposed_convolution<sd::half>()
                         .input(test::nhwc({2, 64, 9, 9}))
                         .stride(2)
                         .bias()
                         .policy(sd::Policy().only_route("a phase at a time"));
  CHECK(layer.filter({64, 64, 2, 2}).check(sd::GpuProfile::h100()).ok());
  CHECK_THAT(layer.filter({64, 64, 1, 1}).check(sd::GpuProfile::h100()).error,
             ContainsSubstring("no tap meets"));
}

TEST_CASE("random convolutions match the reference a phase at a time", "[gpu][sweep]") {
  test::require_large_tiles();
  const sd::Context gpu;
  test::sweep(96, [&](test::Random& random) {
    test::RandomProblem p(random);
    p.rank = std::min<std::size_t>(p.rank, 2);
    p.draw_window(random, /*spill=*/true);
    for (std::size_t axis = 0; axis < p.rank; ++axis) {
      p.stride[axis] = random.between(axis == 0 ? 2 : 1, 4);
      p.extents[axis] += 24;  // So that some window meets the input.
    }
    p.policy = sd::Policy().allow_tf32();
    const sd::DataType type =
        random.pick({sd::DataType::float16, sd::DataType::bfloat16, sd::DataType::float32});
    p.alignment = std::max(p.alignment, sd::size_of(type));
    const std::int64_t groups = type != sd::DataType::float32 && random.one_in(3) ? 3 : 1;
    const std::int64_t c = groups > 1 ? 48 : random.between(1, 80);
    const std::int64_t k = groups > 1 ? 48 : random.between(1, 80);
    const auto lay = [&](std::int64_t outer, std::int64_t channels, const sd::Integers& extents) {
      return p.layout(random, sd::detail::image_shape(outer, channels, extents), true);
    };
    const sd::Layout x = lay(random.between(1, 3), c, p.extents);
    const auto builder =
        p.with_window(sd::convolution(type).input(x).filter(lay(k, c / groups, p.size)));
    CHECK(test::check_tiled_routes(gpu,
                                   builder.groups(groups).flip_filter(random.one_in(3)).training(),
                                   p.policy, "a phase at a time", random) == 1);
  });
}

TEST_CASE("phases take a transposed convolution's bias, residual and activation", "[gpu]") {
  test::require_large_tiles();
  const auto layer = sd::transposed_convolution<sd::half>()
                         .input(test::nhwc({2, 40, 9, 7}))
                         .filter({40, 24, 4, 3})
                         .stride(2)
                         .padding(1)
                         .bias()
                         .residual()
                         .activation(sd::Activation::relu());
  test::check_built(sd::Context(), layer.policy(sd::Policy().only_route("a phase at a time")));
}

}  // namespace phases_test
