// The generic kernels on 256 MiB, beside the GPU's own copy.

#include <sstream>

#include "operands.hpp"

namespace {

class Bandwidth {
 public:
  explicit Bandwidth(const sd::Context& gpu) : gpu_(gpu) {
    constexpr std::size_t bytes = 1 << 28;
    const auto from = bench::random_tensor<float>(gpu, {bytes / 4});
    auto to = gpu.uninitialized<float>(from.layout());
    const double time = bench::microseconds(gpu, [&] {
      cudaMemcpyAsync(to.mutable_data(), from.data(), bytes, cudaMemcpyDeviceToDevice,
                      gpu.stream().get());
    });
    copy_rate_ = 2 * bytes / time;
    print("cudaMemcpyAsync", time, 2 * bytes);
  }

  template <class From, class To>
  void convert(const char* name, const sd::Layout& from, const sd::Layout& to) const {
    const auto x = bench::random_tensor<From>(gpu_, from);
    const auto conversion = sd::conversion<From, To>().input(from).output(to).build(gpu_);
    sd::Tensor<To> y = conversion(x);
    print(name, bench::microseconds(gpu_, [&] { conversion.forward(x, y); }),
          count(from) * (sizeof(From) + sizeof(To)));
  }

  /// A map with two inputs, and a reduction.
  template <class T>
  void gradients(const std::string& name, const sd::Layout& layout) const {
    const auto conv = sd::convolution<T>()
                          .input(layout)
                          .filter({layout.shape()[1], layout.shape()[1], 1, 1})
                          .activation(sd::Activation::relu())
                          .training()
                          .build(gpu_);
    const auto y = bench::random_tensor<T>(gpu_, layout);
    const auto dy = bench::random_tensor<T>(gpu_, layout);
    auto dz = gpu_.uninitialized<T>(layout);
    auto db = gpu_.uninitialized<T>({layout.shape()[1]});
    const std::size_t bytes = count(layout) * sizeof(T);
    print("ReLU gradient, " + name,
          bench::microseconds(gpu_, [&] { conv.backward_activation(y, dy, dz); }), 3 * bytes);
    print("bias gradient, " + name,
          bench::microseconds(gpu_, [&] { conv.backward_bias(sd::before_activation(dz), db); }),
          bytes);
  }

 private:
  static std::size_t count(const sd::Layout& layout) {
    return static_cast<std::size_t>(layout.element_count());
  }

  void print(const std::string& name, double time, std::size_t bytes) const {
    const double rate = static_cast<double>(bytes) / time;
    std::ostringstream remark;
    remark << std::fixed << std::setprecision(0) << rate / 1000 << " GB/s, "
           << 100 * rate / copy_rate_ << "% of a copy";
    bench::print_row(name, time, remark.str());
  }

  const sd::Context& gpu_;
  double copy_rate_ = 0;
};

void kernels(const sd::Context& gpu) {
  const auto nhwc = sd::Layout::channels_last;
  const sd::Shape floats{64, 256, 64, 64};
  const sd::Shape halves{128, 256, 64, 64};
  const sd::Shape photos{892, 3, 224, 224};
  const sd::Shape features{1337, 2048, 7, 7};
  const Bandwidth measure(gpu);
  measure.convert<float, float>("copy, float", floats, floats);
  measure.convert<float, sd::half>("float to half", floats, floats);
  measure.convert<float, float>("NCHW to NHWC, float", floats, nhwc(floats));
  measure.convert<float, float>("NHWC to NCHW, float", nhwc(floats), floats);
  measure.convert<sd::half, sd::half>("NCHW to NHWC, half", halves, nhwc(halves));
  measure.convert<sd::half, sd::half>("NHWC to NCHW, half", nhwc(halves), halves);
  measure.convert<float, sd::half>("NCHW float to NHWC half", floats, nhwc(floats));
  measure.convert<sd::half, sd::half>("NCHW to NHWC, half, 3 channels", photos, nhwc(photos));
  measure.convert<sd::half, sd::half>("NHWC to NCHW, half, 3 channels", nhwc(photos), photos);
  measure.convert<sd::half, sd::half>("NCHW to NHWC, half, 7x7 images", features, nhwc(features));
  measure.gradients<float>("float NCHW", floats);
  measure.gradients<sd::half>("half NHWC", nhwc(halves));
}

const bench::Benchmark kernels_benchmark("kernels", kernels);

}  // namespace
