#pragma once

// The operands of an append, for any call that makes one.

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/cache_append/kernels.hpp"
#include "safednn/ops/cache_append/spec.hpp"

namespace safednn::detail {

inline TensorRef declare_cache(CallDefinition& call, const CacheAppendSpec& spec) {
  Parameter cache = call.parameter("the cache", Access::accumulate, spec.cache(), "cache");
  cache.written_in_part = true;
  return call.operand(cache);
}

/// Declares the named operands: `positions`, and whichever others the spec has.
inline CacheTensors declare_cache_places(CallDefinition& call, const CacheAppendSpec& spec,
                                         const TensorRef& cache) {
  const auto declare = [&](const char* name, const Layout& layout, const char* setter = nullptr) {
    return call.operand({name, Access::read, DataType::int32, layout, 1, setter});
  };
  CacheTensors tensors{cache, declare("positions", {spec.sequences()})};
  if (spec.has_query_lengths()) tensors.lengths = declare("query_lengths", {spec.sequences()});
  if (spec.has_query_offsets()) tensors.offsets = declare("query_offsets", {spec.sequences() + 1});
  if (spec.pages()) {
    Parameter table{"pages", Access::read, DataType::int32, *spec.pages(), 1, "pages"};
    table.read_in_part = true;
    tensors.pages = call.operand(table);
  }
  return tensors;
}

}  // namespace safednn::detail
