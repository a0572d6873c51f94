// A kernel of the program's own between a convolution and a pooling. All three run on one stream,
// with no wait between them: first directly, and then from a CUDA graph.

#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <safednn/safednn.hpp>

namespace sd = safednn;

__host__ __device__ float softsign(float x) { return x / (1 + fabsf(x)); }

__global__ void softsign_kernel(const float* x, float* y, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) y[i] = softsign(x[i]);
}

sd::HostTensor<float> waves(const sd::Shape& shape, double phase) {
  sd::HostTensor<float> result(shape);
  for (float& value : result.values()) value = static_cast<float>(std::sin(phase += 0.7));
  return result;
}

int main() {
  try {
    const sd::Context gpu;
    sd::Tensor<float> x = gpu.uninitialized<float>({8, 3, 32, 32});
    const sd::Tensor<float> w = gpu.upload(waves({16, 3, 3, 3}, 0));
    const auto conv = sd::convolution<float>().input(x.layout()).filter(w.layout()).build(gpu);
    const sd::Layout middle = conv.spec().output();
    const auto pool = sd::max_pooling<float>().input(middle).window({2, 2}).build(gpu);
    sd::Tensor<float> a = gpu.uninitialized<float>(middle), b = gpu.uninitialized<float>(middle);
    sd::Tensor<float> y = gpu.uninitialized<float>(pool.spec().output());

    const auto step = [&] {
      conv.forward(x, w, a);
      const int count = static_cast<int>(middle.element_count());
      softsign_kernel<<<(count + 255) / 256, 256, 0, gpu.stream().get()>>>(a.data(),
                                                                           b.mutable_data(), count);
      sd::check(cudaGetLastError(), "softsign_kernel");
      pool.forward(b, y);
    };
    const auto matches = [&](const char* how) {
      auto expected = sd::reference::forward(conv.spec(), gpu.download(x), gpu.download(w));
      for (float& value : expected.values()) value = softsign(value);
      const auto comparison =
          sd::compare(gpu.download(y), sd::reference::forward(pool.spec(), expected), 1e-4);
      std::cout << how << ": " << comparison << '\n';
      return comparison.ok();
    };

    gpu.upload_into(waves(x.shape(), 1), x);
    step();
    if (!matches("Directly")) return EXIT_FAILURE;

    const sd::CudaGraph graph(gpu, step);
    gpu.upload_into(waves(x.shape(), 2), x);
    graph.replay();
    return matches("From a graph") ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << "own_kernel: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
