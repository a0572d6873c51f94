#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <gsl/span>
#include <limits>
#include <optional>
#include <vector>

#include "safednn/cuda/event.hpp"
#include "safednn/cuda/recording.hpp"
#include "safednn/cuda/transfer.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/planning/plan.hpp"

namespace safednn::detail {

/// The GPU time of `enqueue` on `stream`, in microseconds.
inline double time_on(const Stream& stream, const std::function<void()>& enqueue) {
  const Event start(stream);
  enqueue();
  return Event(stream).since(start).count();
}

/// Times plans for the tuner: on operands of its own, so that the caller's are never touched,
/// and by graph replay, so that it times the GPU and not the launches.
class Stopwatch {
 public:
  /// Throws `OutOfMemory` if there is no room for the operands.
  Stopwatch(const Allocator& allocator, const Handle& handle, gsl::span<const Parameter> parameters)
      : allocator_(allocator),
        handle_(handle),
        recorder_(Stream::create(allocator.device(), cudaStreamNonBlocking)),
        buffers_{nullptr} {
    for (const Parameter& parameter : parameters) {
      operands_.push_back(noise(parameter.type, parameter.layout.span()));
      buffers_.push_back(ViewAccess::address(operands_.back()));
    }
  }

  [[nodiscard]] double microseconds(const Plan& plan, const Plan& before) {
    const Stream& stream = allocator_.stream();
    reserve(std::max(plan.workspace_bytes(), before.workspace_bytes()));
    before.enqueue(handle_.get(), stream.get(), buffers_);
    const auto run = [&] { plan.enqueue(handle_.get(), stream.get(), buffers_); };
    run();  // Loads the kernels.
    const double once = time_on(stream, run);
    if (once > long_enough) return std::min(once, time_on(stream, run));

    const int repeats = std::clamp(static_cast<int>(long_enough / std::max(once, 1.0)), 1, 20);
    const Recording recording(recorder_.stream(), [&] {
      for (int i = 0; i < repeats; ++i) {
        plan.enqueue(recorder_.get(), recorder_.stream().get(), buffers_);
      }
    });
    double best = std::numeric_limits<double>::infinity();
    for (int replay = 0; replay < 4; ++replay) {
      best = std::min(best, time_on(stream, [&] { recording.launch(stream); }) / repeats);
    }
    return best;
  }

 private:
  /// Microseconds beside which the cost of a launch does not matter.
  static constexpr double long_enough = 1000;

  /// Values from -1 to 1, since a GPU runs faster on zeros than on real data. Bytes of 0x3c make
  /// a mask that hides nothing, lengths that fill the tensor, and floats of an ordinary size.
  [[nodiscard]] AnyView noise(DataType type, std::int64_t count) const {
    AnyView memory = ViewAccess::allocate(allocator_, type, {count});
    switch (type) {
      case DataType::float16: scatter<half>(memory); break;
      case DataType::bfloat16: scatter<bfloat16>(memory); break;
      case DataType::float32: scatter<float>(memory); break;
      case DataType::float64: scatter<double>(memory); break;
      default:
        check(cudaMemsetAsync(memory.mutable_data(), 0x3c, span_bytes(memory),
                              allocator_.stream().get()),
              "cudaMemsetAsync");
    }
    return memory;
  }

  /// Uploads a sample, and doubles it on the device until `memory` is full.
  template <class T>
  void scatter(const AnyView& memory) const {
    const auto count = static_cast<std::size_t>(memory.shape()[0]);
    std::vector<T> sample(std::min<std::size_t>(count, 4099));
    std::uint32_t state = 1;
    for (T& value : sample) {
      state = state * 1664525U + 1013904223U;
      value = element_cast<T>(state / 2147483648.0 - 1);
    }
    const Stream& stream = allocator_.stream();
    copy_from_host(stream, sample.data(), memory.slice(0, 0, sample.size()));
    T* const data = static_cast<T*>(ViewAccess::address(memory));
    for (std::size_t done = sample.size(); done < count; done *= 2) {
      check(cudaMemcpyAsync(data + done, data, std::min(done, count - done) * sizeof(T),
                            cudaMemcpyDeviceToDevice, stream.get()),
            "cudaMemcpyAsync");
    }
  }

  void reserve(std::size_t bytes) {
    if (bytes == 0 || (workspace_ && bytes <= span_bytes(*workspace_))) return;
    workspace_.reset();
    const DataType type = operands_.front().type();
    workspace_ = noise(type, Integer(divide_up(bytes, size_of(type))));
    buffers_[workspace_buffer] = ViewAccess::address(*workspace_);
  }

  const Allocator& allocator_;
  const Handle& handle_;
  Handle recorder_;  // The context's stream may be a default one, which cannot be captured.
  std::vector<AnyView> operands_;
  std::optional<AnyView> workspace_;
  std::vector<void*> buffers_;
};

}  // namespace safednn::detail
