// ResNet's pooling, beside cuDNN's descriptor calls for the same problem.

#include <cmath>

#include "operands.hpp"

namespace {

template <class T, bool average>
void measure(const sd::Context& gpu, const std::string& name,
             const sd::PoolingBuilder<T, average>& builder) {
  const auto pooling = builder.training().build(gpu);
  const sd::PoolingDescriptor raw = builder.descriptor();
  const auto x = bench::random_tensor<T>(gpu, pooling.spec().input());
  const auto dy = bench::random_tensor<T>(gpu, pooling.spec().output());
  sd::Tensor<T> y = pooling(x);
  sd::Tensor<T> dx = gpu.uninitialized<T>(x.layout());
  const auto row = [&](const char* pass, const std::function<void()>& ours,
                       const std::function<void()>& cudnn) {
    const auto theirs = std::lround(bench::microseconds(gpu, cudnn));
    bench::print_row(name + pass, bench::microseconds(gpu, ours),
                     "cuDNN: " + std::to_string(theirs) + " us");
  };
  row(
      ", forward", [&] { pooling.forward(x, y); },
      [&] {
        sd::pooling_forward(gpu.handle(), raw, {raw.input(), x}, {raw.output(), y});
      });
  row(
      ", backward", [&] { pooling.backward(x, dy, dx); },
      [&] {
        sd::pooling_backward(gpu.handle(), raw, {raw.input(), x}, {raw.output(), y},
                             {raw.output(), dy}, {raw.input(), dx});
      });
}

template <class T>
void measure_all(const sd::Context& gpu, const std::string& name,
                 sd::Layout (*layout)(const sd::Shape&)) {
  const sd::Layout stem = layout({32, 64, 112, 112});
  measure(gpu, "max 3x3, " + name,
          sd::max_pooling<T>().input(stem).window({3, 3}).stride(2).padding(1));
  measure(gpu, "average 3x3, " + name,
          sd::average_pooling<T>().input(stem).window({3, 3}).stride(2).padding(1));
  measure(gpu, "global average, " + name,
          sd::average_pooling<T>().input(layout({32, 2048, 7, 7})).global());
}

void pooling(const sd::Context& gpu) {
  measure_all<sd::half>(gpu, "half NHWC", sd::Layout::channels_last);
  measure_all<float>(gpu, "float NCHW", [](const sd::Shape& shape) { return sd::Layout(shape); });
}

const bench::Benchmark pooling_benchmark("pooling", pooling);

}  // namespace
