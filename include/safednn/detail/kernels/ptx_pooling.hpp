#pragma once

// Pooling where cuDNN's has an erratum and NVRTC is not at hand: in the descriptor call, and on a
// machine without it. The kernels are PTX, which the driver compiles.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>

#include "safednn/cuda/error.hpp"
#include "safednn/detail/core/blend.hpp"
#include "safednn/detail/cuda/device_queries.hpp"
#include "safednn/detail/kernels/ptx_pooling_source.hpp"
#include "safednn/detail/platform/shared_library.hpp"
#include "safednn/ops/pooling/spec.hpp"

namespace safednn::detail {

class PtxPooling {
 public:
  [[nodiscard]] static bool takes(const PoolingSpec& spec) {
    constexpr std::int64_t most = std::numeric_limits<int>::max();
    const auto suits = [](const WindowAxis& axis) {
      return axis.reach() == axis.size && axis.before + axis.input + axis.after <= most;
    };
    return std::all_of(spec.window().begin(), spec.window().end(), suits) &&
           std::max(spec.input().span(), spec.output().span()) <= most;
  }

  /// For an output that is not empty. Throws `Unsupported` unless it `takes` the spec.
  explicit PtxPooling(const PoolingSpec& spec) : count_(word(spec.output().element_count())) {
    require<Unsupported>(takes(spec), [] { return "it takes no dilation, and counts in 31 bits"; });
    kernel_ = loaded().kernels.at({spec.type(), spec.mode() != PoolingMode::max});
    const bool padding_counts = spec.mode() == PoolingMode::average_counting_padding;
    const Shape& y = spec.output().shape();
    const Integers order = spec.output().axis_order();
    for (std::size_t i = 0; i < y.rank(); ++i) {
      const auto at = static_cast<std::size_t>(order[y.rank() - 1 - i]);
      const WindowAxis axis = at < 2 ? WindowAxis{y[at], y[at]} : spec.window()[at - 2];
      axes_.at(i) = {word(axis.output),
                     word(axis.input),
                     word(axis.size),
                     word(axis.stride),
                     word(axis.before),
                     word(spec.input().strides()[at]),
                     word(spec.output().strides()[at]),
                     word(padding_counts ? axis.before : 0),
                     word(axis.input + (padding_counts ? axis.after : 0))};
    }
  }

  /// In the current CUDA context. `only_where_not_finite` mends what another kernel wrote to `y`.
  void enqueue(void* x, void* y, cudaStream_t stream, bool only_where_not_finite = false,
               Blend blend = {}) const {
    constexpr std::uint32_t threads = 256;
    std::uint32_t count = count_;
    std::uint32_t keeps_finite = only_where_not_finite ? 1 : 0;
    ptx_pooling::Axes axes = axes_;
    std::array<void*, 7> arguments{&x, &y, &count, &keeps_finite, &blend.alpha, &blend.beta, &axes};
    const CUresult result =
        loaded().launch(reinterpret_cast<CUfunction>(kernel_), (count + threads - 1) / threads, 1,
                        1, threads, 1, 1, 0, stream, arguments.data(), nullptr);
    safednn::check(static_cast<cudaError_t>(result), "launching a kernel");
  }

 private:
  /// Like kernels that are linked into the program, these serve every CUDA context and are never
  /// unloaded: a descriptor may be destroyed while its call runs, or is in a CUDA graph.
  struct Loaded {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    static constexpr const char* launch_symbol = "cuLaunchKernel_ptsz";
#else
    static constexpr const char* launch_symbol = "cuLaunchKernel";
#endif
    SharedLibrary driver{driver_file};
    decltype(cuLaunchKernel)* launch = driver.find<decltype(cuLaunchKernel)>(launch_symbol);
    std::map<std::pair<DataType, bool>, CUkernel> kernels;

    Loaded() {
      const RelaxedCaptureScope relaxed;
      CUlibrary library = nullptr;
      call<decltype(cuLibraryLoadData)>("cuLibraryLoadData", &library,
                                        ptx_pooling::source().c_str(), nullptr, nullptr, 0U,
                                        nullptr, nullptr, 0U);
      for (const ptx_pooling::Element& element : ptx_pooling::elements) {
        for (const bool averages : {false, true}) {
          call<decltype(cuLibraryGetKernel)>(
              "cuLibraryGetKernel", &kernels[{element.type, averages}], library,
              ptx_pooling::entry_point(element.type, averages).c_str());
        }
      }
    }

    template <class Function, class... Arguments>
    void call(const char* name, Arguments... arguments) const {
      safednn::check(static_cast<cudaError_t>(driver.find<Function>(name)(arguments...)), name);
    }
  };

  /// It outlives the program's own static objects, whose destructors may still make calls.
  static const Loaded& loaded() {
    static const Loaded* const once = new Loaded;
    return *once;
  }

  static std::uint32_t word(std::int64_t value) noexcept {
    return static_cast<std::uint32_t>(value);
  }

  std::uint32_t count_;
  CUkernel kernel_ = nullptr;
  ptx_pooling::Axes axes_{};
};

}  // namespace safednn::detail
