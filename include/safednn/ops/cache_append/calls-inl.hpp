#pragma once

#include <cstdint>

#include "safednn/ops/cache_append.hpp"
#include "safednn/ops/cache_append/operands.hpp"
#include "safednn/ops/cache_append/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const CacheAppendSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::forward, spec);
  Parameter input = call.parameter("x", Access::read, spec.input(), "input");
  input.read_in_part = spec.has_query_lengths() || spec.has_query_offsets();
  const TensorRef x = call.operand(input);
  const CacheTensors tensors = declare_cache_places(call, spec, declare_cache(call, spec));
  if (x.shape().empty()) return add_empty_route(call, x);
  call.route("direct", [=](Route& route) {
    route.add(kernel_step("append", cache_append_kernel(x, tensors)));
  });
}

SAFEDNN_INLINE void bind_operands(CacheAppendArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input, &arguments.cache}, "the new tokens and the cache");
  arguments.query_lengths = arguments.query_lengths || given.named("query_lengths") != nullptr;
  if (const auto* const table = given.named("pages")) arguments.pages = table->layout;
  if (const auto* const offsets = given.named("query_offsets"))
    arguments.packed_sequences = offsets->layout.element_count() - 1;
}

SAFEDNN_INLINE HostResults on_host(const CacheAppendSpec& spec, const HostOperands& given) {
  const auto named = [&](const char* name) { return given.named<std::int32_t>(name); };
  return only_result(reference::forward(spec, given[0], given[1],
                                        {given[2].as<std::int32_t>(), named("query_lengths"),
                                         named("query_offsets"), named("pages")}));
}

}  // namespace safednn::detail
