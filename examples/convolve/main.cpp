// Convolves two .npy files, checks the result, and shows the engine and where the time went.

#include <cstdint>
#include <exception>
#include <iostream>
#include <optional>
#include <random>
#include <safednn/safednn.hpp>
#include <sstream>

#include "options.hpp"
#include "timeline.hpp"

namespace sd = safednn;

namespace {

enum ExitStatus : std::uint8_t { success, mismatch, bad_input, failure };

template <class T>
struct Operands {
  sd::HostTensor<T> x;
  sd::HostTensor<T> w;
};

template <class T>
Operands<T> load_operands(const Options& options) {
  if (!options.files.empty()) {
    return {sd::load_npy<T>(options.files[0]), sd::load_npy<T>(options.files[1])};
  }
  std::mt19937 generator(1);
  const auto random = [&](const sd::Shape& shape, float bound) {
    std::uniform_real_distribution<float> uniform(-bound, bound);
    sd::HostTensor<float> tensor(shape);
    for (float& value : tensor.values()) value = uniform(generator);
    return tensor.as<T>();
  };
  return {random({4, 32, 16, 16}, 1.0F), random({64, 32, 3, 3}, 0.1F)};
}

/// Throws `sd::InvalidArgument` unless the shapes and the options make a convolution.
template <class T>
sd::ConvolutionBuilder<T> describe(const Operands<T>& operands, const Options& options) {
  auto packed = sd::convolution<T>()
                    .input(operands.x.shape())
                    .filter(operands.w.shape())
                    .padding(options.padding)
                    .stride(options.stride)
                    .flip_filter(options.flip)
                    .policy(sd::Policy().tuned(options.tune));
  const sd::ConvolutionSpec spec = packed.spec();
  if (!options.half) return packed;

  // Tensor cores read channels last. Shapes stay (N,C,spatial...) whatever the order in memory.
  return packed.input(sd::Layout::channels_last(spec.input().shape()))
      .filter(sd::Layout::channels_last(spec.filter().shape()))
      .output(sd::Layout::channels_last(spec.output().shape()));
}

/// What the result should be, if that is known.
template <class T>
std::optional<sd::HostTensor<double>> expected_result(const sd::ConvolutionSpec& spec,
                                                      const Operands<T>& operands,
                                                      const Options& options) {
  if (options.expect) {
    sd::HostTensor<double> expected = sd::load_npy<double>(*options.expect);
    if (expected.shape() == spec.output().shape()) return expected;
    std::ostringstream text;
    text << *options.expect << " is " << expected.shape() << ", but the result will be "
         << spec.output().shape() << ". Check --pad and --stride.";
    throw sd::InvalidArgument(text.str());
  }
  if (!options.files.empty()) return std::nullopt;
  return sd::reference::forward(spec, operands.x.template as<double>(),
                                operands.w.template as<double>());
}

template <class T>
sd::HostTensor<T> convolve_on_gpu(const sd::ConvolutionBuilder<T>& builder,
                                  const Operands<T>& operands, Timeline& timeline) {
  const sd::Stream stream = sd::Stream::create();
  timeline.finished("CUDA start");

  const sd::Context gpu = sd::Context::on_stream(stream);
  timeline.finished("cuDNN load");

  const sd::Convolution<T> convolution = builder.build(gpu);
  timeline.finished("planning");

  const sd::Tensor<T> x = gpu.upload(operands.x, convolution.spec().input());
  const sd::Tensor<T> w = gpu.upload(operands.w, convolution.spec().filter());
  gpu.synchronize();
  timeline.finished("copies to GPU");

  sd::Tensor<T> y = convolution(x, w);
  gpu.synchronize();
  timeline.finished("first run");

  // The first run also allocated y and loaded the kernel. These do neither.
  constexpr int runs = 10;
  const sd::Event start(stream);
  for (int run = 0; run < runs; ++run) convolution.forward(x, w, y);
  timeline.add("kernel, warm", sd::Event(stream).since(start) / runs);

  sd::HostTensor<T> result = gpu.download(y);
  timeline.finished("copy to host");

  std::cout << convolution.explain();
  return result;
}

/// The library never falls back to the host. A program can, with the same spec.
template <class T>
sd::HostTensor<T> convolve_on_host(const sd::ConvolutionBuilder<T>& builder,
                                   const Operands<T>& operands, Timeline& timeline) {
  std::cout << "There is no GPU, so the reference computes this on the host. On an H100:\n"
            << builder.check(sd::GpuProfile::h100());
  timeline.finished("planning");

  sd::HostTensor<T> result = sd::reference::forward(builder.spec(), operands.x, operands.w);
  timeline.finished("reference");
  return result;
}

template <class T>
ExitStatus convolve(const Options& options) {
  // Bad input is found here, before CUDA spends a second on starting.
  const sd::Tolerance tolerance(options.tolerance);
  const Operands<T> operands = load_operands<T>(options);
  const sd::ConvolutionBuilder<T> builder = describe(operands, options);
  const sd::ConvolutionSpec spec = builder.spec();
  const auto expected = expected_result(spec, operands, options);
  std::cout << "x " << spec.input().shape() << " * w " << spec.filter().shape() << " -> y "
            << spec.output().shape() << "\n\n";

  Timeline timeline;
  const sd::HostTensor<T> y = sd::device_count() > 0
                                  ? convolve_on_gpu(builder, operands, timeline)
                                  : convolve_on_host(builder, operands, timeline);
  std::cout << "\nTime:\n" << timeline << '\n';

  if (options.output) {
    sd::save_npy(*options.output, y);
    std::cout << "Saved " << *options.output << '\n';
  }
  if (!expected) return success;

  const sd::Comparison comparison = sd::compare(y, *expected, tolerance);
  std::cout << "Against " << options.expect.value_or("the reference in double") << ": "
            << comparison << '\n';
  if (comparison.ok()) return success;
  if (options.half && options.expect) {
    std::cout << "--half rounded the inputs. If " << *options.expect
              << " comes from unrounded ones, raise --tolerance.\n";
  }
  return mismatch;
}

ExitStatus report(const std::exception& error, ExitStatus status) {
  std::cerr << "convolve: " << error.what() << '\n';
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    CLI::App app;
    Options options;
    declare(app, options);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? success : bad_input;
    }
    return options.half ? convolve<sd::half>(options) : convolve<float>(options);
  } catch (const sd::InvalidArgument& error) {
    return report(error, bad_input);
  } catch (const sd::FileError& error) {
    return report(error, bad_input);
  } catch (const std::exception& error) {
    return report(error, failure);
  }
}
