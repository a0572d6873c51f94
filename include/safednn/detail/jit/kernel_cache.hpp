#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <future>
#include <iterator>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "safednn/cuda/error.hpp"
#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/cuda/architecture.hpp"
#include "safednn/detail/jit/compiler.hpp"
#include "safednn/detail/jit/kernel.hpp"
#include "safednn/detail/kernels/blas_library.hpp"

namespace safednn::detail {

/// Finds, by its key, code that earlier builds compiled for this GPU.
using CodeStore = std::function<std::optional<std::string>(const std::string&)>;

/// The kernels of one device, each compiled once. NVRTC and cuBLASLt are loaded when first needed.
class KernelCache {
 public:
  explicit KernelCache(int device) noexcept : device_(device) {}

  [[nodiscard]] const std::shared_ptr<const Blas>& blas() {
    const DeviceScope scope(device_);
    if (!blas_) blas_ = std::make_shared<const Blas>();
    return blas_;
  }

  [[nodiscard]] std::size_t size() const noexcept { return kernels_.size(); }
  [[nodiscard]] std::size_t compilations() const noexcept { return compilations_; }

  /// Throws `Unsupported` if NVRTC is needed and missing, or the grid is too large.
  [[nodiscard]] std::shared_ptr<const Kernel> get(const KernelCall& call,
                                                  const CodeStore* stored = nullptr) {
    require<Unsupported>(call.blocks()[0] <= std::numeric_limits<int>::max(), [&] {
      return message("the ", call.name(), " kernel would need ", call.blocks()[0], " blocks");
    });
    const std::string source = call.source();
    if (const auto found = kernels_.find(source); found != kernels_.end()) return found->second;
    return kernels_[source] = load(call, source, stored);
  }

  /// Starts to compile on another thread what a later `get` would have to. Waits first, if every
  /// core has a kernel already. Throws `Unsupported` if NVRTC is missing.
  void anticipate(const KernelCall& call, const CodeStore* stored = nullptr) {
    std::string source = call.source();
    if (kernels_.count(source) > 0 || compiling_.count(source) > 0 ||
        (stored != nullptr && (*stored)(key_of(call, source))))
      return;
    if (latest_.size() >= std::max(std::thread::hardware_concurrency(), 1U)) {
      latest_.front().wait();
      latest_.pop_front();
    }
    latest_.push_back(
        std::async([&nvrtc = compiler(), source, target = architecture(), held = is_held()] {
          return nvrtc.compile(source, target, held);
        }));
    compiling_.emplace(std::move(source), latest_.back());
  }

  /// Waits for the threads of `anticipate`, and drops what nobody has asked for.
  void stop_anticipating() noexcept {
    latest_.clear();
    compiling_.clear();
  }

  [[nodiscard]] int architecture() const { return architecture_of(device_); }

  [[nodiscard]] const Capacity& capacity() {
    return capacity_ ? *capacity_ : capacity_.emplace(Capacity::of_device(device_));
  }

  /// Unloads the kernels that no plan holds. None may still be running.
  void unload_spare() noexcept {
    for (auto next = kernels_.begin(); next != kernels_.end();) {
      next = next->second.use_count() == 1 ? kernels_.erase(next) : std::next(next);
    }
  }

 private:
  static std::string key_of(const KernelCall& call, const std::string& source) {
    return message("code of ", call.entry_point(), " with source ", Hash().add(source).text());
  }

  [[nodiscard]] bool is_held() const { return architecture() != hardware_of(device_); }

  const Compiler& compiler() { return compiler_ ? *compiler_ : compiler_.emplace(); }

  std::shared_ptr<const Kernel> load(const KernelCall& call, const std::string& source,
                                     const CodeStore* stored) {
    const DeviceScope scope(device_);
    const std::string key = key_of(call, source);
    if (const auto image = stored != nullptr ? (*stored)(key) : std::nullopt) {
      try {
        return std::make_shared<const Kernel>(key, *image, call);
      } catch (const CudaError&) {  // It is compiled again, and replaced.
      }
    }
    const auto started = compiling_.extract(source);
    std::string image =
        started ? started.mapped().get() : compiler().compile(source, architecture(), is_held());
    ++compilations_;
    return std::make_shared<const Kernel>(key, std::move(image), call);
  }

  int device_;
  std::size_t compilations_ = 0;
  std::optional<Compiler> compiler_;
  std::map<std::string, std::shared_future<std::string>> compiling_;  // By their sources.
  std::list<std::shared_future<std::string>> latest_;
  std::optional<Capacity> capacity_;
  std::shared_ptr<const Blas> blas_;
  std::map<std::string, std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace safednn::detail
