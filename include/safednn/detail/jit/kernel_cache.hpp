#pragma once

#include <cstddef>
#include <functional>
#include <iterator>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "safednn/cuda/error.hpp"
#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/cuda/device_queries.hpp"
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

  [[nodiscard]] int architecture() const { return architecture_of(device_); }

  /// Unloads the kernels that no plan holds. None may still be running.
  void unload_spare() noexcept {
    for (auto next = kernels_.begin(); next != kernels_.end();) {
      next = next->second.use_count() == 1 ? kernels_.erase(next) : std::next(next);
    }
  }

 private:
  std::shared_ptr<const Kernel> load(const KernelCall& call, const std::string& source,
                                     const CodeStore* stored) {
    const DeviceScope scope(device_);
    const std::string key =
        message("code of ", call.entry_point(), " with source ", Hash().add(source).text());
    if (const auto image = stored != nullptr ? (*stored)(key) : std::nullopt) {
      try {
        return std::make_shared<const Kernel>(key, *image, call);
      } catch (const CudaError&) {  // It is compiled again, and replaced.
      }
    }
    if (!compiler_) compiler_.emplace();
    ++compilations_;
    return std::make_shared<const Kernel>(key, compiler_->compile(source, architecture()), call);
  }

  int device_;
  std::size_t compilations_ = 0;
  std::optional<Compiler> compiler_;
  std::shared_ptr<const Blas> blas_;
  std::map<std::string, std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace safednn::detail
