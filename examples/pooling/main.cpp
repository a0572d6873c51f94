// Pools a small image in three ways, then shows how an input of the wrong rank is refused.

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iomanip>
#include <iostream>
#include <optional>
#include <safednn/safednn.hpp>

namespace sd = safednn;

namespace {

void print_first_channel(const sd::HostTensor<float>& image) {
  for (std::int64_t row = 0; row < image.shape()[2]; ++row) {
    for (std::int64_t column = 0; column < image.shape()[3]; ++column) {
      std::cout << std::setw(7) << std::setprecision(4) << image.at({0, 0, row, column});
    }
    std::cout << '\n';
  }
}

template <class Builder>
void pool(const std::optional<sd::Context>& gpu, const Builder& builder,
          const sd::HostTensor<float>& x) {
  const sd::PoolingSpec spec = builder.spec();
  std::cout << '\n' << spec << '\n';
  if (gpu) {
    const sd::Pooling<float> pooling = builder.build(*gpu);
    print_first_channel(gpu->download(pooling(gpu->upload(x))));
  } else {
    print_first_channel(sd::reference::forward(spec, x));
  }
}

/// `spec()` validates exactly as `build()` does, and needs no GPU.
void try_2d_window_on(const sd::Shape& shape) {
  std::cout << '\n';
  try {
    std::cout << sd::max_pooling<float>().input(shape).window({2, 2}).spec() << '\n';
  } catch (const sd::InvalidArgument& error) {
    std::cout << "Refused: " << error.what() << '\n';
  }
}

}  // namespace

int main() {
  try {
    std::optional<sd::Context> gpu;
    if (sd::device_count() > 0) {
      gpu.emplace();
    } else {
      std::cout << "There is no GPU, so the reference computes this on the host.\n\n";
    }

    sd::HostTensor<float> x(sd::Shape{1, 3, 4, 8});
    int index = 0;
    for (float& value : x.values()) value = static_cast<float>(index++ * 13 % 32);
    std::cout << "The first channel of the input " << x.shape() << '\n';
    print_first_channel(x);

    const auto max_pooling = sd::max_pooling<float>().input(x.shape()).stride(2);
    pool(gpu, max_pooling.window({2, 2}), x);
    pool(gpu, max_pooling.window({3, 3}).padding(1), x);
    pool(gpu, sd::average_pooling<float>().input(x.shape()).window({3, 3}).stride(2).padding(1), x);

    try_2d_window_on({3, 4, 8});
    try_2d_window_on({1, 1, 3, 4, 8});
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "pooling: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
