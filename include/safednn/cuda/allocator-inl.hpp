#pragma once

#include <memory>
#include <utility>

#include "safednn/cuda/allocator.hpp"
#include "safednn/detail/cuda/heap.hpp"

namespace safednn {

SAFEDNN_INLINE Allocator::Allocator(Stream stream, std::shared_ptr<MemoryResource> resource)
    : heap_(std::make_shared<detail::Heap>(std::move(stream), std::move(resource))) {}

SAFEDNN_INLINE const Stream& Allocator::stream() const { return heap().stream(); }

SAFEDNN_INLINE void Allocator::release_unused() const { heap().release_unused(); }

}  // namespace safednn
