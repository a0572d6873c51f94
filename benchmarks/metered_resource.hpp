#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "harness.hpp"

namespace bench {

class MeteredResource final : public sd::MemoryResource {
 public:
  explicit MeteredResource(int device) : source_(sd::default_resource(device)) {}

  void* allocate(std::size_t bytes, cudaStream_t stream) override {
    void* const memory = source_->allocate(bytes, stream);
    if (memory != nullptr) peak = std::max(peak, in_use += bytes);
    return memory;
  }

  void deallocate(void* memory, std::size_t bytes, cudaStream_t stream) noexcept override {
    in_use -= bytes;
    source_->deallocate(memory, bytes, stream);
  }

  std::size_t in_use = 0, peak = 0;

 private:
  std::shared_ptr<sd::MemoryResource> source_;
};

}  // namespace bench
