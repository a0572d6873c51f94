// One convolution, for compile_time.py. frontend.cpp is the same program on cudnn-frontend.

#include <safednn/safednn.hpp>

namespace sd = safednn;

int main() {
  const sd::Context gpu;
  const auto x = gpu.zeros<sd::half>(sd::Layout::channels_last({32, 256, 14, 14}));
  const auto w = gpu.zeros<sd::half>(sd::Layout::channels_last({256, 256, 3, 3}));
  const auto conv =
      sd::convolution<sd::half>().input(x.layout()).filter(w.layout()).padding(1).build(gpu);
  const sd::Tensor<sd::half> y = conv(x, w);
  gpu.synchronize();
}
