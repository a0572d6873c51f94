// A raw cuDNN convolution, made safe: it chooses its algorithm under a workspace limit, and has
// nothing to destroy and no status to check. Set SAFEDNN_PLAN_CACHE to keep the choices in a file.

#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <safednn/safednn.hpp>
#include <vector>

namespace sd = safednn;

int main() try {
  // cudnnCreateTensorDescriptor, cudnnSetTensor4dDescriptor, and the same for the filter.
  const sd::TensorDescriptor<float> xd({8, 32, 28, 28});
  const sd::FilterDescriptor<float> wd({64, 32, 3, 3});

  // cudnnSetConvolution2dDescriptor. It checks the shapes, and describes the output too.
  const sd::ConvolutionDescriptor<float> cd =
      sd::convolution<float>().input(xd).filter(wd).padding(1).descriptor();
  const sd::TensorDescriptor<float>& yd = cd.output();
  std::cout << xd.shape() << " * " << wd.shape() << " = " << yd.shape() << '\n';

  // cudnnCreate, with a stream and a pool of device memory.
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::Handle& handle = gpu.handle();

  // cudaMalloc and cudaMemcpy.
  const auto ones = [](const sd::Shape& shape) {
    return std::vector<float>(static_cast<std::size_t>(shape.element_count()), 1);
  };
  const sd::DeviceBuffer<float> x(gpu, ones(xd.shape())), w(gpu, ones(wd.shape()));
  sd::DeviceBuffer<float> y(gpu, yd.layout().span());

  for (const int limit : {0, 8 << 20}) {
    // cudnnGetConvolutionForwardAlgorithm, which cuDNN 8 removed.
    const sd::ForwardAlgorithm algorithm =
        sd::forward_algorithm(handle, cd, sd::Policy().workspace_limit(limit));
    sd::DeviceBuffer<std::byte> workspace(gpu, algorithm.workspace_bytes);

    // cudnnConvolutionForward, and again as y = 0.5 * convolution + 2 * y.
    sd::convolution_forward(handle, cd, algorithm, {xd, x}, {wd, w}, {yd, y},
                            sd::workspace(workspace));
    const float corner = y.download()[0];
    sd::convolution_forward(handle, cd, algorithm, {xd, x}, {wd, w}, {yd, y},
                            {sd::workspace(workspace), sd::alpha(0.5), sd::beta(2)});

    std::cout << "Within " << limit << " bytes: algorithm " << algorithm.id << " takes "
              << algorithm.workspace_bytes << ". The corner is " << corner << ", and blended "
              << y.download()[0] << '\n';
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "descriptor_convolution: " << error.what() << '\n';
  return EXIT_FAILURE;
}
