#pragma once

#include <memory>

#include "safednn/core/error.hpp"
#include "safednn/cuda/memory_resource.hpp"
#include "safednn/cuda/stream.hpp"

namespace safednn {
namespace detail {

class Heap;
class Storage;

}  // namespace detail

/// All that allocation needs: a device, a stream and a resource. A `Context` converts to one.
class Allocator {
 public:
  /// With no `resource`, uses a new `default_resource`.
  explicit Allocator(Stream stream, std::shared_ptr<MemoryResource> resource = nullptr);

  [[nodiscard]] const Stream& stream() const;
  [[nodiscard]] int device() const { return stream().device(); }

  /// Waits for the stream, and gives back the memory that the resource keeps for reuse, and the
  /// part of a context's workspace that none of its operations needs any more.
  void release_unused() const;

  /// For the library.
  [[nodiscard]] detail::Heap& heap() const { return *detail::alive(heap_, "Allocator"); }

 private:
  friend class detail::Storage;

  std::shared_ptr<detail::Heap> heap_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/allocator-inl.hpp"
#endif
