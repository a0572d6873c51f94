#pragma once

// Random values that operands.py draws too, so that both sides compute the same thing.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "figures.hpp"

namespace bench {

/// Normally distributed, since a GPU runs faster on zeros. They repeat after a prime number.
inline const std::vector<float>& noise() {
  static const std::vector<float> values = [] {
    std::uint64_t state = 0;
    const auto uniform = [&] {  // SplitMix64.
      std::uint64_t bits = state += 0x9e3779b97f4a7c15;
      bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
      bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
      return (static_cast<double>(bits >> 11U) + 1) * 0x1p-53;
    };
    std::vector<float> all(1'000'003);
    for (float& value : all) {
      const double radius = std::sqrt(-2 * std::log(uniform()));
      value = static_cast<float>(radius * std::cos(6.283185307179586 * uniform()));
    }
    return all;
  }();
  return values;
}

/// The stretch of the noise that belongs to `name`.
inline sd::HostTensor<float> named_noise(const std::string& name, const sd::Shape& shape,
                                         double deviation = 1, double mean = 0) {
  const std::vector<float>& all = noise();
  std::size_t next = 0;
  for (const char letter : name)
    next = (next * 7919 + static_cast<unsigned char>(letter)) % all.size();
  sd::HostTensor<float> tensor(shape);
  for (float& value : tensor.values()) {
    value = static_cast<float>(mean + deviation * all[next]);
    if (++next == all.size()) next = 0;
  }
  return tensor;
}

struct Normal {
  double deviation, mean;
};

/// Of a network's parameter. It keeps the values of every layer at about 1, as trained ones do.
inline Normal distribution_of_weights(const std::string& name, const sd::Shape& shape) {
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (shape.rank() == 1) return {0.05, has("bias") || has("mean") ? 0.0 : 1.0};
  const auto inputs = static_cast<double>(shape.with(0, 1).element_count());
  return {(shape.rank() == 4 ? 1.2 : 1) / std::sqrt(inputs), 0};
}

inline sd::HostTensor<float> named_weights(const std::string& name, const sd::Shape& shape) {
  const Normal normal = distribution_of_weights(name, shape);
  return named_noise(name, shape, normal.deviation, normal.mean);
}

/// For a dense `layout`, in the order of its memory.
inline sd::AnyTensor random_tensor(const sd::Context& gpu, sd::DataType type,
                                   const sd::Layout& layout, const std::string& name,
                                   double deviation = 1, double mean = 0) {
  const std::int64_t period = std::min<std::int64_t>(layout.span(), sd::Integer(noise().size()));
  const sd::AnyTensor first = gpu.upload_as(type, named_noise(name, {period}, deviation, mean));
  sd::AnyTensor tensor = gpu.uninitialized(type, layout);
  auto* const memory = static_cast<std::byte*>(tensor.mutable_data());
  for (std::int64_t done = 0; done < layout.span(); done += period) {
    const auto bytes = [&](std::int64_t count) {
      return static_cast<std::size_t>(count) * sd::size_of(type);
    };
    sd::check(cudaMemcpyAsync(memory + bytes(done), first.data(),
                              bytes(std::min(period, layout.span() - done)),
                              cudaMemcpyDeviceToDevice, gpu.stream().get()),
              "cudaMemcpyAsync");
  }
  return tensor;
}

template <class T>
sd::AnyTensor random_tensor(const sd::Context& gpu, const sd::Layout& layout,
                            const std::string& name = "x") {
  return random_tensor(gpu, sd::data_type_of<T>, layout, name);
}

/// Makes the tensors of one case, and tells PyTorch's side of them.
class Operands {
 public:
  explicit Operands(const sd::Context& gpu) : gpu_(gpu) {}

  sd::AnyView input(const std::string& name, sd::DataType type, const sd::Layout& layout,
                    double deviation = 1, double mean = 0) {
    inputs_[name] = describe(layout);
    inputs_[name].update(
        {{"type", sd::detail::message(type)}, {"deviation", deviation}, {"mean", mean}});
    return random_tensor(gpu_, type, layout, name, deviation, mean).view();
  }

  /// A gradient is called as its input is, with a "d" before that.
  sd::AnyView result(const std::string& name, sd::DataType type, const sd::Layout& layout) {
    return results_.emplace_back(name, gpu_.uninitialized(type, layout).view()).second;
  }
  void add_result(const std::string& name, const sd::AnyView& view) {
    results_.emplace_back(name, view);
  }

  /// The inputs, and up to 1,000 evenly spaced elements of each result that has been written.
  [[nodiscard]] Json describe() const {
    Json results = Json::object();
    for (const auto& [name, view] : results_) {
      if (!view.is_written()) continue;
      const std::int64_t span = view.layout().span();
      std::int64_t step = span / 1000 + 1;
      while (std::gcd(step, span) > 1) ++step;
      const sd::AnyView sample = view.as(sd::Layout::strided({(span - 1) / step + 1}, {step}));
      results[name] = describe(view.layout());
      results[name].update({{"step", step}, {"values", values_of(sample)}});
    }
    return {{"operands", inputs_}, {"results", results}};
  }

 private:
  [[nodiscard]] Json values_of(const sd::AnyView& view) const {
    if (view.type() == sd::DataType::int64) return gpu_.download<std::int64_t>(view).values();
    return gpu_.download_as<double>(view).values();
  }

  static Json describe(const sd::Layout& layout) {
    const auto list = [](const auto& numbers) {
      return std::vector(numbers.begin(), numbers.end());
    };
    return {{"shape", list(layout.shape())}, {"strides", list(layout.strides())}};
  }

  const sd::Context& gpu_;
  Json inputs_ = Json::object();
  std::vector<std::pair<std::string, sd::AnyView>> results_;
};

/// Runs `call` once for its results, and then times it.
inline Json measured_case(const sd::Context& gpu, const std::string& name, const Json& problem,
                          const Operands& operands, const std::function<void()>& call) {
  call();
  Json one = operands.describe();
  one.update(timed_case(name, time_graph(gpu, call)));
  one["problem"] = problem;
  return one;
}

}  // namespace bench
