#include "harness.hpp"

namespace {

void convolution(const sd::Context& gpu) {
  const auto x = bench::random_tensor<sd::half>(gpu, sd::Layout::channels_last({32, 256, 14, 14}));
  const auto w = bench::random_tensor<sd::half>(gpu, sd::Layout::channels_last({256, 256, 3, 3}));
  const auto builder = sd::convolution<sd::half>().input(x.layout()).filter(w.layout()).padding(1);
  for (const bool tuned : {false, true}) {
    const auto conv = builder.policy(sd::Policy().tuned(tuned)).build(gpu);
    sd::Tensor<sd::half> y = conv(x, w);
    bench::print_row(
        std::string("half NHWC [32,256,14,14] * [256,256,3,3]") + (tuned ? ", tuned" : ""),
        bench::microseconds(gpu, [&] { conv.forward(x, w, y); }),
        conv.explain().plans[0].steps[0].engine);
  }
}

const bench::Benchmark convolution_benchmark("convolution", convolution);

}  // namespace
