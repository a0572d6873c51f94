#pragma once

// What the tests of the small-tile and the large-tile kernel share.

#include <safednn/detail/kernels/convolution.hpp>

#include "ops/random_problems.hpp"

namespace test {

inline void require_hopper() {
  REQUIRE_GPU();
  if (sd::detail::architecture_of(sd::current_device()) != 90)
    SKIP("large tiles need a Hopper GPU");
}

/// A square convolution in half, and the tiling that it should get.
template <int Batch>
struct TileCase {
  int side, channels, filters, size;
  sd::Integers tiling;

  [[nodiscard]] sd::Layout x() const { return nhwc({Batch, channels, side, side}); }
  [[nodiscard]] sd::Layout w() const { return nhwc({filters, channels, size, size}); }
  [[nodiscard]] auto builder() const {
    return sd::convolution<sd::half>().input(x()).filter(w()).padding(size / 2);
  }

  [[nodiscard]] sd::detail::ConvolutionPass pass() const {
    const sd::ConvolutionSpec spec = builder().spec();
    const auto ref = [](const sd::Layout& layout) {
      return sd::detail::TensorRef{0, sd::DataType::float16, layout, 16};
    };
    return {sd::detail::Pass::forward,
            {spec.window(), 1, false},
            ref(x()),
            ref(w()),
            ref(spec.output())};
  }
};

template <class Builder>
Builder with_random_epilogue(Random& random, Builder builder) {
  builder = builder.bias(random.one_in(2)).residual(random.one_in(2));
  return random.one_in(2) ? builder.activation(random_activation(random)) : builder;
}

}  // namespace test
