// Needs safednn's headers, GSL, cuDNN and the CUDA runtime, but neither a GPU nor a driver.

#include <iostream>
#include <safednn/safednn.hpp>

namespace sd = safednn;

int main() {
  const auto spec = sd::convolution<float>().input({1, 4, 8, 8}).filter({6, 4, 3, 3}).spec();
  const sd::TensorDescriptor<float> output(spec.output());
  std::cout << "output " << spec.output().shape() << ", cuDNN " << cudnnGetVersion() << '\n';

  try {
    const sd::Context gpu;
    std::cout << "a GPU is ready\n";
  } catch (const sd::NoDevice& error) {
    std::cout << error.what() << '\n';
  }
  return spec.output().shape() == sd::Shape{1, 6, 6, 6} ? 0 : 1;
}
