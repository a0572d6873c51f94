// Runs attention.hpp on raw pointers and a stream of its own, and prints a few results.

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>

#include "attention.hpp"

namespace {

/// Memory that the host can read and write too, which keeps this program short.
template <class T>
std::shared_ptr<T> managed(std::size_t count) {
  void* memory = nullptr;
  sd::check(cudaMallocManaged(&memory, count * sizeof(T)), "cudaMallocManaged");
  return {static_cast<T*>(memory), cudaFree};
}

}  // namespace

int main() try {
  using T = PackedAttention::T;
  constexpr std::size_t b = 2, t = 64, h = 4, d = 32, count = b * t * h * d;
  const sd::Context gpu;
  const PackedAttention attention(gpu, b, t, h, d);

  const auto qkv = managed<T>(3 * count), d_qkv = managed<T>(3 * count), out = managed<T>(count);
  const auto statistics = managed<float>(b * h * t);
  const auto workspace = managed<std::byte>(attention.workspace_bytes() + 1);
  for (std::size_t i = 0; i < 3 * count; ++i)
    qkv.get()[i] = sd::element_cast<T>(std::sin(static_cast<double>(i * i % 1009)));

  const sd::Stream stream = sd::Stream::create();
  attention.forward(qkv.get(), out.get(), statistics.get(), workspace.get(), stream.get());
  // The output is also the gradient of half the sum of its squares.
  attention.backward(qkv.get(), out.get(), statistics.get(), out.get(), d_qkv.get(),
                     workspace.get(), stream.get());
  stream.synchronize();

  const auto print = [](const char* name, const auto* values, std::size_t size) {
    std::cout << name << ':';
    for (std::size_t i = 0; i < size; ++i) std::cout << ' ' << sd::element_cast<float>(values[i]);
    std::cout << '\n';
  };
  print("the first head's statistics", statistics.get(), t);
  print("the sixth token's output", out.get() + 5 * h * d, h * d);
  print("its gradients", d_qkv.get() + h * d * 3 * 5, 3 * h * d);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "packed_attention: " << error.what() << '\n';
  return EXIT_FAILURE;
}
