// A raw cuDNN max pooling and its gradient, made safe, and a mistake that it now catches.

#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <numeric>
#include <safednn/safednn.hpp>
#include <vector>

namespace sd = safednn;

namespace {

void print(const char* name, const std::vector<float>& values) {
  std::cout << name << ':';
  for (const float value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

}  // namespace

int main() try {
  // cudnnSetTensor4dDescriptor and cudnnSetPooling2dDescriptor, which also describes the output.
  const sd::TensorDescriptor<float> xd({1, 1, 4, 4});
  const sd::PoolingDescriptor pd = sd::max_pooling<float>().input(xd).window({2, 2}).descriptor();
  const sd::AnyTensorDescriptor& yd = pd.output();
  std::cout << xd.shape() << " pools to " << yd.shape() << '\n';

  const sd::Context gpu;  // cudnnCreate, with a stream and a pool of device memory.
  std::vector<float> image(16);
  std::iota(image.begin(), image.end(), 1.0F);
  const sd::DeviceBuffer<float> x(gpu, image), dy(gpu, std::vector<float>{1, 2, 3, 4});
  sd::DeviceBuffer<float> y(gpu, yd.layout().span()), dx(gpu, xd.layout().span());

  // cudnnPoolingForward.
  sd::pooling_forward(gpu.handle(), pd, {xd, x}, {yd, y});
  print("y", y.download());

  // cudnnPoolingBackward, and again with beta = 1, to add to the gradient.
  sd::pooling_backward(gpu.handle(), pd, {xd, x}, {yd, y}, {yd, dy}, {xd, dx});
  sd::pooling_backward(gpu.handle(), pd, {xd, x}, {yd, y}, {yd, dy}, {xd, dx}, sd::beta(1));
  print("dx, twice", dx.download());

  // cuDNN would write past the end of this buffer.
  sd::DeviceBuffer<float> too_short(gpu, 3);
  try {
    sd::pooling_forward(gpu.handle(), pd, {xd, x}, {yd, too_short});
  } catch (const sd::InvalidArgument& error) {
    std::cout << "Refused: " << error.what() << '\n';
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "descriptor_pooling: " << error.what() << '\n';
  return EXIT_FAILURE;
}
