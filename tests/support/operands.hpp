#pragma once

// Operands for GPU tests, which show a write or a read outside their elements.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "safednn/safednn.hpp"
#include "support/catch.hpp"
#include "support/comparison.hpp"
#include "support/full_cudnn.hpp"
#include "support/gpus.hpp"
#include "support/random.hpp"

namespace test {

inline sd::AnyView uploaded(const sd::Context& gpu, sd::DataType type, const sd::Layout& layout,
                            const sd::HostTensor<double>& values) {
  return sd::detail::with_element_type(type, [&](auto zero) -> sd::AnyView {
    return gpu.upload(values.as<decltype(zero)>(), layout);
  });
}

/// A tensor in the middle of a buffer of NaNs, at an address that is no better aligned than asked.
class Guarded {
 public:
  /// All NaN, as an output should start.
  Guarded(const sd::Context& gpu, sd::DataType type, const sd::Layout& layout,
          std::size_t alignment = 16)
      : Guarded(gpu, type, layout, alignment, nullptr) {}

  /// With these values, rounded to `type`.
  Guarded(const sd::Context& gpu, sd::DataType type, const sd::Layout& layout,
          std::size_t alignment, const sd::HostTensor<double>& values)
      : Guarded(gpu, type, layout, alignment, &values) {}

  /// Random, as an input should.
  Guarded(const sd::Context& gpu, sd::DataType type, const sd::Layout& layout,
          std::size_t alignment, Random& random)
      : Guarded(gpu, type, layout, alignment, random.values(layout.shape(), type)) {}

  /// Whether it started with values.
  [[nodiscard]] bool has_values() const { return has_values_; }

  [[nodiscard]] const sd::AnyView& view() const { return view_; }

  /// What it held at first.
  [[nodiscard]] const sd::HostTensor<double>& initial() const { return initial_; }

  /// What it holds now. Checks that everything around its elements is still NaN.
  [[nodiscard]] sd::HostTensor<double> fetch() const {
    sd::HostTensor<double> memory = with_float_type(buffer_.type(), [&](auto zero) {
      return gpu_.download<decltype(zero)>(buffer_).template as<double>();
    });
    sd::HostTensor<double> result = gather(memory);
    const auto all = memory.values();
    sd::detail::for_each_offset(layout_, [&](std::size_t offset) { all[margin_ + offset] = nan; });
    const bool only_elements_written =
        std::all_of(all.begin(), all.end(), [](double value) { return std::isnan(value); });
    CHECK(only_elements_written);
    return result;
  }

 private:
  static constexpr double nan = std::numeric_limits<double>::quiet_NaN();

  Guarded(const sd::Context& gpu, sd::DataType type, const sd::Layout& layout,
          std::size_t alignment, const sd::HostTensor<double>* values)
      : gpu_(gpu),
        layout_(layout),
        margin_((512 + alignment) / sd::size_of(type)),
        initial_(layout.shape()),
        buffer_(upload(type, values)),
        view_(buffer_.as(layout, margin_)),
        has_values_(values != nullptr) {}

  sd::AnyView upload(sd::DataType type, const sd::HostTensor<double>* given) {
    const sd::Shape size{static_cast<std::size_t>(layout_.span()) + 2 * margin_};
    sd::HostTensor<double> memory(size);
    const auto all = memory.values();
    std::fill(all.begin(), all.end(), nan);
    if (given != nullptr) {
      const std::vector<double> values = rounded_to(type, *given).values();
      auto next = values.begin();
      sd::detail::for_each_offset(layout_,
                                  [&](std::size_t offset) { all[margin_ + offset] = *next++; });
    }
    initial_ = gather(memory);
    return with_float_type(type, [&](auto zero) -> sd::AnyView {
      return gpu_.upload(memory.as<decltype(zero)>()).view();
    });
  }

  [[nodiscard]] sd::HostTensor<double> gather(const sd::HostTensor<double>& memory) const {
    const auto all = memory.values();
    std::vector<double> values;
    sd::detail::for_each_offset(
        layout_, [&](std::size_t offset) { values.push_back(all[margin_ + offset]); });
    return {layout_.shape(), std::move(values)};
  }

  const sd::Context& gpu_;
  sd::Layout layout_;
  std::size_t margin_;
  sd::HostTensor<double> initial_;
  sd::AnyView buffer_;
  sd::AnyView view_;
  bool has_values_;
};

inline void check_matches(const Guarded& actual, const sd::HostTensor<double>& expected,
                          const sd::Policy& policy = {}) {
  check_matches(actual.fetch(), expected, actual.view().type(), policy);
}

template <class T>
sd::HostTensor<T> filled(const sd::Shape& shape, double value) {
  return {shape, std::vector<T>(static_cast<std::size_t>(shape.element_count()),
                                sd::element_cast<T>(value))};
}

template <class T>
bool all_equal(const sd::HostTensor<T>& tensor, double value) {
  return sd::compare(tensor, filled<double>(tensor.shape(), value), 0).ok();
}

inline sd::Layout nhwc(const sd::Shape& shape) { return sd::Layout::channels_last(shape); }

/// Another resource, counted, and made to fail past a budget or at one request.
class CountingResource final : public sd::MemoryResource {
 public:
  explicit CountingResource(
      std::shared_ptr<sd::MemoryResource> source = std::make_shared<sd::MallocResource>())
      : source_(std::move(source)) {}

  void* allocate(std::size_t bytes, cudaStream_t stream) override {
    if (requests_before_a_failure-- == 0 || bytes > budget - live_bytes) return nullptr;
    ++allocations;
    live_bytes += bytes;
    return source_->allocate(bytes, stream);
  }
  void deallocate(void* memory, std::size_t bytes, cudaStream_t stream) noexcept override {
    live_bytes -= bytes;
    source_->deallocate(memory, bytes, stream);
  }

  int allocations = 0;
  std::size_t live_bytes = 0;
  std::size_t budget = std::numeric_limits<std::size_t>::max();
  std::int64_t requests_before_a_failure = -1;

 private:
  std::shared_ptr<sd::MemoryResource> source_;
};

}  // namespace test
