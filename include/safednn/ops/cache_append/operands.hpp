#pragma once

// The operands of an append, for any call that makes one.

#include <algorithm>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/cache_append/kernels.hpp"
#include "safednn/ops/cache_append/spec.hpp"
#include "safednn/ops/common/places.hpp"

namespace safednn::detail {

inline TensorRef declare_cache(CallDefinition& call, const CacheAppendSpec& spec) {
  Parameter cache = call.parameter("the cache", Access::accumulate, spec.cache(), "cache");
  cache.written_in_part = true;
  return call.operand(cache);
}

/// Declares the named operands: `positions`, and whichever others the spec has.
inline CacheTensors declare_cache_places(CallDefinition& call, const CacheAppendSpec& spec,
                                         const TensorRef& cache) {
  Parameter positions{"positions", Access::read, DataType::int32, {spec.sequences()}, 1};
  positions.rises_to = 0;
  CacheTensors tensors{cache, call.operand(positions)};
  if (spec.has_query_lengths()) {
    Parameter lengths{"query_lengths", Access::read, DataType::int32, {spec.sequences()}, 1};
    lengths.rises_to = spec.input().shape()[2];
    tensors.lengths = call.operand(lengths);
  }
  if (spec.has_query_offsets())
    tensors.offsets =
        declare_offsets(call, "query_offsets", spec.sequences(), spec.input().shape()[2]);
  // Tokens would race for a page that the tuner gave twice. One past the pool is only skipped.
  if (spec.pages())
    tensors.pages =
        declare_pages(call, *spec.pages(), std::max(cache.shape()[0], spec.pages()->span()));
  return tensors;
}

}  // namespace safednn::detail
